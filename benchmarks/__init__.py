"""Measurements of the targets, each beside its baseline in one run."""
