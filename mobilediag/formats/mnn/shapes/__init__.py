"""MNN's shape inference, as it runs when a model is resized."""
