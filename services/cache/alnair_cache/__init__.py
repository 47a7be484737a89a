"""The cache service. Everything here is private."""
