"""Write a weightless model in full, streaming its weights from the files that they are in."""

import os
import re
import shutil
from collections.abc import Callable, Iterator, Sequence
from copy import deepcopy
from pathlib import Path
from typing import NamedTuple

from google.protobuf.message import EncodeError, Message

from mobilediag.base.files import PathArg, data_path, replacing
from mobilediag.errors import MobilediagError
from mobilediag.formats.onnx.core import pb
from mobilediag.formats.onnx.tensors import TensorStore
from mobilediag.formats.onnx.weights import (
    CHUNK_BYTES,
    byte_length,
    data_files,
    missing_data_files,
    stored_tensors,
    tensor_bytes,
)
from mobilediag.formats.onnx.wire import IN_MODEL_FILE, field_head, load_without_weights

_MARK = IN_MODEL_FILE.encode()
_PLAIN_NAME = re.compile(r"[\w-]+([. ][\w-]+)*", re.ASCII)  # that no runtime takes for a way out of the folder
_ALIGNMENT = 1 << 16  # runtimes map external data into memory
_INLINE_BYTES = 1 << 30  # protobuf's limit is 2 GB for a whole model
_SMALL_BYTES = 1024  # shape inference reads these, and can't from a data file
_MAX_COPIED_BYTES = 1 << 35


class _Span(NamedTuple):
    """Bytes of the source model's file."""

    offset: int
    length: int


_Chunks = list[bytes | _Span]
Part = tuple["pb.ModelProto", str]  # a model, and the file that its large tensors point into


def write_model(proto: "pb.ModelProto", source: str, path: Path) -> None:
    """Inline weights stay inline. External ones go to `<path>.data`. The caller stages and publishes both."""
    whole = deepcopy(proto)
    _gather_data(whole, source, data_path(path))
    with path.open("wb") as file:
        file.writelines(_stream(whole, source))


def with_weights(path: PathArg, copy: PathArg, seed: int = 0) -> str:
    """`path` if all its weights are there. Otherwise `copy`, written with seeded ones for those that are missing."""
    path = os.fspath(path)
    model = load_without_weights(path)
    if not missing_data_files(model, path):
        return path
    save_with_weights(model, path, copy, seed)
    return os.fspath(copy)


def save_with_weights(model: "pb.ModelProto", source: str, path: PathArg, seed: int = 0) -> None:
    """Save a model so that it stands alone, with seeded weights for missing ones. Past a gigabyte they go to a file."""
    (whole,) = _with_own_data([(model, source)], path, seed)
    _replace_file(whole, source, path)


def save_joined(parts: Sequence[Part], join: Callable[..., "pb.ModelProto"], path: PathArg, seed: int = 0) -> None:
    """`save_with_weights` for what `join` makes of several models. It gets copies that hold their inline weights."""
    models = _with_own_data(parts, path, seed)
    loaded = [
        pb.ModelProto.FromString(b"".join(_stream(model, source)))
        for model, (_, source) in zip(models, parts, strict=True)
    ]
    _replace_file(join(*loaded), parts[0][1], path)


def bytes_for_runtime(model: "pb.ModelProto", source: str) -> tuple[bytes, str]:
    """The model, which this changes, and the folder of its external data.

    The file `source` itself serves as that for its large weights, so that a runtime maps them, and nothing is copied.
    """
    folder, name = os.path.split(os.path.realpath(source))  # runtimes refuse a data file that is a link
    if data_files(model, source) or not _PLAIN_NAME.fullmatch(name):
        return b"".join(_stream(model, source)), os.path.dirname(source)
    for tensor in model.graph.initializer:
        if tensor.data_type == pb.TensorProto.FLOAT and [each.key for each in tensor.external_data] == [IN_MODEL_FILE]:
            field, offset, length = map(int, tensor.external_data[0].value.split())
            if field == pb.TensorProto.RAW_DATA_FIELD_NUMBER:
                _point_at(tensor, name, offset, length)
                tensor.data_location = pb.TensorProto.EXTERNAL
    return b"".join(_stream(model, source)), folder


