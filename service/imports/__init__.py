"""Results from other tools, read into series."""
