"""The child processes, which are the only place where users' code runs."""
