"""Shared by the tests of `fix` and its benchmark: fix a model, and judge the result without the product's own proof."""

import random

import numpy as np
import onnx
import onnxruntime

import mobilediag
from testkit import random_graphs

OLD = {"mnn": "2.8.2"}
# So low that nearly every movement op of a small graph is rewritten.
EAGER = {
    "region-explosion": {"warning": 4, "error": 5},
    "broadcast-loop": {"warning": 2, "error": 3},
    "high-rank-matmul": {"warning": 4, "note": 3},
}
_ANY_SIZE = [
    *(random_graphs.tile, random_graphs.transpose, random_graphs.slice_, random_graphs.pad) * 2,
    *(random_graphs.unsqueeze, random_graphs.binary, random_graphs.where, random_graphs.matmul, random_graphs.flatten),
]


def fixed(model, folder, **options):
    """The result of `fix`, and the paths of the original and of what it wrote."""
    source, output = str(folder / "given.onnx"), str(folder / "fixed.onnx")
    onnx.save(model, source)
    return mobilediag.fix(source, output, **{"proof": False, **options}), source, output


def feeds_for(model, sizes=None, seed=0):
    rng, stored = np.random.default_rng(seed), {tensor.name for tensor in model.graph.initializer}
    feeds = {}
    for info in (info for info in model.graph.input if info.name not in stored):
        shape = [sizes[dim.dim_param] if dim.dim_param else dim.dim_value for dim in info.type.tensor_type.shape.dim]
        dtype = onnx.helper.tensor_dtype_to_np_dtype(info.type.tensor_type.elem_type)
        feeds[info.name] = np.asarray(rng.standard_normal(shape) * (1 if dtype.kind == "f" else 3)).astype(dtype)
    return feeds


def session(model):
    """`model` is a path as text, or serialised."""
    options = onnxruntime.SessionOptions()
    options.log_severity_level, options.intra_op_num_threads = 4, 1
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    return onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])


def run(path, feeds):
    running = session(str(path))
    return dict(zip([info.name for info in running.get_outputs()], running.run(None, feeds), strict=True))


def same(wanted, got, tolerance=0.0):
    """`tolerance` is a share of each tensor's largest magnitude."""

    def agrees(want, have):
        if want.shape != have.shape:
            return False
        scale = float(np.abs(want[np.isfinite(want)].astype(float)).max(initial=0))
        return np.allclose(want, have, rtol=0, atol=tolerance * scale, equal_nan=True)

    return wanted.keys() == got.keys() and all(agrees(want, got[name]) for name, want in wanted.items())


def _expected(source, feeds):
    try:
        return run(source, feeds)
    except onnxruntime.capi.onnxruntime_pybind11_state.Fail:  # as for a batch-first LSTM
        from onnx.reference import ReferenceEvaluator

        evaluator = ReferenceEvaluator(str(source))
        return dict(zip(evaluator.output_names, evaluator.run(None, feeds), strict=True))


def keeps_outputs(result, source, output, feeds):
    exact = all(item.exact for item in result.rewrites)
    unrounded = any(item.rewrite == "dequantise" for item in result.rewrites)
    wanted = _expected(source, feeds)
    try:
        return same(wanted, run(output, feeds), 0 if exact else 0.02 if unrounded else 1e-5)
    except Exception:  # onnxruntime's errors share no other base
        return False


def free_model(seed):
    """A random graph in which every input axis of one or two sizes is free, and those sizes by name."""
    model, rng = random_graphs.random_model(seed, _ANY_SIZE, most_steps=4), random.Random(seed)
    dims = [dim for info in model.graph.input for dim in info.type.tensor_type.shape.dim if dim.dim_value > 1]
    present = sorted({dim.dim_value for dim in dims})
    sizes = {f"n{size}": size for size in rng.sample(present, min(len(present), 2))}
    for dim in dims:
        if f"n{dim.dim_value}" in sizes:
            dim.dim_param = f"n{dim.dim_value}"
    for info in model.graph.output:
        for dim in info.type.tensor_type.shape.dim:
            dim.Clear()
    return model, sizes
