"""This host's processes and hardware: child processes, the sandbox, locks, clocks and load."""
