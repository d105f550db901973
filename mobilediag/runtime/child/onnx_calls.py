"""The calls into onnxruntime. They run in the child process, whose environment turns its telemetry off."""

import time
from collections.abc import Sequence
from typing import Any
from zlib import crc32

import numpy as np

from mobilediag.formats.onnx.core import pb
from mobilediag.run_results import Timing
from mobilediag.runtime.child.serve import enter_stage
from mobilediag.runtime.child.stopwatch import time_once, time_repeatedly
from mobilediag.runtime.runs import Feeds, Run

_EXACT_IN_A_FLOAT = 1 << 24
_kept: dict[object, Any] | None = None


def open_session(
    path: str, extra_outputs: Sequence[str], optimise: bool, threads: int = 0, model: "pb.ModelProto | None" = None
) -> Any:
    """`model` is the file as `load_without_weights` gives it, and then changed, to run in its place."""
    import onnxruntime

    enter_stage("loading the model")
    options = onnxruntime.SessionOptions()
    options.log_severity_level = 4  # the exception says it all
    options.intra_op_num_threads = threads
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    if not optimise:
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    source: str | bytes = path
    if extra_outputs or model:
        from mobilediag.formats.onnx.wire import load_without_weights
        from mobilediag.formats.onnx.writer import bytes_for_runtime

        proto = model or load_without_weights(path)
        declared = {info.name for info in proto.graph.output}
        proto.graph.output.extend(pb.ValueInfoProto(name=n) for n in dict.fromkeys(extra_outputs) if n not in declared)
        source, folder = bytes_for_runtime(proto, path)
        options.add_session_config_entry("session.model_external_initializers_file_folder_path", folder)
    return onnxruntime.InferenceSession(source, options, providers=["CPUExecutionProvider"])


def accepted(session: Any, feeds: Feeds) -> dict[str, Any]:
    names = {info.name for info in (*session.get_inputs(), *session.get_overridable_initializers())}
    return {name: np.asarray(array) for name, array in feeds.items() if name in names}


def keep_last_session(keep: bool) -> None:
    global _kept
    _kept = {} if keep else None


def _session(path: str, extra_outputs: Sequence[str], optimise: bool) -> Any:
    sessions, key = {} if _kept is None else _kept, (path, frozenset(extra_outputs), optimise)
    if key not in sessions:
        sessions.clear()  # first, since each holds all the weights
        sessions[key] = open_session(path, extra_outputs, optimise)
    return sessions[key]


def run(path: str, feeds: Feeds, extra_outputs: Sequence[str], optimise: bool) -> Run:
    return _run(_session(path, extra_outputs, optimise), feeds)


def run_seeded(path: str, feeds: Feeds, extra_outputs: Sequence[str], seed: int) -> Run:
    """A random op draws by the seed and its result's name, so alike in every run and after a rewrite."""
    from mobilediag.formats.onnx.proto import RANDOM_OPS, all_nodes, attribute_proto, text
    from mobilediag.formats.onnx.wire import load_without_weights

    model = load_without_weights(path)
    for node in all_nodes(model.graph.node):
        if node.op_type in RANDOM_OPS and all(each.name != "seed" for each in node.attribute):
            own = crc32(f"{seed} {text(node.output[0])}".encode()) % _EXACT_IN_A_FLOAT
            node.attribute.append(attribute_proto("seed", float(own)))
    return _run(open_session(path, extra_outputs, optimise=False, model=model), feeds)  # a kept one would draw on


def _run(session: Any, feeds: Feeds) -> Run:
    enter_stage("running the model")
    start = time.perf_counter()
    results = session.run(None, accepted(session, feeds))
    seconds = time.perf_counter() - start
    return Run({info.name: result for info, result in zip(session.get_outputs(), results, strict=True)}, seconds)


def time_runs(path: str, feeds: Feeds, threads: int, warmup: int, runs: int) -> tuple[dict[str, float], Timing]:
    """The milliseconds of its start-up by phase, and of its steady state."""
    import onnxruntime  # noqa: F401  (so that its import is not timed as loading)

    start = time.perf_counter()
    session = open_session(path, (), True, threads)
    startup = {"load": (time.perf_counter() - start) * 1000}
    enter_stage("running the model")
    inputs = accepted(session, feeds)
    steps = {"first_run": lambda: session.run(None, inputs)}
    return startup | time_once(steps), time_repeatedly(steps, warmup, runs)["total"]
