"""The data that flows between the stages: an ONNX model, MNN's graph, and MNN's commands."""
