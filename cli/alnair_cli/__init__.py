"""The `alnair` command. Everything here is private."""
