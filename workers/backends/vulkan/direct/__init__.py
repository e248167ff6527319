"""Dispatching through the Vulkan API itself."""
