"""Decodes the records that `encoding` writes, many at a time.

Each record holds the same fields in the same order, and its block has passed a checksum, so this
follows lengths and looks at no tag or key. It is no parser for tf.Examples from elsewhere.
"""

import struct
from collections.abc import Collection, Mapping

import numpy as np

from seqmill.columns.examples import Column, Examples
from seqmill.ragged import Ragged, offsets_of
from seqmill.records.encoding import FOOTER_BYTES, HEADER_BYTES
from seqmill.records.field import Field
from seqmill.records.varint import varint

_FRAME_BYTES = HEADER_BYTES + FOOTER_BYTES
_WORTH_AN_ARRAY = 24  # records; fewer are followed faster one by one
_MORE = 0x80  # in a byte of a varint: another one follows
_DIGIT = 0x7F
_LONGER = 0x8000  # above the 14 bits of a varint's last two bytes: it has more
_BITS_SET = np.array([byte.bit_count() for byte in range(256)], np.uint8)


def split_records(data: bytes | memoryview) -> Ragged:
    """The bytes of each framed record."""
    length_at = struct.Struct("<Q").unpack_from
    offsets, at, size = [0], 0, len(data)
    while at < size:
        at += length_at(data, at)[0] + _FRAME_BYTES
        offsets.append(at)
    return Ragged(np.frombuffer(data, np.uint8), np.array(offsets, np.int64))


def split_blocks(data: memoryview, sizes: np.ndarray, counts: np.ndarray) -> Ragged:
    """As `split_records`, for blocks with so many bytes and records, all followed at once."""
    if not len(counts) or counts.sum() < _WORTH_AN_ARRAY * counts.max():
        return split_records(data)
    length_at = np.ndarray(len(data) - 3, "<u4", data, strides=(1,))  # a record is under 2 GiB
    starts = np.empty((counts.max(), len(counts)), np.int64)
    at = offsets_of(sizes)[:-1]
    last = len(data) - _FRAME_BYTES
    for row in starts:  # a block with fewer records runs on past its end, which is ignored below
        row[:] = at
        at = np.minimum(at + length_at[at] + _FRAME_BYTES, last)
    offsets = np.append(starts.T[np.arange(len(starts)) < counts[:, None]], len(data))
    return Ragged(np.frombuffer(data, np.uint8), offsets)


def absence_column(name: str) -> str:
    """The name of the column that tells which records lack a field."""
    return f"{name} is absent"


def skipped_column(name: str) -> str:
    """The name of the column that tells how many ids at the end of each list were not decoded."""
    return f"{name} has skipped"


def decode_records(
    records: Ragged,
    fields: Mapping[str, Field],
    wanted: Collection[str],
    ids_needed: Mapping[str, int] | None = None,
) -> Examples:
    """The `wanted` fields and absence columns, from the bytes of framed records.

    Where it saves time, a field in `ids_needed` ends after that many ids, at least one, and a
    `skipped_column` counts the rest.
    """
    buffer = records.values
    columns: dict[str, Column] = {}
    skipped: dict[str, Column] = {}
    at, _ = _enter(buffer, records.offsets[:-1] + HEADER_BYTES, len(buffer))
    for name in sorted(fields):
        if len(columns) == len(wanted):
            break
        entry, at = _enter(buffer, at, len(buffer))
        if name in wanted:
            key = name.encode()
            after_key = entry + (1 + len(varint(len(key))) + len(key))
            feature, _ = _enter(buffer, after_key, at)
            items, _ = _enter(buffer, feature, at)
            if ids_needed and name in ids_needed:
                packed = _packed(buffer, items, at)
                if _is_worth_cutting(packed, ids_needed[name]):
                    packed, skipped[skipped_column(name)] = _cut(packed, ids_needed[name])
                columns[name] = decode_varints(packed, np.dtype(fields[name].dtype))
            else:
                columns[name] = _column(buffer, items, at, fields[name])
            if absence_column(name) in wanted:
                columns[absence_column(name)] = feature == at
    return Examples(columns | skipped)


def _enter(
    buffer: np.ndarray, at: np.ndarray, end: np.ndarray | int
) -> tuple[np.ndarray, np.ndarray]:
    """Where the payload of the field at `at` starts and stops. At `end`, it is empty."""
    present = at < end
    byte = buffer.take(at + 1) * present
    size = (byte & _DIGIT).astype(np.int64)
    start = at + 2 * present
    longer, shift = np.flatnonzero(byte >= _MORE), 7
    while len(longer):
        byte = buffer.take(start[longer])
        size[longer] |= (byte & _DIGIT).astype(np.int64) << shift
        start[longer] += 1
        longer, shift = longer[byte >= _MORE], shift + 7
    return start, start + size


