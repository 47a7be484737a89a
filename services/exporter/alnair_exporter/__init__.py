"""The exporter service. Everything here is private."""
