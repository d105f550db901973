"""Parse an ONNX file while stepping over the bytes of its large tensors."""

import os
from typing import BinaryIO

from google.protobuf.message import DecodeError

from mobilediag.base.limits import MAX_NESTING, MAX_NODES
from mobilediag.errors import MobilediagError
from mobilediag.formats.onnx.core import pb
from mobilediag.formats.opening import open_model

# A tensor whose bytes stayed in the model file has one `external_data` entry with this key,
# and "<field number> <offset> <length>" as its value. No file name can be mistaken for it.
IN_MODEL_FILE = "\0in-model-file"

_SMALL = 1024
_WINDOW, _LONGEST_HEAD = 2048, 20  # bytes; a head is two varints
# The fields that can lead to a tensor, by message and field number.
_CHILDREN = {
    "model": {7: "graph", 25: "function"},
    "graph": {1: "node", 5: "tensor", 15: "sparse"},
    "function": {7: "node"},
    "node": {5: "attribute"},
    "attribute": {5: "tensor", 6: "graph", 10: "tensor", 11: "graph", 22: "sparse"},
    "sparse": {1: "tensor", 2: "tensor"},
    "tensor": {},
}
_NUMERIC_DATA = {4, 5, 7, 9, 10, 11}
_FIXED_WIDTH = {1: 8, 5: 4}
_MAX_FIELDS = 8 * MAX_NODES
_NOT_ONNX = "this is not an ONNX model"


def load_without_weights(path: str) -> "pb.ModelProto":
    with open_model(path) as file:
        # Every exporter writes the IR version first, which tells a damaged model from a foreign file.
        began_well = file.read(1) == b"\x08"
        try:
            model = pb.ModelProto.FromString(_Stripper(file, path).message("model", 0, os.path.getsize(path), 0))
        except EOFError:
            raise MobilediagError("the file is truncated" if began_well else _NOT_ONNX, path) from None
        except DecodeError:
            raise MobilediagError("the file is corrupt" if began_well else _NOT_ONNX, path) from None
    if not model.HasField("graph") or not model.opset_import:
        missing = "opset" if model.HasField("graph") else "graph"
        raise MobilediagError(f"it has no {missing}: the file is truncated or not an ONNX model", path)
    return model


def field_head(number: int, length: int) -> bytes:
    """The key and the length that start a field of bytes or a message."""
    head = bytearray()
    for value in (number << 3 | 2, length):
        while value > 127:
            head.append(value & 127 | 128)
            value >>= 7
        head.append(value)
    return bytes(head)


def length_delimited(number: int, payload: bytes) -> bytes:
    return field_head(number, len(payload)) + payload


class _Stripper:
    def __init__(self, file: BinaryIO, path: str) -> None:
        self.file = file
        self.path = path
        self.fields = 0

    def span(self, start: int, end: int) -> bytes:
        self.file.seek(start)
        return self.file.read(end - start)

    def message(self, kind: str, position: int, end: int, depth: int) -> bytes:
        """The message between the two offsets, with a pointer in place of each large tensor's data."""
        if depth > 3 * MAX_NESTING + 6:
            raise MobilediagError(f"subgraphs nest more than {MAX_NESTING} deep", self.path)
        pieces, kept_from = [], position
        window, window_start = b"", position  # holds the heads of the next fields
        while position < end:
            self.fields += 1
            if self.fields > _MAX_FIELDS:
                raise MobilediagError(f"the graph is too large: the limit is {MAX_NODES:,} nodes", self.path)
            if position - window_start > len(window) - _LONGEST_HEAD:
                window, window_start = self.span(position, position + _WINDOW), position
            key, at = _varint(window, position - window_start)
            number, wire_type = key >> 3, key & 7
            if number == 0 or wire_type not in (0, 1, 2, 5):
                raise DecodeError
            length, at = _varint(window, at) if wire_type in (0, 2) else (_FIXED_WIDTH[wire_type], at)
            start = window_start + at
            stop = start + length if wire_type else start
            if stop > end:
                raise EOFError if depth == 0 else DecodeError
            if wire_type == 2 and length > _SMALL:
                replacement = self.replacement(kind, number, start, stop, depth)
                if replacement is not None:
                    pieces += [self.span(kept_from, position), replacement]
                    kept_from = stop
            position = stop
        return b"".join([*pieces, self.span(kept_from, end)])

    def replacement(self, kind: str, number: int, start: int, stop: int, depth: int) -> bytes | None:
        if number in _CHILDREN[kind]:
            return length_delimited(number, self.message(_CHILDREN[kind][number], start, stop, depth + 1))
        if kind == "tensor" and number in _NUMERIC_DATA:
            pointer = pb.StringStringEntryProto(key=IN_MODEL_FILE, value=f"{number} {start} {stop - start}")
            return pb.TensorProto(external_data=[pointer]).SerializeToString()
        return None


def _varint(data: bytes, at: int) -> tuple[int, int]:
    """The number, and the offset after it."""
    if at < len(data) and data[at] < 128:
        return data[at], at + 1
    value = 0
    for place, byte in enumerate(data[at : at + 10]):
        value |= (byte & 127) << 7 * place
        if byte < 128:
            return value, at + place + 1
    raise EOFError if len(data) < at + 10 else DecodeError
