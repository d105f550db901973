import os

# Before any test imports onnxruntime, whose telemetry is on by default.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"
