"""Writing every tick of a run to a file, and reading it back."""
