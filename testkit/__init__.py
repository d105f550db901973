"""The generators and oracles that the tests and the benchmarks share."""

import os

# Before any of them imports onnxruntime, whose telemetry is on by default.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"
