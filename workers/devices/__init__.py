"""This host's devices: which there are, and what they can do at best."""
