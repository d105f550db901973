"""The values of a .mnn file's constants, read or computed only when something asks for them."""

import operator
from collections.abc import Callable, Iterator
from functools import reduce
from math import prod
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from mobilediag.base.limits import MAX_FOLDED_BYTES, MAX_FOLDED_ELEMENTS
from mobilediag.formats.mnn.shapes.dispatch import reduced_axes, reported_shape
from mobilediag.formats.mnn.shapes.movement import gather_axis, permutation, subscripts, writes_a_slice
from mobilediag.formats.mnn.shapes.operands import Array, Operands
from mobilediag.formats.mnn.wire import CorruptError, Record, Span
from mobilediag.formats.onnx.fold import divide
from mobilediag.ir.graph import Tensor
from mobilediag.ir.ops import OpClass, mnn_ops

_CHUNK_BYTES = 1 << 20
# The field of a Blob that holds each type, and the type of the numbers in it.
_STORAGE = {
    "DT_FLOAT": ("float32s", "<f4"), "DT_HALF": ("uint8s", "<f2"), "DT_INT32": ("int32s", "<i4"),
    "DT_INT8": ("int8s", "i1"), "DT_UINT8": ("uint8s", "u1"), "DT_QUINT8": ("uint8s", "u1"),
}  # fmt: skip
_SHAPE_ONLY = mnn_ops(OpClass.SHAPE) | {"ZerosLike", "ZeroGrad", "PriorBox"}
_SECOND_IS_A_SHAPE = frozenset({"Interp", "Crop", "Reshape", "Reduction", "Resize"})


def contents_read(o: Operands) -> list[Tensor]:
    """The inputs whose values an op's result depends on. If all are constant, MNN computes it while resizing."""
    if o.op.type in _SHAPE_ONLY:
        return []
    return o.op.inputs[:1] if o.op.type in _SECOND_IS_A_SHAPE else o.op.inputs


class _Stored(NamedTuple):
    file: Path
    offset: int
    dtype: str


_BINARY: dict[str, Callable[..., Any]] = {
    "ADD": operator.add, "SUB": operator.sub, "MUL": operator.mul, "DIV": divide, "REALDIV": divide,
    "FLOORDIV": np.floor_divide, "FLOORMOD": np.mod, "MOD": np.fmod, "POW": np.float_power, "MINIMUM": np.minimum,
    "MAXIMUM": np.maximum, "GREATER": operator.gt, "GREATER_EQUAL": operator.ge, "LESS": operator.lt,
    "LESS_EQUAL": operator.le, "EQUAL": operator.eq, "NOTEQUAL": operator.ne, "LOGICALOR": np.logical_or,
    "LOGICALXOR": np.logical_xor, "BITWISE_AND": operator.and_, "BITWISE_OR": operator.or_, "BITWISE_XOR": operator.xor,
    "LEFTSHIFT": operator.lshift, "RIGHTSHIFT": operator.rshift, "SquaredDifference": lambda a, b: np.square(a - b),
    "SUM": operator.add, "PROD": operator.mul,
}  # fmt: skip
_UNARY: dict[str, Callable[..., Any]] = {
    "ABS": np.abs, "NEG": operator.neg, "FLOOR": np.floor, "CEIL": np.ceil, "SQUARE": np.square, "SQRT": np.sqrt,
    "RSQRT": lambda x: 1 / np.sqrt(x), "EXP": np.exp, "LOG": np.log, "SIN": np.sin, "COS": np.cos, "SIGN": np.sign,
    "RECIPROCAL": lambda x: 1 / x, "ROUND": lambda x: np.trunc(x + np.copysign(0.5, x)), "TANH": np.tanh,
}  # fmt: skip
_REDUCTIONS: dict[str, Callable[..., Any]] = {
    "SUM": np.sum, "MEAN": np.mean, "MAXIMUM": np.max, "MINIMUM": np.min, "PROD": np.prod, "ANY": np.any, "ALL": np.all,
}  # fmt: skip


def _values(o: Operands) -> list[Array]:
    return [o.value(index) for index in range(len(o))]


def _output_shape(o: Operands) -> tuple[int, ...]:
    return o.op.outputs[0].shape or ()


