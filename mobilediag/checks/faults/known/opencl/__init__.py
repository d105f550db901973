"""Faults of the OpenCL backend, in either mode."""
