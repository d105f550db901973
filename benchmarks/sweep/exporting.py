"""Exports a PyTorch module, and checks the export against it."""

import contextlib
import io
import logging
import warnings
from collections.abc import Sequence

import numpy as np
import onnxruntime
import torch

OPSETS = {"ts": 17, "dy": 20}  # the TorchScript exporter and dynamo
warnings.simplefilter("ignore")
logging.disable(logging.CRITICAL)
onnxruntime.set_default_logger_severity(4)
torch.set_num_threads(1)


def exported(
    module: torch.nn.Module, inputs: dict[str, torch.Tensor], exporter: str, free: Sequence[str] = ()
) -> bytes:
    """`free` names the leading axes of every input, which stay open. One with an empty name is fixed."""
    arguments = tuple(tensor.clone() for tensor in inputs.values())
    options = {"input_names": list(inputs), "opset_version": OPSETS[exporter]}
    axes = {axis: name for axis, name in enumerate(free) if name}
    if free and exporter == "dy":
        options["dynamic_shapes"] = (tuple(dict(axes) for _ in inputs),)
    elif free:
        options["dynamic_axes"] = {name: dict(axes) for name in inputs}
    with contextlib.redirect_stdout(io.StringIO()), contextlib.redirect_stderr(io.StringIO()), torch.no_grad():
        if exporter == "dy":
            return torch.onnx.export(module, arguments, dynamo=True, **options).model_proto.SerializeToString()
        torch.onnx.export(module, arguments, buffer := io.BytesIO(), dynamo=False, **options)
    return buffer.getvalue()


def agreed_feeds(model: bytes, inputs: dict[str, torch.Tensor], expected: Sequence[torch.Tensor]) -> dict:
    """The inputs that the graph kept. Raises where onnxruntime differs from PyTorch, as it does for a random op."""
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    session = onnxruntime.InferenceSession(model, options)
    feeds = {given.name: inputs[given.name].numpy() for given in session.get_inputs()}
    if not feeds:
        raise ValueError("the graph is a constant")
    for got, want in zip(session.run(None, feeds), expected, strict=True):
        np.testing.assert_allclose(got, want.detach().numpy(), rtol=1e-2, atol=1e-3)
    return feeds
