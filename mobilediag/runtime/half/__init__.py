"""A target's half precision on this machine: MNN's CPU computes each command, and its values are rounded around it."""
