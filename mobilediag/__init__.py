"""Predict how MNN lowers a model, name the node to blame, and rewrite it."""
