"""Sampling a job where it runs, and the formats in which its samples are kept."""