def _with_own_data(parts: Sequence[Part], path: PathArg, seed: int) -> list["pb.ModelProto"]:
    """Copies that no longer need their data files: those tensors are inline, or in `<path>.data`."""
    copies = [deepcopy(model) for model, _ in parts]
    outside = []
    inline_bytes = 0
    for model, (_, source) in zip(copies, parts, strict=True):
        store = TensorStore(source)
        for tensor in stored_tensors(model):
            if store.file_of(tensor):
                outside.append((tensor, store))
            inline_bytes += sum(int(e.value.split()[-1]) for e in tensor.external_data if e.key == IN_MODEL_FILE)
    total = sum(byte_length(tensor) for tensor, _ in outside)
    if total > _MAX_COPIED_BYTES:
        raise MobilediagError(f"its weights are too large to copy: {total:,} bytes", parts[0][1])
    large = []
    for tensor, store in outside:
        if inline_bytes + total > _INLINE_BYTES and byte_length(tensor) > _SMALL_BYTES:
            large.append((tensor, store))
        else:
            tensor.raw_data = b"".join(tensor_bytes(tensor, store, seed))
            tensor.ClearField("external_data")
            tensor.ClearField("data_location")
    if large:
        with replacing(f"{path}.data") as scratch, scratch.open("wb") as data:
            for tensor, store in large:
                offset = data.tell()
                data.writelines(tensor_bytes(tensor, store, seed))
                _point_at(tensor, f"{Path(path).name}.data", offset, data.tell() - offset)
    return copies


def _gather_data(proto: "pb.ModelProto", source: str, path: Path) -> None:
    spans = {}
    for file in data_files(proto, source):
        with file.open("rb") as data, path.open("ab") as joined:
            joined.write(bytes(-joined.tell() % _ALIGNMENT))
            spans[file] = _Span(joined.tell(), file.stat().st_size)
            shutil.copyfileobj(data, joined, CHUNK_BYTES)
    store = TensorStore(source)
    for tensor in stored_tensors(proto) if spans else ():
        if origin := store.file_of(tensor):
            entries = {entry.key: entry.value for entry in tensor.external_data}
            if not entries.get("offset", "0").isdecimal():
                raise MobilediagError(f"the tensor {tensor.name!r} has no valid offset in its data file", source)
            offset = int(entries.get("offset", 0))
            length = entries.get("length", spans[origin].length - offset)
            _point_at(tensor, path.name, spans[origin].offset + offset, length)


def _point_at(tensor: "pb.TensorProto", location: str, offset: int, length: int | str) -> None:
    tensor.ClearField("external_data")
    for key, value in (("location", location), ("offset", offset), ("length", length)):
        tensor.external_data.add(key=key, value=str(value))


def _replace_file(model: "pb.ModelProto", source: str, path: PathArg) -> None:
    with replacing(path) as scratch, scratch.open("wb") as file:
        file.writelines(_stream(model, source))


def _stream(model: "pb.ModelProto", source: str) -> Iterator[bytes]:
    too_large = MobilediagError("the result would pass 2 GB; save the weights as external data", source)
    try:
        chunks = _encoded(model)
    except EncodeError:
        raise too_large from None
    if _size(chunks) >= 1 << 31:
        raise too_large
    with open(source, "rb") as original:
        for chunk in chunks:
            if isinstance(chunk, bytes):
                yield chunk
                continue
            original.seek(chunk.offset)
            for start in range(0, chunk.length, CHUNK_BYTES):
                yield original.read(min(CHUNK_BYTES, chunk.length - start))


def _encoded(message: Message) -> _Chunks:
    """A message in wire format, with the source's bytes in place of each pointer to them."""
    serialised = message.SerializeToString()
    if _MARK not in serialised:
        return [serialised]
    plain, chunks = type(message)(), _Chunks()
    plain.CopyFrom(message)
    for field, value in message.ListFields():
        if field.message_type is None:
            continue
        plain.ClearField(field.name)
        for child in [value] if isinstance(value, Message) else value:
            if isinstance(child, pb.StringStringEntryProto) and child.key == IN_MODEL_FILE:
                number, offset, length = map(int, child.value.split())
                chunks += _field(number, [_Span(offset, length)])
            else:
                chunks += _field(field.number, _encoded(child))
    return [plain.SerializeToString(), *chunks]


def _field(number: int, payload: _Chunks) -> _Chunks:
    return [field_head(number, _size(payload)), *payload]


def _size(chunks: _Chunks) -> int:
    return sum(len(chunk) if isinstance(chunk, bytes) else chunk.length for chunk in chunks)
