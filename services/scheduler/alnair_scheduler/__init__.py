"""The scheduler service. Everything here is private."""
