"""Scripts that the build and the Makefile run. They are not installed."""
