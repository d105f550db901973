"""Faults that a later release has cured."""
