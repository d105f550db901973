"""Rules about what a model costs on the target."""
