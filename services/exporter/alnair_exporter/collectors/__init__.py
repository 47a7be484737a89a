"""One file for each collector. `main` lists them."""
