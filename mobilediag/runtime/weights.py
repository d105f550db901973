"""Write a model that the runtimes can load, with seeded weights in place of a missing data file."""

import os
import zlib
from collections.abc import Callable, Iterator, Sequence
from copy import deepcopy
from math import prod, sqrt
from pathlib import Path

import numpy as np
from google.protobuf.message import EncodeError

from mobilediag.base.files import PathArg, replacing
from mobilediag.errors import MobilediagError
from mobilediag.formats.onnx.core import DTYPES, pb
from mobilediag.formats.onnx.tensors import NUMPY_DTYPES, TensorStore
from mobilediag.formats.onnx.wire import IN_MODEL_FILE, length_delimited, load_without_weights

_INLINE_BYTES = 1 << 30  # protobuf's limit is 2 GB for a whole model
_SMALL_BYTES = 1024  # shape inference reads these, and can't from a data file
_MAX_COPIED_BYTES = 1 << 35
_PIECE = 1 << 22
_LFS_POINTER = b"version https://git-lfs"


def stored_tensors(model: "pb.ModelProto") -> Iterator["pb.TensorProto"]:
    graphs = [model.graph]
    nodes = [node for function in model.functions for node in function.node]
    while graphs or nodes:
        for graph in graphs:
            yield from graph.initializer
            yield from (part for sparse in graph.sparse_initializer for part in (sparse.values, sparse.indices))
            nodes += graph.node
        attributes = [attribute for node in nodes for attribute in node.attribute]
        yield from (attribute.t for attribute in attributes if attribute.HasField("t"))
        graphs, nodes = [attribute.g for attribute in attributes if attribute.HasField("g")], []


def data_files(model: "pb.ModelProto", path: str) -> list[Path]:
    store = TensorStore(path)
    return [file for file in dict.fromkeys(store.file_of(tensor) for tensor in stored_tensors(model)) if file]


def missing_data_files(model: "pb.ModelProto", path: str) -> list[Path]:
    return [file for file in data_files(model, path) if not file.is_file()]


def check_data_files(model: "pb.ModelProto", path: str) -> None:
    """Refuse a data file that is there but doesn't hold the weights."""
    store, ends = TensorStore(path), dict[Path, int]()
    for tensor in stored_tensors(model):
        if file := store.file_of(tensor):
            ends[file] = max(ends.get(file, 0), (_entry(tensor, "offset") or 0) + _length(tensor))
    for file in filter(Path.is_file, ends):
        try:
            with file.open("rb") as stream:
                start, size = stream.read(len(_LFS_POINTER)), stream.seek(0, os.SEEK_END)
        except OSError as error:
            raise MobilediagError(f"cannot read its data file {file.name}: {error.strerror}", path) from error
        if start == _LFS_POINTER:
            raise MobilediagError(f"its data file {file.name} is a Git LFS pointer; run `git lfs pull`", path)
        if size < ends[file]:
            cause = f"its data file {file.name} ends before its weights do: {size:,} bytes of {ends[file]:,}"
            raise MobilediagError(cause, path)


def with_weights(path: PathArg, copy: PathArg, seed: int = 0) -> str:
    """`path` if all its weights are there. Otherwise `copy`, written with seeded ones for those that are missing."""
    path = os.fspath(path)
    model = load_without_weights(path)
    if not missing_data_files(model, path):
        return path
    save_with_weights(model, path, copy, seed)
    return os.fspath(copy)


def save_with_weights(model: "pb.ModelProto", source: str, path: PathArg, seed: int = 0) -> None:
    """Save a model whose large tensors point into `source` or its data files, so that it stands alone.

    Weights past a gigabyte go to `<path>.data`.
    """
    save_joined([(model, source)], lambda only: only, path, seed)


