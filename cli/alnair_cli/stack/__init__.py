"""The processes that `alnair up` runs, and how it keeps them running."""
