"""Ordinary PyTorch programs. None of them knows of Alnair."""
