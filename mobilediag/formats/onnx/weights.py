"""Where a model's weights are stored, and seeded ones in place of a missing data file."""

import os
import zlib
from collections.abc import Iterator
from math import prod, sqrt
from pathlib import Path

import numpy as np

from mobilediag.errors import MobilediagError
from mobilediag.formats.onnx.core import DTYPES, pb
from mobilediag.formats.onnx.tensors import NUMPY_DTYPES, TensorStore

CHUNK_BYTES = 1 << 22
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
            ends[file] = max(ends.get(file, 0), (_entry(tensor, "offset") or 0) + byte_length(tensor))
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


def _entry(tensor: "pb.TensorProto", key: str) -> int | None:
    return next((int(e.value) for e in tensor.external_data if e.key == key and e.value.isdecimal()), None)


def byte_length(tensor: "pb.TensorProto") -> int:
    dtype = DTYPES.get(tensor.data_type)
    return prod(tensor.dims) * np.dtype(dtype).itemsize if dtype in NUMPY_DTYPES else _entry(tensor, "length") or 0


def tensor_bytes(tensor: "pb.TensorProto", store: TensorStore, seed: int) -> Iterator[bytes]:
    file, left = store.file_of(tensor), byte_length(tensor)
    if file is None or not file.is_file():
        yield from _seeded(tensor, seed)
        return
    with file.open("rb") as stream:
        stream.seek(_entry(tensor, "offset") or 0)
        while left and (chunk := stream.read(min(left, CHUNK_BYTES))):
            left -= len(chunk)
            yield chunk
    if left:
        raise MobilediagError(f"the data file ends before the tensor {tensor.name!r} does", file)


def _seeded(tensor: "pb.TensorProto", seed: int) -> Iterator[bytes]:
    # Seeded by the tensor's place in its file, so that it is the same in any part or rewrite of the model.
    identity = b"".join(entry.SerializeToString() for entry in tensor.external_data)
    random = np.random.default_rng([seed, zlib.crc32(identity)])
    name, dims = DTYPES.get(tensor.data_type), tuple(tensor.dims)
    dtype = np.dtype(name if name in NUMPY_DTYPES else "uint8")
    count = byte_length(tensor) // dtype.itemsize
    for start in range(0, count, CHUNK_BYTES):
        size = min(CHUNK_BYTES, count - start)
        if dtype.kind == "f" and len(dims) > 1:
            # Keeps a layer's output about as large as its input.
            values = random.standard_normal(size, np.float32) / sqrt(max(dims) if len(dims) == 2 else prod(dims[1:]))
        elif dtype.kind == "f":
            values = random.random(size, np.float32) / 2 + 0.5  # positive, since it may be a variance
        else:
            # Bytes are quantised weights; wider integers may be indices into a small table.
            values = random.integers(0, 64 if dtype.name.endswith("int8") else 2, size).astype(np.float32)
        yield values.astype(dtype).tobytes()
