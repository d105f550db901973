"""Named arrays as a .mnn file of constants, which is how MNN saves and loads variables."""

from collections.abc import Mapping
from math import prod
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mobilediag.base.limits import is_possible
from mobilediag.formats.mnn.encoder import encode_net, op_record
from mobilediag.formats.mnn.wire import CorruptError, Decoder, Record

# By element type: its name in the file, and the field of a Blob that holds it.
_STORED = {
    "float32": ("DT_FLOAT", "float32s"),
    "int32": ("DT_INT32", "int32s"),
    "int8": ("DT_INT8", "int8s"),
    "uint8": ("DT_UINT8", "uint8s"),
}
DTYPES = tuple(_STORED)
_PACK = 4


def encode_variables(arrays: Mapping[str, NDArray[Any]], layouts: Mapping[str, str] = {}) -> bytearray:
    ops = []
    for index, (name, array) in enumerate(arrays.items()):
        data_type, field = _STORED[array.dtype.name]
        layout = layouts.get(name, "NCHW")
        values = _packed(array) if layout == "NC4HW4" and array.ndim > 1 else array
        blob = {"dims": array.shape, "dataFormat": layout, "dataType": data_type, field: values}
        ops.append(op_record(name, "Const", [], index, "Blob", blob))
    return encode_net(ops)


def _packed(array: NDArray[Any]) -> NDArray[Any]:
    """Groups of four channels outermost, then the batch and the plane, and a group's channels innermost."""
    batch, channels, *plane = array.shape
    groups = -(-channels // _PACK)
    padded = np.pad(array.reshape(batch, channels, prod(plane)), [(0, 0), (0, groups * _PACK - channels), (0, 0)])
    return padded.reshape(batch, groups, _PACK, prod(plane)).transpose(1, 0, 3, 2)


def decode_variables(data: bytes) -> tuple[list[tuple[str, NDArray[Any]]], str]:
    """The arrays in order, and the release that saved them, if it says. Raises CorruptError."""
    if not data:
        raise CorruptError("it is empty")
    decoder = Decoder(data)
    try:
        net = decoder.root("Net")
        arrays = [(op["name"], _array(data, op["main"])) for op in decoder.tables(net["oplists"])]
    except LookupError:
        raise CorruptError("a part of it is missing") from None
    return arrays, net.get("extraInfo", {}).get("version", "")


def _array(data: bytes, blob: Record) -> NDArray[Any]:
    dtype, field = {name: (dtype, field) for dtype, (name, field) in _STORED.items()}[blob["dataType"]]
    shape = tuple(blob.get("dims", ()))
    start, length = blob.get(field, (0, 0))[:2]
    if not is_possible(shape) or prod(shape) != length:
        raise CorruptError("a tensor's values don't fill its shape")
    return np.frombuffer(data, dtype, length, start).reshape(shape).copy()
