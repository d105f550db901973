"""Write a weightless model in full, streaming its weights from the files that they are in."""

import shutil
from pathlib import Path
from typing import BinaryIO, NamedTuple

from google.protobuf.message import Message

from mobilediag.base.files import data_path
from mobilediag.errors import MobilediagError
from mobilediag.formats.onnx.core import pb
from mobilediag.formats.onnx.tensors import TensorStore
from mobilediag.formats.onnx.wire import IN_MODEL_FILE, field_head
from mobilediag.runtime.weights import data_files, stored_tensors

_MARK = IN_MODEL_FILE.encode()
_PIECE = 1 << 22
_ALIGNMENT = 1 << 16  # runtimes map external data into memory


class _Span(NamedTuple):
    """Bytes of the source model's file."""

    offset: int
    length: int


Pieces = list[bytes | _Span]


def write_model(proto: "pb.ModelProto", source: str, path: Path) -> None:
    """Inline weights stay inline. External ones go to `<path>.data`."""
    whole = pb.ModelProto()
    whole.CopyFrom(proto)
    _gather_data(whole, source, data_path(path))
    with open(source, "rb") as original, path.open("wb") as file:
        for piece in _pieces(whole):
            if isinstance(piece, bytes):
                file.write(piece)
            else:
                _copy(original, piece, file)


def _gather_data(proto: "pb.ModelProto", source: str, path: Path) -> None:
    spans = {}
    for file in data_files(proto, source):
        with file.open("rb") as data, path.open("ab") as joined:
            joined.write(bytes(-joined.tell() % _ALIGNMENT))
            spans[file] = _Span(joined.tell(), file.stat().st_size)
            shutil.copyfileobj(data, joined, _PIECE)
    store = TensorStore(source)
    for tensor in stored_tensors(proto) if spans else ():
        if origin := store.file_of(tensor):
            entries = {entry.key: entry.value for entry in tensor.external_data}
            if not entries.get("offset", "0").isdecimal():
                raise MobilediagError(f"the tensor {tensor.name!r} has no valid offset in its data file", source)
            offset = int(entries.get("offset", 0))
            length = entries.get("length", spans[origin].length - offset)
            tensor.ClearField("external_data")
            for key, value in (("location", path.name), ("offset", spans[origin].offset + offset), ("length", length)):
                tensor.external_data.add(key=key, value=str(value))


def _copy(source: BinaryIO, span: _Span, target: BinaryIO) -> None:
    source.seek(span.offset)
    for start in range(0, span.length, _PIECE):
        target.write(source.read(min(_PIECE, span.length - start)))


def _pieces(message: Message) -> Pieces:
    """A message in wire format, with the source's bytes in place of each pointer to them."""
    serialised = message.SerializeToString()
    if _MARK not in serialised:
        return [serialised]
    plain, pieces = type(message)(), Pieces()
    plain.CopyFrom(message)
    for field, value in message.ListFields():
        if field.message_type is None:
            continue
        plain.ClearField(field.name)
        for child in [value] if isinstance(value, Message) else value:
            if isinstance(child, pb.StringStringEntryProto) and child.key == IN_MODEL_FILE:
                number, offset, length = map(int, child.value.split())
                pieces += _field(number, [_Span(offset, length)])
            else:
                pieces += _field(field.number, _pieces(child))
    return [plain.SerializeToString(), *pieces]


def _field(number: int, payload: Pieces) -> Pieces:
    length = sum(len(piece) if isinstance(piece, bytes) else piece.length for piece in payload)
    return [field_head(number, length), *payload]
