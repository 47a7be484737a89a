"""One file for each place where features are read. What a source leaves out is unknown."""
