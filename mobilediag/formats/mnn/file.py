"""A whole .mnn file: its inputs, outputs and subgraphs, with every failure turned into one line."""

import mmap
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import NamedTuple

from mobilediag.base.limits import MAX_NODES, MAX_RANK
from mobilediag.base.phrases import listed
from mobilediag.errors import MobilediagError
from mobilediag.formats.mnn.graph import GraphReader, StoredGraph, type_name
from mobilediag.formats.mnn.model import MnnModel
from mobilediag.formats.mnn.shapes.fold import Constants
from mobilediag.formats.mnn.shapes.operands import Array, MismatchError
from mobilediag.formats.mnn.shapes.types import held_as, layout_named
from mobilediag.formats.mnn.wire import CorruptError, Decoder, Record, Span
from mobilediag.formats.opening import open_model
from mobilediag.ir.graph import Tensor
from mobilediag.ir.sizes import DeclaredShape, FreeAxis, ShapesDontFitError, Sizes, bind


def read_mnn(path: str, sizes: Sizes | None = None, *, observed: Mapping[str, Array] | None = None) -> MnnModel:
    """`observed` holds tensors from a real run, by name. They settle the shapes that depend on data."""
    with _decoding(path) as decoder:
        return _read(decoder, path, sizes or Sizes(), observed or {})


class Interface(NamedTuple):
    """What it takes to call a model. It has no shapes, so a file that MNN can't resize has one too."""

    inputs: list[Tensor]
    outputs: list[str]
    tensors: set[str]  # all that the main graph's ops write


def read_interface(path: str) -> Interface:
    with _decoding(path) as decoder:
        stored = _main_graph(decoder, decoder.root("Net"))
        parameters = [op["main"] for op in stored.ops if type_name(op) == "Input"]
        inputs = [
            Tensor(stored.names[place], None, held_as(entry["dtype"]), layout_named(entry["dformat"]))
            for place, entry in zip(stored.inputs, parameters, strict=True)
        ]
        written = {stored.names[place] for op in stored.ops for place in op.get("outputIndexes", [])}
        return Interface(inputs, list(dict.fromkeys(stored.names[place] for place in stored.outputs)), written)


@contextmanager
def _decoding(path: str) -> Iterator[Decoder]:
    with open_model(path) as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data:
        try:
            yield Decoder(data)
        except (CorruptError, LookupError) as error:
            problem = error if isinstance(error, CorruptError) else "a part of it is missing"
            raise MobilediagError(f"not an MNN model, or a damaged or truncated one: {problem}", path) from None


def _read(decoder: Decoder, path: str, sizes: Sizes, observed: Mapping[str, Array]) -> MnnModel:
    net = decoder.root("Net")
    stored = _main_graph(decoder, net)
    subgraphs = {
        entry["name"]: StoredGraph(
            entry["tensors"], _records(decoder, entry.get("nodes")), entry.get("inputs", []), entry.get("outputs", [])
        )
        for entry in _records(decoder, net.get("subgraphs"))
    }
    described = {entry["index"]: entry for entry in _records(decoder, net.get("extraTensorDescribe"))}
    static = net["usage"] == "INFERENCE_STATIC"
    inputs, free_axes = _inputs(stored, sizes, static, path)
    constants = Constants(path)
    reader = GraphReader(decoder, constants, subgraphs, observed)
    try:
        graph = reader.graph(stored, inputs, described if static else {})
    except MismatchError as error:
        raise ShapesDontFitError(f"{_blame(free_axes)}: {error}", path, getattr(error, "node", "")) from None
    graph.static = static
    converter, source_format = net.get("extraInfo", {}).get("version", ""), str(net["sourceType"])
    return MnnModel(path, graph, free_axes, converter, source_format, constants.chunks, reader.needed_values)


def _blame(free_axes: list[FreeAxis]) -> str:
    if assumed := [f"{axis.name}={axis.size}" for axis in free_axes if axis.assumed]:
        return f"the assumed sizes ({listed(assumed)}) don't fit the model; give --shape"
    return "the given sizes don't fit the model" if free_axes else "MNN can't resize this model"


def _records(decoder: Decoder, span: Span | None) -> list[Record]:
    if span and span.length > MAX_NODES:
        raise CorruptError(f"it lists more than {MAX_NODES:,} ops or tensors")
    return list(decoder.tables(span))


def _main_graph(decoder: Decoder, net: Record) -> StoredGraph:
    names, ops = net.get("tensorName", []), _records(decoder, net.get("oplists"))
    if not ops:
        raise CorruptError("it holds no ops")
    inputs = [op["outputIndexes"][0] for op in ops if type_name(op) == "Input"]
    place_of = {name: place for place, name in enumerate(names)}
    written = {place: None for op in ops for place in op.get("outputIndexes", [])}
    # As in MNN, a name that no tensor has is passed over, and a file that names no output has every unread tensor.
    outputs = [place_of[name] for name in net.get("outputName", []) if place_of.get(name, -1) in written]
    read = {place for op in ops for place in op.get("inputIndexes", [])}
    outputs = outputs or [place for place in written if place not in read]
    if not outputs or min(inputs, default=0) < 0:
        raise CorruptError("it has no valid inputs and outputs")
    return StoredGraph(names, ops, inputs, outputs)


def _inputs(stored: StoredGraph, sizes: Sizes, static: bool, path: str) -> tuple[list[Tensor], list[FreeAxis]]:
    names = [stored.names[place] for place in stored.inputs]
    parameters = [op["main"] for op in stored.ops if type_name(op) == "Input"]
    declared = {name: _declared(name, entry, sizes, static) for name, entry in zip(names, parameters, strict=True)}
    shapes, free_axes = bind(declared, sizes, path, _channel_hints(stored))
    return [
        Tensor(name, shapes[name], held_as(entry["dtype"]), layout_named(entry["dformat"]))
        for name, entry in zip(names, parameters, strict=True)
    ], free_axes


def _declared(name: str, parameters: Record, sizes: Sizes, static: bool) -> DeclaredShape | None:
    dims = parameters.get("dims", [])
    if len(dims) > MAX_RANK:
        raise CorruptError(f"the input {name!r} has an impossible shape")
    shaped = name in sizes.shapes or "" in sizes.shapes
    if shaped and not dims and not static:
        return None  # the file doesn't tell a scalar from an input of unknown rank
    declared: list[int | str] = [size if size > 0 else "" for size in dims]
    # The converter drops the names of free axes, and writes a free first axis as 1. So that 1 gives way to the user.
    if dims and dims[0] <= 1 and not static:
        if "batch" in sizes.dims and len(dims) > 1:
            declared[0] = "batch"
        elif shaped or f"{name}[0]" in sizes.dims:
            declared[0] = ""
    return tuple(declared)


def _channel_hints(stored: StoredGraph) -> dict[tuple[str, int], int]:
    """The channel count of each input that goes straight into a convolution."""
    channel_axis, hints = {}, {}
    for op in stored.ops:
        kind, source = type_name(op), next(iter(op.get("inputIndexes", [])), None)
        if kind == "Input":
            place = op["outputIndexes"][0]
            channel_axis[place] = stored.names[place], 3 if op["main"]["dformat"] == "NHWC" else 1
        elif source in channel_axis and kind == "ConvertTensor":
            channel_axis[op["outputIndexes"][0]] = channel_axis[source]
        elif source in channel_axis and kind in ("Convolution", "ConvolutionDepthwise"):
            hints[channel_axis[source]] = max(op["main"]["common"]["inputCount"], 0)
    return hints
