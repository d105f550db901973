"""FlatBuffers tables as dicts. The format has no identifier and its runtime checks nothing, so each step is checked."""

import struct
from collections.abc import Iterator
from functools import cache
from mmap import mmap
from typing import Any, NamedTuple

from flatbuffers import packer
from flatbuffers.table import Table

from mobilediag.base.limits import MAX_NESTING
from mobilediag.formats.mnn.schema import ENUMS, PARAMETER_TABLES, TABLES, WIDE_ENUMS

Record = dict[str, Any]

SCALARS: dict[str, struct.Struct] = {
    "bool": packer.boolean, "byte": packer.int8, "ubyte": packer.uint8, "int": packer.int32, "long": packer.int64,
    "float": packer.float32, **{name: packer.int32 if name in WIDE_ENUMS else packer.int8 for name in ENUMS},
}  # fmt: skip
_OFFSET_BYTES = 4
_LONGEST_LIST = 1 << 22
_LONGEST_STRING = 1 << 20


class CorruptError(Exception):
    """The bytes are not a well-formed model."""


class Span(NamedTuple):
    """Where the members of a vector lie in the file."""

    start: int
    length: int
    kind: str


class _Field(NamedTuple):
    slot: int
    name: str
    kind: str
    vector: str  # "[" to read it, "<" to locate it, empty for a single value


@cache
def table_schema(table: str) -> tuple[list[_Field], Record]:
    """A table's fields, and the defaults of its scalars."""
    fields: list[_Field] = []
    defaults: Record = {}
    for slot, entry in enumerate(TABLES.get(table, "").split()):
        name, _, rest = entry.partition(":")
        kind, _, default = (rest or "int").partition("=")
        if name == "_":
            continue
        fields.append(_Field(slot, name, kind.strip("[]<>"), kind[0] if kind[0] in "[<" else ""))
        if kind in ENUMS:
            defaults[name] = ENUMS[kind][int(default or 0)]
        elif kind in SCALARS:
            defaults[name] = {"float": float, "bool": bool}.get(kind, int)(float(default or 0))
    return fields, defaults


class Decoder:
    def __init__(self, data: mmap | bytes) -> None:
        self._data, self._size = data, len(data)
        self._layouts: dict[tuple[str, int], tuple[int, list[tuple[_Field, int]]]] = {}
        # A real file stores each thing once. One whose offsets share their targets could unfold without bound.
        self._bytes_left = self._size

    def root(self, table: str) -> Record:
        if self._size % _OFFSET_BYTES:
            raise CorruptError("its length is not a multiple of four bytes")
        return self._table(table, self._follow(0), 0)

    def tables(self, span: Span | None) -> Iterator[Record]:
        """The members of a vector that was only located, one at a time."""
        if span:
            for position in range(span.start, span.start + span.length * _OFFSET_BYTES, _OFFSET_BYTES):
                yield self._table(span.kind, self._follow(position), 0)

    def _check(self, start: int, length: int) -> None:
        if start < 0 or start + length > self._size:
            raise CorruptError("an offset points outside the file")

    def _spend(self, length: int) -> None:
        self._bytes_left -= length
        if self._bytes_left < 0:
            raise CorruptError("its parts overlap")

    def _follow(self, position: int) -> int:
        target: int = position + packer.uoffset.unpack_from(self._data, position)[0]
        self._check(target, _OFFSET_BYTES)
        if target == position or target % _OFFSET_BYTES:
            raise CorruptError("an offset is zero or misaligned")
        return target

    def _layout(self, table: str, position: int) -> tuple[int, list[tuple[_Field, int]]]:
        """A table's length, and its stored fields with their offsets. Tables of the same form share this."""
        vtable = position - packer.soffset.unpack_from(self._data, position)[0]
        if (table, vtable) not in self._layouts:
            self._check(vtable, 4)
            vtable_length, length = struct.unpack_from("<HH", self._data, vtable)
            self._check(vtable, vtable_length)
            if vtable % 2 or vtable_length % 2 or min(vtable_length, length) < 4:
                raise CorruptError("a table has no valid header")
            view = Table(self._data, position)
            stored = [
                (field, offset) for field in table_schema(table)[0] if (offset := view.Offset(4 + 2 * field.slot))
            ]
            for field, offset in stored:
                if not 4 <= offset <= length - (_OFFSET_BYTES if field.vector else _width(field.kind)):
                    raise CorruptError("a field lies outside its table")
            self._layouts[table, vtable] = length, stored
        return self._layouts[table, vtable]

    def _table(self, table: str, position: int, depth: int) -> Record:
        if depth > MAX_NESTING:
            raise CorruptError("its tables nest too deeply")
        length, stored = self._layout(table, position)
        self._check(position, length)
        self._spend(_OFFSET_BYTES)
        record = table_schema(table)[1].copy()
        for (_, name, kind, vector), offset in stored:
            if vector:
                span = self._span(kind, self._follow(position + offset))
                record[name] = span if vector == "<" else self._members(span, depth)
            elif kind in SCALARS:
                (number,) = SCALARS[kind].unpack_from(self._data, position + offset)
                # A number that has no name stays a number, as in the converter's JSON dump.
                record[name] = ENUMS[kind].get(number, number) if kind in ENUMS else number
            else:
                kind = PARAMETER_TABLES.get(record["main_type"], "") if kind == "union" else kind
                record[name] = self._referenced(kind, position + offset, depth)
        return record

    def _span(self, kind: str, position: int) -> Span:
        span = Span(position + _OFFSET_BYTES, packer.uoffset.unpack_from(self._data, position)[0], kind)
        self._check(span.start, span.length * _width(kind))
        return span

    def _members(self, span: Span, depth: int) -> list[Any]:
        start, length, kind = span
        if length > _LONGEST_LIST:
            raise CorruptError("a list is impossibly long")
        self._spend(length * _width(kind))
        if kind in SCALARS:
            return list(struct.unpack_from(f"<{length}{SCALARS[kind].format[-1]}", self._data, start))
        return [self._referenced(kind, start + index * _OFFSET_BYTES, depth) for index in range(length)]

    def _referenced(self, kind: str, position: int, depth: int) -> Record | str:
        if kind != "string":
            return self._table(kind, self._follow(position), depth + 1)
        start, length, _ = self._span("byte", self._follow(position))
        self._spend(length)
        if length > _LONGEST_STRING or self._data[start + length : start + length + 1] != b"\0":
            raise CorruptError("a name has no end")
        return self._data[start : start + length].decode(errors="replace")


def _width(kind: str) -> int:
    return SCALARS[kind].size if kind in SCALARS else _OFFSET_BYTES


def without_weights(value: Any) -> Any:
    """A record with nothing left in it that points into the file."""
    if isinstance(value, dict):
        return {key: without_weights(item) for key, item in value.items() if not isinstance(item, Span)}
    if isinstance(value, list) and value and isinstance(value[0], dict):
        return [without_weights(item) for item in value]
    return value


def has_unnamed_value(main_type: int, parameters: Record) -> bool:
    """Whether an op's parameters use an enum value from a later release. A scatter writes -1 for no reduction."""
    fields = table_schema(PARAMETER_TABLES.get(main_type, ""))[0]
    return any(isinstance(parameters.get(f.name), int) and parameters[f.name] >= 0 for f in fields if f.kind in ENUMS)
