"""Vulkan compute shaders."""