def _column(buffer: np.ndarray, items: np.ndarray, stops: np.ndarray, field: Field) -> Column:
    if field.dtype in ("string", "bytes"):
        if field.is_list:
            return _string_lists(buffer, items, stops, field)
        return _strings(buffer, _enter(buffer, items, stops)[0], stops, field)
    packed = _packed(buffer, items, stops)
    if field.dtype == "float32":
        lists = Ragged(packed.values.view("<f4"), packed.offsets // 4)
    elif field.dtype == "bool":
        lists = Ragged(packed.values.astype(bool), packed.offsets)
    else:
        lists = decode_varints(packed, np.dtype(field.dtype))
    return lists if field.is_list else lists.values


def _packed(buffer: np.ndarray, items: np.ndarray, stops: np.ndarray) -> Ragged:
    """The bytes of each record's list of numbers."""
    return _runs(buffer, _enter(buffer, items, stops)[0], stops)


def _runs(buffer: np.ndarray, starts: np.ndarray, stops: np.ndarray) -> Ragged:
    """Copies runs that are in order and do not overlap, each in one move."""
    edges = np.concatenate([[0], np.column_stack([starts, stops]).ravel(), [len(buffer)]])
    return Ragged(buffer, edges).take(np.arange(1, 2 * len(starts), 2))


def _is_worth_cutting(packed: Ragged, needed: int) -> bool:
    """Whether an eighth of the bytes would go, if ids took two bytes, as most do."""
    return 8 * np.maximum(packed.lengths - 2 * needed, 0).sum() > len(packed.values)


def _cut(packed: Ragged, needed: int) -> tuple[Ragged, np.ndarray]:
    """The bytes of the first `needed` varints of each row, and how many others it has."""
    # A bit for each byte that ends a varint, so that they are counted eight bytes at a time.
    ends = np.append(np.packbits(packed.values < _MORE, bitorder="little"), np.zeros(1, np.uint8))
    before_group = offsets_of(_BITS_SET.take(ends))

    def count_before(places: np.ndarray) -> np.ndarray:
        groups, bits = np.divmod(places, 8)
        return before_group[groups] + _BITS_SET[ends[groups] & ((1 << bits) - 1)]

    before_row = count_before(packed.offsets)
    skipped = np.maximum(np.diff(before_row) - needed, 0)
    long = np.flatnonzero(skipped)
    before_cut = before_row[long] + needed
    near = 8 * (np.searchsorted(before_group, before_cut) - 1)
    too_early = count_before(near[:, None] + np.arange(8)) < before_cut[:, None]
    stops = packed.offsets[1:].copy()
    stops[long] = near + too_early.sum(axis=1)
    return _runs(packed.values, packed.offsets[:-1], stops), skipped


def decode_varints(packed: Ragged, dtype: np.dtype) -> Ragged:
    """Builds each number from its last byte, which is the most significant, backwards."""
    data = packed.values
    ends = np.flatnonzero(data < _MORE)
    # Most ids have one or two bytes, so every byte is paired with the one before it in one pass.
    continued = data[:-1] >= _MORE
    pairs = data.astype(np.uint16)
    pairs[1:] *= continued * np.uint8(_DIGIT) + np.uint8(1)  # a shift by 7 bits, or by none
    pairs[1:] += (data[:-1] & _DIGIT) * continued
    has_third = continued[1:] & continued[:-1]
    pairs[2:] |= has_third * np.uint16(_LONGER)
    values = pairs.take(ends)
    longer = np.flatnonzero(values >= _LONGER)
    values = (values & (_LONGER - 1)).astype(dtype)
    at = ends[longer] - 2
    while len(longer):
        values[longer] = values[longer] << 7 | data[at] & _DIGIT
        at -= 1  # before the first number, this finds the last byte of all, which ends it too
        goes_on = data[at] >= _MORE
        longer, at = longer[goes_on], at[goes_on]
    return Ragged(values, np.searchsorted(ends, packed.offsets))


def _strings(buffer: np.ndarray, starts: np.ndarray, stops: np.ndarray, field: Field) -> np.ndarray:
    pieces = map(buffer.tobytes().__getitem__, map(slice, starts.tolist(), stops.tolist()))
    values = map(bytes.decode, pieces) if field.dtype == "string" else pieces
    return np.fromiter(values, object, len(starts))


def _string_lists(buffer: np.ndarray, at: np.ndarray, ends: np.ndarray, field: Field) -> Ragged:
    rows, found = np.arange(len(at)), []
    while True:  # takes the next string of each row that has one left
        left = at < ends[rows]
        rows, at = rows[left], at[left]
        starts, at = _enter(buffer, at, len(buffer))
        found.append((rows, starts, at))
        if not len(rows):
            break
    rows, starts, stops = map(np.concatenate, zip(*found, strict=True))
    order = np.argsort(rows, kind="stable")
    strings = _strings(buffer, starts[order], stops[order], field)
    return Ragged.from_lengths(strings, np.bincount(rows, minlength=len(ends)))
