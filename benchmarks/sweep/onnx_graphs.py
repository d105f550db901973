"""Writes seeded graphs of one op over its attributes, types and ranks, and ONNX's own node cases.

usage: python -m benchmarks.sweep.onnx_graphs CORPUS [SEED]
"""

import sys
import warnings
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import onnx
from onnx.backend.test.case import node as node_cases

from benchmarks.sweep import layer_ops, plain_ops  # noqa: F401  (they fill MAKERS)
from benchmarks.sweep.corpus import half_of, save
from benchmarks.sweep.draws import MAKERS, Case, Draw

GRAPHS = 5  # for each op, and three times as many where few share a maker


def drawn(seed: int) -> Iterator[tuple[str, Case]]:
    """Some break their op's type constraints. onnxruntime refuses those, which leaves them out."""
    for op, maker in MAKERS.items():
        sharing = sum(each is maker for each in MAKERS.values())
        for index in range(GRAPHS if sharing > 4 else 3 * GRAPHS):
            yield f"{op}-{seed}-{index}", maker(Draw(f"{seed} {op} {index}"), op)


def _is_setting(data: np.ndarray, first: np.ndarray) -> bool:
    """Axes, shapes and bounds are inputs in the node cases, and constants in a model."""
    is_short = data.ndim <= 1 and data.size <= 8 and data.shape != first.shape
    return is_short or (data.dtype == np.int64 != first.dtype)


def _is_plain(given: object) -> bool:
    return isinstance(given, np.ndarray | np.generic) and given.dtype.kind in "fiub" and given.dtype.isbuiltin == 1


def official() -> Iterator[tuple[str, Case]]:
    warnings.simplefilter("ignore")
    for case in node_cases.collect_testcases(None):
        model, given, feeds = case.model, case.data_sets[0][0], {}
        if "expanded" in case.name or not given or not all(map(_is_plain, given)):
            continue
        for index, (info, data) in enumerate(zip(list(model.graph.input), map(np.asarray, given), strict=True)):
            if index and _is_setting(data, np.asarray(given[0])):
                model.graph.initializer.append(onnx.numpy_helper.from_array(data, info.name))
                model.graph.input.remove(info)
            else:
                feeds[info.name] = data
        model.ir_version = min(model.ir_version, 10)
        yield case.name, Case(model, feeds)


def main(corpus: Path, seed: int) -> None:
    for offset, half in enumerate(("tune", "held-out"), 1):
        for name, (model, feeds) in drawn(2 * seed + offset):
            save(corpus / half / "attributes" / name, model.SerializeToString(), feeds)
    for name, (model, feeds) in official():
        save(corpus / half_of(name, seed) / "nodes" / name, model.SerializeToString(), feeds)


if __name__ == "__main__":
    main(Path(sys.argv[1]), int(sys.argv[2]) if sys.argv[2:] else 0)
