"""Predicted memory against the recorded figures, for the tests and the benchmark."""

from mobilediag.ir.sizes import parse_sizes
from mobilediag.operations.loading import analyse
from mobilediag.target import Target

RELEASE = "3.6.1"
TOLERANCES = {"cpu": 0.1, "opencl-buffer": 0.1, "opencl-image": 0.1, "vulkan": 0.2, "vulkan-buffer": 0.2}


def errors(path, case):
    """The relative error of each recorded run, by its backend and precision."""
    analysis = analyse(str(path), Target(mnn=RELEASE), parse_sizes(case["shapes"] or None))
    found = {}
    for run in case["runs"]:
        memory = analysis.on(Target(run["backend"], RELEASE, precision=run["precision"])).memory
        key = "gpu_bytes" if "gpu_bytes" in run else "session_bytes"
        found[run["backend"], run["precision"]] = getattr(memory, key) / run[key] - 1
    return found
