"""The contents of a stored tensor, wherever its bytes are."""

import os
from collections.abc import Iterator
from math import prod
from pathlib import Path, PureWindowsPath
from typing import Any

import numpy as np
from google.protobuf.message import DecodeError
from numpy.typing import NDArray

from mobilediag.base.limits import MAX_FOLDED_BYTES
from mobilediag.errors import MobilediagError
from mobilediag.formats.onnx.core import DTYPES, pb
from mobilediag.formats.onnx.wire import IN_MODEL_FILE, length_delimited

NUMPY_DTYPES = frozenset(
    {"bool", "float16", "float32", "float64"} | {f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)}
)
_READABLE = {number: np.dtype(name) for number, name in DTYPES.items() if name in NUMPY_DTYPES}
_PLAIN_FIELDS = {9, 4, 10}  # raw_data, float_data and double_data are all little-endian arrays on the wire
_CHUNK_BYTES = 1 << 20


def external_file(tensor: "pb.TensorProto", model_path: str) -> Path | None:
    """The data file that a tensor names, which must lie in the model's folder."""
    if tensor.data_location != pb.TensorProto.EXTERNAL:
        return None
    location = next((entry.value for entry in tensor.external_data if entry.key == "location"), "")
    return _inside_folder(str(location), model_path)


def _inside_folder(location: str, model_path: str) -> Path:
    model, relative = Path(model_path), PureWindowsPath(location)  # a Windows path splits at both kinds of slash
    if "\0" not in location and not relative.anchor:
        file = model.parent.joinpath(*relative.parts).resolve()
        # A download cache links the model and its data into one other folder.
        if file.is_relative_to(model.parent.resolve()) or file.parent == model.resolve().parent:
            # Messages show this path, so it is absolute only if the model's is.
            named = Path(os.path.normpath(model.parent.joinpath(*relative.parts)))
            return named if named.resolve() == file else file
    raise MobilediagError(f"the external data path {location!r} leaves the model's folder", model_path)


class TensorStore:
    """Reads the tensors of one model on demand."""

    def __init__(self, model_path: str) -> None:
        self.path = model_path
        self._files: dict[str, Path | None] = {}

    def file_of(self, tensor: "pb.TensorProto") -> Path | None:
        """`external_file`, looked up once for each name."""
        if tensor.data_location != pb.TensorProto.EXTERNAL:
            return None
        key = str([entry.value for entry in tensor.external_data if entry.key == "location"])
        if key not in self._files:
            self._files[key] = external_file(tensor, self.path)
        return self._files[key]

    def array(self, tensor: "pb.TensorProto") -> NDArray[Any] | None:
        """None when the data file is missing or the data doesn't fill the shape."""
        if not (pieces := list(self.chunks(tensor))):
            return None
        flat, shape = pieces[0] if len(pieces) == 1 else np.concatenate(pieces), tensor.dims[:]
        return flat.reshape(shape) if flat.size == prod(shape) else None

    def chunks(self, tensor: "pb.TensorProto") -> Iterator[NDArray[Any]]:
        if (dtype := _READABLE.get(tensor.data_type)) is None:
            return
        try:
            if not tensor.external_data:
                yield _inline(tensor, dtype)
                return
            entries = {entry.key: entry.value for entry in tensor.external_data}
            file, field, offset = self.file_of(tensor), 9, int(entries.get("offset", 0))
            length = prod(tensor.dims) * dtype.itemsize
            if file is None:
                file = Path(self.path)
                field, offset, length = map(int, entries[IN_MODEL_FILE].split())
            if not file.is_file():
                return
            with file.open("rb") as stream:
                stream.seek(offset)
                if field in _PLAIN_FIELDS:
                    while length > 0 and (piece := stream.read(min(length, _CHUNK_BYTES))):
                        length -= len(piece)
                        yield np.frombuffer(piece, dtype)
                elif length <= MAX_FOLDED_BYTES:
                    yield _inline(pb.TensorProto.FromString(length_delimited(field, stream.read(length))), dtype)
        except (OSError, ValueError, KeyError, OverflowError, DecodeError):
            return  # damaged data is as unknown as missing data


def _inline(tensor: "pb.TensorProto", dtype: np.dtype[Any]) -> NDArray[Any]:
    if tensor.HasField("raw_data"):
        return np.frombuffer(tensor.raw_data, dtype)
    if dtype == np.float16:
        return np.array(tensor.int32_data[:], np.uint16).view(dtype)
    values = tensor.int64_data or tensor.float_data or tensor.int32_data or tensor.double_data or tensor.uint64_data
    return np.array(values[:], dtype)