def save_joined(
    parts: Sequence[tuple["pb.ModelProto", str]], join: Callable[..., "pb.ModelProto"], path: PathArg, seed: int = 0
) -> None:
    """`save_with_weights` for what `join` makes of several models, each with its source file. It gets copies."""
    copies = [deepcopy(model) for model, _ in parts]
    outside = []
    inline_bytes = 0
    for model, (_, source) in zip(copies, parts, strict=True):
        store = TensorStore(source)
        for tensor in stored_tensors(model):
            if store.file_of(tensor):
                outside.append((tensor, store))
            elif tensor.external_data:
                inline_bytes += _take_from_model_file(tensor, source)
    total = sum(_length(tensor) for tensor, _ in outside)
    if total > _MAX_COPIED_BYTES:
        raise MobilediagError(f"its weights are too large to copy: {total:,} bytes", parts[0][1])
    large = []
    for tensor, store in outside:
        if inline_bytes + total > _INLINE_BYTES and _length(tensor) > _SMALL_BYTES:
            large.append((tensor, store))
        else:
            tensor.raw_data = b"".join(_pieces(tensor, store, seed))
            tensor.ClearField("external_data")
            tensor.ClearField("data_location")
    if large:
        with replacing(f"{path}.data") as scratch, scratch.open("wb") as data:
            for tensor, store in large:
                offset = data.tell()
                data.writelines(_pieces(tensor, store, seed))
                place = {"location": f"{Path(path).name}.data", "offset": offset, "length": data.tell() - offset}
                tensor.ClearField("external_data")
                for key, value in place.items():
                    tensor.external_data.add(key=key, value=str(value))
    try:
        serialised = join(*copies).SerializeToString()
    except EncodeError:
        raise MobilediagError("the result would pass 2 GB; save the weights as external data", parts[0][1]) from None
    with replacing(path) as scratch:
        scratch.write_bytes(serialised)


def _take_from_model_file(tensor: "pb.TensorProto", source: str) -> int:
    pointers = [entry.value for entry in tensor.external_data if entry.key == IN_MODEL_FILE]
    tensor.ClearField("external_data")
    total = 0
    with open(source, "rb") as file:
        for pointer in pointers:
            field, offset, length = map(int, pointer.split())
            file.seek(offset)
            total += tensor.MergeFromString(length_delimited(field, file.read(length)))
    return total


def _entry(tensor: "pb.TensorProto", key: str) -> int | None:
    return next((int(e.value) for e in tensor.external_data if e.key == key and e.value.isdecimal()), None)


def _length(tensor: "pb.TensorProto") -> int:
    dtype = DTYPES.get(tensor.data_type)
    return prod(tensor.dims) * np.dtype(dtype).itemsize if dtype in NUMPY_DTYPES else _entry(tensor, "length") or 0


def _pieces(tensor: "pb.TensorProto", store: TensorStore, seed: int) -> Iterator[bytes]:
    file, left = store.file_of(tensor), _length(tensor)
    if file is None or not file.is_file():
        yield from _seeded(tensor, seed)
        return
    with file.open("rb") as stream:
        stream.seek(_entry(tensor, "offset") or 0)
        while left and (piece := stream.read(min(left, _PIECE))):
            left -= len(piece)
            yield piece
    if left:
        raise MobilediagError(f"the data file ends before the tensor {tensor.name!r} does", file)


def _seeded(tensor: "pb.TensorProto", seed: int) -> Iterator[bytes]:
    # Seeded by the tensor's place in its file, so that it is the same in any part or rewrite of the model.
    identity = b"".join(entry.SerializeToString() for entry in tensor.external_data)
    random = np.random.default_rng([seed, zlib.crc32(identity)])
    name, dims = DTYPES.get(tensor.data_type), tuple(tensor.dims)
    dtype = np.dtype(name if name in NUMPY_DTYPES else "uint8")
    count = _length(tensor) // dtype.itemsize
    for start in range(0, count, _PIECE):
        size = min(_PIECE, count - start)
        if dtype.kind == "f" and len(dims) > 1:
            # Keeps a layer's output about as large as its input.
            values = random.standard_normal(size, np.float32) / sqrt(max(dims) if len(dims) == 2 else prod(dims[1:]))
        elif dtype.kind == "f":
            values = random.random(size, np.float32) / 2 + 0.5  # positive, since it may be a variance
        else:
            # Bytes are quantised weights; wider integers may be indices into a small table.
            values = random.integers(0, 64 if dtype.name.endswith("int8") else 2, size).astype(np.float32)
        yield values.astype(dtype).tobytes()
