"""Faults of the Metal backend."""
