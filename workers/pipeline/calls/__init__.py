"""Python calls: each side runs in a process of its own, and one pair of processes is one block."""
