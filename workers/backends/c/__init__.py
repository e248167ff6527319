"""C and its relatives on the host's processor."""
