"""A MaxPool with indices, or an LpPool, as a reduction over its gathered windows."""

from functools import partial

from mobilediag.ir.onnx_window import Window
from mobilediag.ir.pool_indices import is_plane_start
from mobilediag.rewrites.engine.dims import ONE, DeclinedError, Dims, Size, fixed, product
from mobilediag.rewrites.engine.draft import Draft, Rewrite
from mobilediag.rewrites.engine.tensors import Tensor, arange, constant, given, number
from mobilediag.rewrites.parts.pads import padded_windows
from mobilediag.rewrites.parts.quantisation import required
from mobilediag.rewrites.parts.tables import tabulated


def _count(draft: Draft, axis: Window, length: Size) -> Size:
    """Under ceil_mode the last window may overhang, but never starts in the padding."""
    spare = axis.before + axis.after - axis.span
    if draft.node.attrs.get("ceil_mode"):
        spare = min(spare + axis.stride - 1, axis.before - 1)
    extra, stride = fixed(spare + axis.stride, axis.stride)
    return (length + extra) // stride


def _places(draft: Draft, lengths: Dims, counts: Dims) -> list[Tensor]:
    """[taps, windows]: where in a plane each tap lies, and whether it does. One outside repeats its window's first."""
    places, inside = constant(draft, [[0]], "int64"), constant(draft, [[1]], "int64")
    for axis, length, count in zip(padded_windows(draft), lengths, counts, strict=True):
        starts, size = arange(draft, count) * axis.stride - axis.before, number(draft, length)
        at = starts.reshape(1, count) + starts.like([[tap] for tap in range(0, axis.span, axis.dilation)])
        skipped = (starts * -1).cast("float32").apply("Max", 0) / axis.dilation
        first = (starts + skipped.apply("Ceil").cast("int64") * axis.dilation).reshape(1, count)
        within = ((at > -1) & (at < size)).cast("int64")
        at = first + within * (at - first)
        (taps, outer), inner = places.shape, (ONE, *fixed(axis.kernel), ONE, count)
        joined = taps * inner[1], outer * count
        places = (places.reshape(taps, 1, outer, 1) * size + at.reshape(*inner)).reshape(*joined)
        inside = (inside.reshape(taps, 1, outer, 1) * within.reshape(*inner)).reshape(*joined)
    return [places, inside]


def _by_columns(places: Tensor, lengths: Dims) -> Tensor:
    """Places counted with the first axis running fastest."""
    result = None
    for length in reversed(lengths):
        size = number(places.draft, length)
        places, part = places / size, places - places / size * size
        result = result * size + part if result else part
    assert result
    return result


def _maximum(x: Tensor, taps: Tensor, places: Tensor, shape: Dims) -> None:
    draft, node, planes, area = x.draft, x.draft.node, taps.shape[0], number(x.draft, product(x.shape[2:]))
    taps.reduce("Max", 1).reshape(*shape).output()
    count = places.shape[1]
    best = Tensor(draft, draft.add("ArgMax", [taps.view], (planes, ONE, count), {"axis": 1}), "int64")
    entries = best.reshape(planes, count) * number(draft, count) + arange(draft, count).reshape(1, count)
    found = places.reshape(product(places.shape)).take(0, entries)
    if node.attrs.get("storage_order"):
        found = _by_columns(found, x.shape[2:])
    (found + (arange(draft, planes) * area).reshape(planes, 1)).reshape(*shape).output(1)
    # PyTorch subtracts where each plane starts, which it takes from a second MaxPool that MNN counts otherwise.
    for reader in node.outputs[1].consumers:
        if reader.op_type == "Sub" and is_plane_start(reader.input(1)):
            draft.node = reader
            cut = required(reader, 1).producer
            draft.covers += filter(None, [cut, cut and required(cut, 0).producer])
            found.reshape(*shape).output()
    draft.node = node


def _powers(x: Tensor) -> Tensor:
    p = x.draft.node.attrs.get("p", 2)
    return x * x if p == 2 else x.apply("Abs") if p == 1 else x.apply("Abs").apply("Pow", p)


def _root(x: Tensor) -> Tensor:
    p, x.draft.exact = x.draft.node.attrs.get("p", 2), False
    return x.apply("Sqrt") if p == 2 else x if p == 1 else x.apply("Pow", 1 / p)


def _write(draft: Draft) -> None:
    x, node = given(draft), draft.node
    if node.op_type == "MaxPool" and len(node.outputs) < 2:
        raise DeclinedError("")
    draft.float_type()
    lead, lengths = x.shape[:2], x.shape[2:]
    planes = x.reshape(product(lead), product(lengths))
    if node.op_type == "GlobalLpPool":
        _root(_powers(planes).reduce("Sum", 1)).reshape(*lead, *[ONE] * len(lengths)).output()
    elif node.op_type == "MaxPool" and not draft.is_used(1):
        attrs = {name: value for name, value in node.attrs.items() if name != "storage_order"}
        x.op("MaxPool", [], draft.expected(), attrs).output()
        draft.summary = "Drop the indices, which nothing reads."
    else:
        counts = tuple(map(partial(_count, draft), padded_windows(draft), lengths))
        places, inside = tabulated(draft, partial(_places, draft, lengths, counts))
        taps = planes.take(1, places)
        if node.op_type == "MaxPool":
            _maximum(x, taps, places, (*lead, *counts))
        else:
            _root(_powers(taps).where(inside > 0, 0).reduce("Sum", 1)).reshape(*lead, *counts).output()


REWRITE = Rewrite("unfold-pool", "Gather its windows, and reduce each.", {"MaxPool", "LpPool", "GlobalLpPool"}, _write)
