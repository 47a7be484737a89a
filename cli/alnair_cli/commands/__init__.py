"""One file for each subcommand. Each imports what it needs when it runs, so `--help` is quick."""
