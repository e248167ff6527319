"""The child that runs one side's Python calls, in the user's own interpreter. It may import NumPy and nothing else."""
