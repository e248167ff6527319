"""The child process that has a device open, and builds, verifies and times kernels on it."""
