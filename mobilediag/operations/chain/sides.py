"""The two models of a chain: converted, and each with its share of the user's sizes and arrays."""

import os
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from mobilediag.base.phrases import listed
from mobilediag.base.progress import Progress
from mobilediag.errors import MobilediagError
from mobilediag.formats.onnx.shapes import declared_type
from mobilediag.formats.onnx.wire import load_without_weights
from mobilediag.formats.onnx.writer import with_weights
from mobilediag.ir.sizes import ShapesDontFitError, Sizes
from mobilediag.operations.chain.pairing import fits
from mobilediag.operations.loading import is_mnn
from mobilediag.operations.prepared import PreparedModel, prepare
from mobilediag.run_results import ChainResult, Mismatch
from mobilediag.runtime.engine import Engine
from mobilediag.runtime.protocol import TargetEngine
from mobilediag.runtime.runs import Feeds, Port


@dataclass
class Side:
    """One of the two models, converted."""

    path: str
    file: str
    inputs: list[Port]  # with the free axes of the user's file
    names: set[str]  # of all its inputs, also those that the converter dropped as unused

    @property
    def axes(self) -> set[str]:
        named = {axis for port in self.inputs for axis in port.shape if isinstance(axis, str)}
        return named | {f"{p.name}[{index}]" for p in self.inputs for index, axis in enumerate(p.shape) if axis == ""}

    def prepare(self, engine: Engine, sizes: Sizes, given: Feeds, seed: int) -> PreparedModel:
        """With those of the user's sizes and arrays that are this model's."""
        shapes = {name: shape for name, shape in sizes.shapes.items() if name in self.names or not name}
        dims = {name: size for name, size in sizes.dims.items() if name in self.axes}
        return prepare(
            engine, self.path, Sizes(shapes, dims), {n: a for n, a in given.items() if n in self.names}, seed
        )


def converted_side(engine: TargetEngine, path: str, seed: int, progress: Progress) -> Side:
    host = engine.host
    if is_mnn(path):
        # MNN shows a free first axis as 1. If it is really fixed, reading the file at the linked shape says so.
        ports = [replace(p, shape=("batch", *p.shape[1:])) if p.shape[:1] == (1,) else p for p in host.ports(path)]
        return Side(path, os.path.abspath(path), ports, {port.name for port in ports})
    progress(f"Converting {path}")
    declared = {info.name: declared_type(info)[1] for info in load_without_weights(path).graph.input}
    file = engine.convert(with_weights(path, host.scratch(".onnx", standing_for=path), seed))
    ports = host.ports(file)
    if (declared and not ports) or any(port.name not in declared for port in ports):
        cause = f"the converter of MNN {host.version} loses an input of this model, as up to 3.2.2 at an Identity"
        raise MobilediagError(f"{cause}; remove that node, or convert with a later release", path)
    return Side(path, file, [replace(p, shape=declared.get(p.name) or p.shape) for p in ports], set(declared))


def check_names(sides: Sequence[Side], sizes: Sizes, given: Feeds) -> None:
    names, axes = sides[0].names | sides[1].names, sides[0].axes | sides[1].axes
    options = ("--shape", sizes.shapes.keys() - {""}, names), ("--inputs", given, names), ("--dim", sizes.dims, axes)
    for option, typed, known in options:
        for name in typed:
            if name not in known:
                choices = listed([repr(choice) for choice in sorted(known - {""})]) or "none"
                raise MobilediagError(f"{option} names {name!r}, which neither model has; they have {choices}")


def link_sources(result: ChainResult) -> dict[str, str]:
    return {link.input.name: link.output.name for link in result.links}


def _shared_inputs(head: PreparedModel, second: Side, result: ChainResult) -> list[str]:
    """Inputs that both models take under one name, such as a mask, get the same values."""
    return [
        port.name
        for port in second.inputs
        if port.name in head.feeds and port.name not in link_sources(result) and fits(head.feeds[port.name].shape, port)
    ]


def prepare_second(
    side: Side, head: PreparedModel, values: Feeds, sizes: Sizes, given: Feeds, seed: int, result: ChainResult
) -> PreparedModel | None:
    """None, with a mismatch on the links, where its free axes can't take the sizes that it gets."""
    linked = {name: np.zeros_like(values[source]) for name, source in link_sources(result).items()}
    shared = {name: head.feeds[name] for name in _shared_inputs(head, side, result)}
    settled = {axis for port in side.inputs if port.name in linked for axis in port.shape}
    own = Sizes(
        {name: shape for name, shape in sizes.shapes.items() if name and name not in (*linked, *head.feeds)},
        {name: size for name, size in sizes.dims.items() if name not in settled},
    )
    own_arrays = {name: array for name, array in given.items() if name not in head.feeds}
    try:
        tail = side.prepare(head.engine, own, own_arrays | shared | linked, seed)
    except ShapesDontFitError as error:
        if own.shapes or own_arrays:
            raise
        cause = error.cause.removeprefix("--inputs ")
        result.links[0].mismatches.append(Mismatch("shape", f"{side.path} can't take what it gets: {cause}"))
        return None
    result.notices += [notice for notice in tail.notices if not notice.startswith("--inputs")]
    result.free_axes += [axis for axis in tail.analysis.model.free_axes if axis.assumed]
    if shared:
        result.notices.append(f"Both models get the same {listed(list(shared))}.")
    if unfed := [port.name for port in side.inputs if port.name not in (*linked, *shared, *given)]:
        result.notices.append(f"No output feeds {listed(unfed)}, so seeded values stand in.")
    return tail