def _binary(o: Operands) -> Any:
    operation = o["opType"]
    if o.op.inputs[0].dtype != "float32":  # on integers, MNN has the two remainders the other way round
        operation = {"MOD": "FLOORMOD", "FLOORMOD": "MOD"}.get(operation, operation)
    result = _BINARY[operation](*_values(o))
    return np.maximum(result, 0) if o["activationType"] else result


def _slice(o: Operands) -> Any:
    if not writes_a_slice(o):
        return o.value(0)[tuple(subscripts(o))]
    result = o.value(0).copy()
    result[tuple(subscripts(o))] = o.value(4)
    return result


def _split(o: Operands) -> list[Any]:
    sizes = [1 if o.op.type == "Unpack" else (part.shape or ())[o["axis"]] for part in o.op.outputs]
    return np.split(o.value(0), np.cumsum(sizes), o["axis"])


def _pad(o: Operands) -> Any:
    amounts = np.reshape(o.ints(1)[: 2 * o.rank], (-1, 2))
    if o.get("mode", "CONSTANT") != "CONSTANT":
        return np.pad(o.value(0), amounts, o["mode"].lower())
    return np.pad(o.value(0), amounts, constant_values=o.value(2).flat[0] if len(o) > 2 else 0)


def _broadcast_to(o: Operands) -> Any:
    trailing = (1,) * (len(_output_shape(o)) - o.rank) if o.get("axis") else ()
    return np.broadcast_to(o.value(0).reshape(o.shape() + trailing), _output_shape(o))


def _scatter_nd(o: Operands) -> Any:
    result = o.value(3).copy() if len(o) > 3 else np.zeros(_output_shape(o))
    places = tuple(np.moveaxis(o.value(0), -1, 0))
    updates = o.value(1).reshape(result[places].shape)
    result[places] = _BINARY[o["opType"]](result[places], updates) if isinstance(o.get("opType"), str) else updates
    return result


def _cumulative_sum(o: Operands) -> Any:
    axis = o.ints(1)[0]
    backwards = (axis,) if o.get("reverse") else ()
    totals = np.flip(np.cumsum(np.flip(o.value(0), backwards), axis), backwards)
    return totals - o.value(0) if o.get("exclusive") else totals


# Each gives one array, or a list with one for each output. It is then cast and reshaped to the output.
_FOLDS: dict[str, Callable[[Operands], Any]] = {
    **dict.fromkeys(mnn_ops(OpClass.RESHAPE, OpClass.CAST), lambda o: o.value(0)),
    "Identity": _values,  # this and Cast override the entry above
    "Cast": lambda o: o.value(0) != 0 if o["dstT"] == "DT_BOOL" else o.value(0),
    "Shape": reported_shape,
    "Size": lambda o: prod(o.shape()),
    "Rank": lambda o: o.rank,
    "ZerosLike": lambda o: np.zeros(o.shape()),
    "Fill": lambda o: np.broadcast_to(o.value(1).flat[0], _output_shape(o)),
    "Range": lambda o: o.value(0).flat[0] + o.value(2).flat[0] * np.arange(_output_shape(o)[0]),
    "BinaryOp": _binary,
    "Eltwise": lambda o: reduce(_BINARY[o["type"]], _values(o)),
    "UnaryOp": lambda o: _UNARY[o["opType"]](o.value(0)),
    "ReLU": lambda o: np.where(o.value(0) < 0, o.value(0) * o.get("slope", 0), o.value(0)),
    "ReLU6": lambda o: np.clip(o.value(0), o.get("minValue", 0), o.get("maxValue", 6)),
    "Select": lambda o: np.where(*_values(o)),
    "Where": lambda o: np.argwhere(o.value(0) > 0),
    "Reduction": lambda o: _REDUCTIONS[o["operation"]](o.value(0), reduced_axes(o)),
    "CumSum": _cumulative_sum,
    **dict.fromkeys(mnn_ops(OpClass.TRANSPOSE, OpClass.LAYOUT), lambda o: o.value(0).transpose(permutation(o))),
    "Concat": lambda o: np.concatenate([np.atleast_1d(v) for v in _values(o) if v.size], o.get("axis", 0)),
    "Pack": lambda o: np.stack(_values(o), o["axis"]),
    **dict.fromkeys(("Slice", "Unpack"), _split),
    **dict.fromkeys(("StridedSlice", "SliceTf"), _slice),
    **dict.fromkeys(("Gather", "GatherV2"), lambda o: np.take(o.value(0), o.value(1), gather_axis(o))),
    "GatherND": lambda o: o.value(0)[tuple(np.moveaxis(o.value(1), -1, 0))],
    "GatherElements": lambda o: np.take_along_axis(o.value(0), o.value(1), o.ints(2)[0] if len(o) > 2 else 0),
    "ScatterNd": _scatter_nd,
    "Reverse": lambda o: np.flip(o.value(0), tuple(o.ints(1))),
    "Padding": _pad,
    "Tile": lambda o: np.tile(o.value(0), o.ints(1)[: o.rank]),
    "BroadcastTo": _broadcast_to,
}


