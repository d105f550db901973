"""A .mnn file as a graph with concrete shapes. Light to import, since every scan needs the type."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any

from mobilediag.base.records import record
from mobilediag.ir.graph import Graph, Tensor
from mobilediag.ir.sizes import FreeAxis

if TYPE_CHECKING:
    from numpy.typing import NDArray


@record(eq=False)
class MnnModel:
    """A .mnn file at one set of input sizes."""

    path: str
    graph: Graph
    free_axes: list[FreeAxis]
    converter: str  # the converter's version; empty where the file records none
    source_format: str  # what it was converted from: ONNX, TENSORFLOW, TFLITE, CAFFE or TORCH
    # Streams a constant in flat pieces of bounded size; yields nothing if its file is missing or it can't be computed.
    chunks: Callable[[Tensor], Iterator[NDArray[Any]]]
    needed_values: list[Tensor]  # not constant, yet some shape or branch depends on their contents

    @property
    def producer(self) -> str:
        return f"MNNConvert {self.converter or '(version not recorded)'}, from {self.source_format}"
