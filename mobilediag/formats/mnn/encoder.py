"""Dicts as FlatBuffers tables: the inverse of `wire.Decoder`, for the few small files that we write ourselves."""

from typing import Any

import numpy as np
from flatbuffers import Builder, number_types

from mobilediag.formats.mnn.schema import ENUMS, OP_TYPES, PARAMETER_TABLES
from mobilediag.formats.mnn.wire import SCALARS, Record, table_schema

_NUMBER_TYPES = {
    "?": number_types.BoolFlags, "b": number_types.Int8Flags, "B": number_types.Uint8Flags,
    "i": number_types.Int32Flags, "q": number_types.Int64Flags, "f": number_types.Float32Flags,
}  # fmt: skip


def op_record(name: str, kind: str, inputs: list[int], output: int, table: str, parameters: Record) -> Record:
    return {
        "name": name, "type": _number(OP_TYPES, kind), "inputIndexes": inputs, "outputIndexes": [output],
        "main_type": _number(PARAMETER_TABLES, table), "main": parameters, "defaultDimentionFormat": "NCHW",
    }  # fmt: skip


def encode_net(ops: list[Record]) -> bytearray:
    """A .mnn file in which each op writes one tensor, named after it."""
    builder = Builder()
    net = {"oplists": ops, "tensorName": [op["name"] for op in ops], "sourceType": "ONNX"}
    builder.Finish(_table(builder, "Net", net))
    data: bytearray = builder.Output()
    return data


def _number(names: dict[int, str], name: str) -> int:
    return next(number for number, known in names.items() if known == name)


def _table(builder: Builder, table: str, record: Record) -> int:
    fields = [field for field in table_schema(table)[0] if field.name in record]
    offsets = {}  # what a table refers to has to be written before it
    for _, name, kind, vector in fields:
        if vector:
            offsets[name] = _vector(builder, kind, record[name])
        elif kind not in SCALARS:
            referenced = PARAMETER_TABLES[record["main_type"]] if kind == "union" else kind
            offsets[name] = _referenced(builder, referenced, record[name])
    builder.StartObject(fields[-1].slot + 1)
    for slot, name, kind, _ in fields:
        if name in offsets:
            builder.PrependUOffsetTRelativeSlot(slot, offsets[name], 0)
        else:
            value = _number(ENUMS[kind], record[name]) if kind in ENUMS else record[name]
            builder.PrependSlot(_NUMBER_TYPES[SCALARS[kind].format[-1]], slot, value, None)
    return int(builder.EndObject())


def _referenced(builder: Builder, kind: str, value: Any) -> int:
    return int(builder.CreateString(value)) if kind == "string" else _table(builder, kind, value)


def _vector(builder: Builder, kind: str, members: Any) -> int:
    if kind in SCALARS:
        return int(builder.CreateNumpyVector(np.asarray(members, SCALARS[kind].format).ravel()))
    offsets = [_referenced(builder, kind, member) for member in members]
    builder.StartVector(4, len(offsets), 4)
    for offset in reversed(offsets):
        builder.PrependUOffsetTRelative(offset)
    return int(builder.EndVector())
