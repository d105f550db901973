"""Graphs that MNN gets wrong."""