class Constants:
    """The constants of one model, each computed at most once."""

    def __init__(self, path: str) -> None:
        self._model = Path(path)
        self._stored: dict[Tensor, _Stored] = {}
        self._recipes: dict[Tensor, Operands | Tensor] = {}
        self._results: dict[Tensor, Array | None] = {}
        self._bytes_left = MAX_FOLDED_BYTES

    def store(self, tensor: Tensor, blob: Record) -> None:
        """Note where a Const op's numbers are: in the model, or in the `.weight` file beside it."""
        if blob["dataType"] not in _STORAGE:
            return
        field, dtype = _STORAGE[blob["dataType"]]
        if len(blob.get("external", ())) > 1:
            self._stored[tensor] = _Stored(Path(f"{self._model}.weight"), blob["external"][0], dtype)
            return
        span: Span = blob.get(field, Span(0, 0, ""))
        if span.length < tensor.size * (2 if blob["dataType"] == "DT_HALF" else 1):
            raise CorruptError(f"the constant {tensor.name!r} has fewer values than its shape needs")
        self._stored[tensor] = _Stored(self._model, span.start, dtype)

    def derive(self, tensor: Tensor, recipe: Operands | Tensor) -> None:
        """Note how to compute a tensor: as the result of an op, or as another name for a known one."""
        self._recipes[tensor] = recipe

    def supply(self, tensor: Tensor, data: Array) -> None:
        """A value that is known without being computed."""
        self._results[tensor] = data

    def chunks(self, tensor: Tensor) -> Iterator[Array]:
        """A constant in flat pieces of bounded size. Nothing if its file is missing or it can't be computed."""
        if tensor not in self._stored:
            if tensor.constant and (data := self.value(tensor)) is not None:
                yield data.ravel()
            return
        file, offset, dtype = self._stored[tensor]
        length = tensor.size * np.dtype(dtype).itemsize
        if file.is_file() and 0 <= offset <= file.stat().st_size - length:
            with file.open("rb") as stream:
                stream.seek(offset)
                for done in range(0, length, _CHUNK_BYTES):
                    yield np.frombuffer(stream.read(min(length - done, _CHUNK_BYTES)), dtype).astype(tensor.dtype)

    def value(self, wanted: Tensor) -> Array | None:
        pending = [wanted]  # a stack of our own, since chains outgrow Python's
        while pending:
            tensor = pending.pop()
            if tensor in self._results:
                continue
            recipe = self._recipes.get(tensor)
            needed = [] if recipe is None else [recipe] if isinstance(recipe, Tensor) else contents_read(recipe)
            if tensor.size > min(MAX_FOLDED_ELEMENTS, self._bytes_left // 8):
                self._results[tensor] = None
            elif missing := [operand for operand in needed if operand not in self._results]:
                pending += [tensor, *missing]
            else:
                self._bytes_left -= 8 * tensor.size
                self._results[tensor] = self._compute(tensor, recipe)
        return self._results[wanted]

    def _compute(self, tensor: Tensor, recipe: Operands | Tensor | None) -> Array | None:
        if isinstance(recipe, Tensor):
            return self._results[recipe]
        if recipe is None and tensor not in self._stored:
            return None
        try:
            with np.errstate(all="ignore"):
                if not tensor.size:
                    return np.zeros(tensor.shape or (), tensor.dtype)
                result = _FOLDS[recipe.op.type](recipe) if recipe else np.concatenate(list(self.chunks(tensor)))
                if recipe and isinstance(result, list):
                    result = result[recipe.op.outputs.index(tensor)]
                return np.asarray(result).astype(tensor.dtype, copy=False).reshape(tensor.shape or ())
        except Exception:  # an op with no fold, or a malformed one; its value is then unknown, and reported so
            return None
