"""The differential sweep: graphs made without any fault in mind, run on MNN and scanned. See docs/accuracy.md."""

import os

os.environ["ORT_DISABLE_TELEMETRY"] = "1"
