"""Kernels on shared buffers: both sides are built, verified and timed in a runner process."""
