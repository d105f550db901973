"""Drafts the rewrites for a finding, chooses among them, and applies them."""
