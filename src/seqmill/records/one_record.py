"""Decodes a single record, with protobuf.

`decoding` works on arrays of records, and its fixed cost is that of some hundred of them.
"""

import struct
from collections.abc import Mapping
from typing import Any

import numpy as np
from google.protobuf import descriptor_pb2, descriptor_pool, message_factory

from seqmill.records.encoding import FOOTER_BYTES, HEADER_BYTES
from seqmill.records.field import Field

_LENGTH_AT = struct.Struct("<Q").unpack_from
_LISTS = {"string": "bytes_list", "bytes": "bytes_list", "float32": "float_list"}


def _example_type() -> Any:
    """tf.train.Example without TensorFlow. Its map is declared as the list that it is stored as."""
    kinds = descriptor_pb2.FieldDescriptorProto
    one, many = kinds.LABEL_OPTIONAL, kinds.LABEL_REPEATED
    messages: dict[str, list[tuple[str, Any, Any]]] = {
        "Example": [("features", one, "Features")],
        "Features": [("feature", many, "Entry")],
        "Entry": [("key", one, kinds.TYPE_STRING), ("value", one, "Feature")],
        "Feature": [(f"{kind}_list", one, kind.title()) for kind in ("bytes", "float", "int64")],
        "Bytes": [("value", many, kinds.TYPE_BYTES)],
        "Float": [("value", many, kinds.TYPE_FLOAT)],
        "Int64": [("value", many, kinds.TYPE_INT64)],
    }
    file = descriptor_pb2.FileDescriptorProto(name="example.proto", syntax="proto3")
    for message_name, fields in messages.items():
        message = file.message_type.add(name=message_name)
        for number, (name, label, kind) in enumerate(fields, 1):
            type_ = {"type_name" if isinstance(kind, str) else "type": kind}
            message.field.add(name=name, number=number, label=label, **type_)
    pool = descriptor_pool.DescriptorPool()
    pool.Add(file)
    return message_factory.GetMessageClass(pool.FindMessageTypeByName("Example"))


_Example = _example_type()


def nth_record(data: bytes, number: int) -> bytes:
    """One of the framed records in `data`, with its frame."""
    at, frame = 0, HEADER_BYTES + FOOTER_BYTES
    for _ in range(number):
        at += _LENGTH_AT(data, at)[0] + frame
    return data[at : at + _LENGTH_AT(data, at)[0] + frame]


def decode_lists(record: bytes, fields: Mapping[str, Field]) -> dict[str, Any]:
    """Each field's stored values as a sequence, or None where an optional feature is absent."""
    lists = {}
    for entry in _Example.FromString(record[HEADER_BYTES:-FOOTER_BYTES]).features.feature:
        name, feature = entry.key, entry.value
        kind = _LISTS.get(fields[name].dtype, "int64_list")
        lists[name] = getattr(feature, kind).value if feature.HasField(kind) else None
    return lists


def as_field(values: list[Any], field: Field) -> Any:
    """Stored values in the type that `decode_records` gives for one row."""
    dtype: Any = field.dtype
    if dtype in ("string", "bytes"):
        values, dtype = list(map(bytes.decode, values)) if dtype == "string" else values, object
    if dtype is object and not field.is_list:
        return values[0]
    array = np.array(values, dtype)
    return array if field.is_list else array[0]
