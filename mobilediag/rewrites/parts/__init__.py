"""Pieces of graph that several rewrites are built from, a file for each family of ops."""
