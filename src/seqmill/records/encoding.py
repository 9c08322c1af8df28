"""Turns columns into framed tf.Example records, a batch at a time.

All that surrounds a value in the wire format follows from the value's size. So each distinct size
gets its header once, in Python, and Arrow joins headers and values for all rows.
"""

import functools
import struct
from collections.abc import Callable, Mapping
from typing import TypeVar

import google_crc32c
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from seqmill.ragged import Ragged
from seqmill.records.field import Field
from seqmill.records.headers import Headers
from seqmill.records.varint import encode_varints, varint

HEADER_BYTES, FOOTER_BYTES = 12, 4

_BYTES_LIST, _FLOAT_LIST, _INT64_LIST = 1, 2, 3  # field numbers in tf.train.Feature
_ABSENT = -1

Checksums = TypeVar("Checksums", int, np.ndarray)


def encode_records(columns: Mapping[str, pa.Array], fields: Mapping[str, Field]) -> Ragged:
    """The bytes of one record per row, as protobuf's deterministic serializer would write them.

    A null stands for an absent feature.
    """
    parts = []
    for name, field in sorted(fields.items()):
        kind, payloads = _payloads(columns[name], field)
        sizes = payloads.lengths
        if columns[name].null_count:
            sizes = np.where(np.asarray(columns[name].is_null()), _ABSENT, sizes)
        parts += [_headers(_entry_header, name, kind, field.is_list).of(sizes), as_binary(payloads)]
    sizes = np.sum([from_binary(part).lengths for part in parts], axis=0)
    footer, nothing = (pa.scalar(bytes(size), pa.large_binary()) for size in (FOOTER_BYTES, 0))
    joined = pc.binary_join_element_wise(
        _headers(_record_header).of(sizes), *parts, footer, nothing
    )
    records = from_binary(joined)
    _fill_footers(records)
    return records


def as_binary(rows: Ragged) -> pa.Array:
    """Rows of bytes as an Arrow array, without a copy."""
    buffers = [None, pa.py_buffer(rows.offsets), pa.py_buffer(rows.values)]
    return pa.Array.from_buffers(pa.large_binary(), len(rows), buffers)


def from_binary(array: pa.Array) -> Ragged:
    """The bytes of a large_binary or large_string array, without a copy."""
    _, offset_buffer, data = array.buffers()
    offsets = np.frombuffer(offset_buffer, np.int64, len(array) + 1, array.offset * 8)
    values = np.frombuffer(data or b"", np.uint8)[offsets[0] : offsets[-1]]
    return Ragged(values, offsets - offsets[0])


def masked(checksum: Checksums) -> Checksums:
    """TFRecord's disguise for a CRC-32C."""
    return (((checksum >> 15) | (checksum << 17)) + 0xA282EAD8) & 0xFFFFFFFF


def _payloads(column: pa.Array, field: Field) -> tuple[int, Ragged]:
    if field.is_list:
        offsets = column.offsets.to_numpy()
        items, offsets = column.values[offsets[0] : offsets[-1]], offsets - offsets[0]
    else:
        items, offsets = column, np.arange(len(column) + 1)
    if field.dtype == "float32":
        return _FLOAT_LIST, Ragged(items.to_numpy().view(np.uint8), offsets * 4)
    if field.dtype not in ("string", "bytes"):
        return _INT64_LIST, encode_varints(Ragged(np.asarray(items), offsets))
    items = items.cast(pa.large_binary())
    if field.is_list:
        headers = _headers(_tagged, 1).of(from_binary(items).lengths)
        items = pc.binary_join_element_wise(headers, items, pa.scalar(b"", pa.large_binary()))
    encoded = from_binary(items)
    return _BYTES_LIST, Ragged(encoded.values, encoded.offsets[offsets])


def _tagged(number: int, size: int) -> bytes:
    return bytes([number << 3 | 2]) + varint(size)


@functools.lru_cache(32)
def _headers(header: Callable[..., bytes], *first_arguments: object) -> Headers:
    return Headers(functools.partial(header, *first_arguments))


def _entry_header(name: str, kind: int, is_list: bool, size: int) -> bytes:
    header = b""
    if size == _ABSENT:
        size = 0
    else:
        # The strings of a list have their own tags already, and an empty packed list has none.
        if not is_list or (size and kind != _BYTES_LIST):
            header = _tagged(1, size)
        header = _tagged(kind, len(header) + size) + header
    key = name.encode()
    header = _tagged(1, len(key)) + key + _tagged(2, len(header) + size) + header
    return _tagged(1, len(header) + size) + header


def _record_header(size: int) -> bytes:
    features = _tagged(1, size)
    length = struct.pack("<Q", len(features) + size)
    return length + struct.pack("<I", masked(google_crc32c.value(length))) + features


def _fill_footers(records: Ragged) -> None:
    data, checksum = records.values.data, google_crc32c.value
    starts, stops = records.offsets[:-1] + HEADER_BYTES, records.offsets[1:] - FOOTER_BYTES
    checksums = [checksum(data[a:b]) for a, b in zip(starts.tolist(), stops.tolist(), strict=True)]
    footers = masked(np.array(checksums, np.uint32)).view(np.uint8).reshape(-1, FOOTER_BYTES)
    records.values[stops[:, None] + np.arange(FOOTER_BYTES)] = footers
