"""The recorder service. Everything here is private."""
