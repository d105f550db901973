"""The graphs of tests/data/startup.jsonl, and what is predicted for them."""

import onnx

from mobilediag.ir.sizes import parse_sizes
from mobilediag.operations.loading import analyse
from mobilediag.target import Target
from testkit.conversions import conversion
from testkit.converter_graphs import GRAPHS, write
from testkit.support import MODELS

OPENCL = ("opencl-buffer", "opencl-image")
POCL_GROUP_LIMIT = 4096


def model_path(case, scratch, folders=()):
    """None for a real model that is in none of the folders."""
    if case["set"] == "single ops":
        return write(scratch, *GRAPHS[case["id"]])
    if case["set"] in ("small networks", "held-out networks"):
        onnx.save(conversion(case["id"]).model(), scratch / "model.onnx")
        return scratch / "model.onnx"
    return next((path for folder in (MODELS, *folders) if (path := folder / f"{case['id']}.onnx").exists()), None)


def predicted(path, case, backend, group_limit=POCL_GROUP_LIMIT):
    thresholds = {"slow-start": {"group_limit": group_limit}}
    target = Target(backend, "3.6.1", precision="high")
    return analyse(path, target, parse_sizes(case.get("shapes")), thresholds).preparation.total
