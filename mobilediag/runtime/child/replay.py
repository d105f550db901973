"""Compute every node of an ONNX model from another runtime's values for its operands. Runs in the child process."""

from collections.abc import Sequence

import numpy as np

from mobilediag.formats.onnx.proto import value_info
from mobilediag.formats.onnx.wire import load_without_weights
from mobilediag.runtime.child import onnx_calls
from mobilediag.runtime.child.serve import enter_stage
from mobilediag.runtime.runs import Array, Feeds

_THEIRS = "/as MNN has it"


def replay(path: str, feeds: Feeds, operands: Feeds, names: Sequence[str]) -> dict[str, Array]:
    """The tensors `names`, where a node that reads one of `operands` gets that in place of the computed one."""
    model = load_without_weights(path)
    for node in model.graph.node:
        node.input[:] = [name + _THEIRS if name in operands else name for name in node.input]
    theirs = {name + _THEIRS: array for name, array in operands.items()}
    model.graph.input.extend(value_info(name, array.dtype.name, array.shape) for name, array in theirs.items())
    session = onnx_calls.open_session(path, names, optimise=False, model=model)
    enter_stage("running the model")
    results = session.run(list(names), onnx_calls.accepted(session, {**feeds, **theirs}))
    return dict(zip(names, map(np.asarray, results), strict=True))
