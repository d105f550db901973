"""Compare a model's outputs down to their smallest parts, allowing for what rounding does to this model."""

import os
from collections.abc import Iterator

import numpy as np

from mobilediag.ir.source import SourceGraph, Value
from mobilediag.operations.prepared import PreparedModel
from mobilediag.run_results import Comparison
from mobilediag.runtime.child.rounding import compare_with_leeway
from mobilediag.runtime.compare import Leeway, compare
from mobilediag.runtime.errors import OnnxRunError
from mobilediag.runtime.runs import Feeds

_FLOATS = ("float16", "float32", "float64")


def judge(
    prepared: PreparedModel,
    file: str,
    feeds: Feeds,
    expected: Feeds,
    actual: Feeds,
    tolerance: float,
    rough: bool = False,
) -> list[Comparison]:
    """`file` is the prepared model's ONNX file or a subgraph of it, which gave `expected` on `feeds`.

    `rough` says that `actual` was computed with weights or sums of less than single precision.
    """
    outputs = {name: compare(name, array, actual.get(name), tolerance, Leeway()) for name, array in expected.items()}
    doubtful = {name: np.asarray(expected[name]) for name, output in outputs.items() if output.differing}
    if doubtful and tolerance:
        floats = {v.name: v.dtype for v in _values(prepared.source.graph) if v.dtype in _FLOATS and not v.constant}
        results = {name: actual[name] for name in doubtful}
        arguments = os.path.abspath(file), floats, dict(feeds), doubtful, results, tolerance, rough
        try:
            rejudged = prepared.engine.call(OnnxRunError, file, compare_with_leeway, *arguments)
        except OnnxRunError:  # noise may push an index or a size out of range
            rejudged = [compare(name, array, actual[name], tolerance) for name, array in doubtful.items()]
        outputs |= {output.name: output for output in rejudged}
    return list(outputs.values())


def _values(graph: SourceGraph) -> Iterator[Value]:
    yield from graph.inputs
    yield from (value for node in graph.walk() for value in node.outputs if value.name and value.items is None)
