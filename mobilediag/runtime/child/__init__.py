"""What runs in the child process, which alone imports MNN and onnxruntime."""
