"""Files to graphs with concrete shapes. Weights stay on disk."""
