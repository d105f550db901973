"""A .mnn file as a graph with concrete shapes. Light to import, since every scan needs the type."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from mobilediag.ir.graph import Graph, Tensor
from mobilediag.sizes import FreeAxis

if TYPE_CHECKING:
    from numpy.typing import NDArray


@dataclass(eq=False)
class MnnModel:
    path: str
    graph: Graph
    free_axes: list[FreeAxis]
    converter: str  # the converter's version; empty where the file records none
    source_format: str  # what it was converted from: ONNX, TENSORFLOW, TFLITE, CAFFE or TORCH
    # Streams a stored constant in flat pieces of bounded size; yields nothing for a computed or missing one.
    chunks: Callable[[Tensor], Iterator[NDArray[Any]]]

    @property
    def producer(self) -> str:
        return f"MNNConvert {self.converter or '(version not recorded)'}, from {self.source_format}"
