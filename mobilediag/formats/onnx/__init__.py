"""ONNX files: reading them without their weights, writing them, and cutting out a subgraph."""
