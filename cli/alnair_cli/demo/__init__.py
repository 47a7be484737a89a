"""What `alnair demo` runs. Each job here is also a program of its own."""
