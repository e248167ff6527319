"""CUDA on NVIDIA GPUs."""
