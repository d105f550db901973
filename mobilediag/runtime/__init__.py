"""The real MNN and onnxruntime, always in a child process. No other package imports either."""
