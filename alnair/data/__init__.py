"""Data sets and the loader. This file imports nothing, so the service can share the formats."""
