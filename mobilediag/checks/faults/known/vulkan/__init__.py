"""Faults of the Vulkan backend, in either build."""
