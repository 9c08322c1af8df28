"""Reads tf.Example records from protobuf's wire format, a level at a time for a whole batch.

Protobuf's own parser makes six Python objects on the way to one value, which costs half as much as
tokenizing a sentence. Unlike `records.decoding`, this trusts nothing about its input.
"""

from typing import NamedTuple

import numpy as np
import pyarrow as pa

from seqmill.ragged import Ragged, offsets_of
from seqmill.records.decoding import decode_varints
from seqmill.records.encoding import from_binary
from seqmill.sources.lines import Spans

KINDS = ("nothing", "bytes_list", "float_list", "int64_list")  # by field number in a Feature

_VARINT, _FIXED64, _DELIMITED, _FIXED32 = 0, 1, 2, 5
_FIRST, _SECOND = (number << 3 | _DELIMITED for number in (1, 2))
_UNPACKED_TAGS = {"float_list": 1 << 3 | _FIXED32, "int64_list": 1 << 3 | _VARINT}
_MORE = 0x80


class _Fields(NamedTuple):
    """Fields of many messages, in the order in which they are stored."""

    parents: np.ndarray  # the position of each one's message among those that were opened
    rows: np.ndarray  # the record that each is in
    tags: np.ndarray
    starts: np.ndarray
    stops: np.ndarray

    def only(self, chosen: np.ndarray) -> "_Fields":
        return _Fields(*(each[chosen] for each in self))

    def tagged(self, tag: int) -> "_Fields":
        return self.only(self.tags == tag)

    def last_of_each_row(self) -> "_Fields":
        return self.only(np.diff(self.rows, append=-1) != 0)


class ParsedExamples:
    def __init__(self, payloads: Spans) -> None:
        self._excerpt, self._count = payloads.excerpt, len(payloads)
        self._bytes = np.frombuffer(payloads.excerpt.data, np.uint8)
        self.broken = np.zeros(self._count, bool)  # `lists` marks more, as it parses deeper
        rows = np.arange(self._count)
        examples = _Fields(rows, rows, rows, payloads.starts, payloads.ends)
        entries = self._open(self._open(examples).tagged(_FIRST)).tagged(_FIRST)
        parts = self._open(entries)
        keys, self._features = parts.tagged(_FIRST), parts.tagged(_SECOND)
        names = self._content(keys).dictionary_encode()
        self.keys = [key.decode(errors="replace") for key in names.dictionary.to_pylist()]
        key_of_entry = np.full(len(entries.rows), -1)
        key_of_entry[keys.parents] = names.indices.to_numpy()
        self._key_of_feature = key_of_entry[self._features.parents]

    def lists(self, key: str, kind: str) -> tuple[pa.Array, np.ndarray]:
        """Each record's values for the key if they are of this kind, and their index in KINDS."""
        number = self.keys.index(key) if key in self.keys else len(self.keys)
        features = self._features.only(self._key_of_feature == number).last_of_each_row()
        lists = self._open(features)
        lists = lists.only((lists.tags & 7 == _DELIMITED) & (lists.tags >> 3 < len(KINDS)))
        lists = lists.last_of_each_row()
        kinds = np.zeros(self._count, np.int64)
        kinds[lists.rows] = lists.tags >> 3

        items = self._open(lists.only(lists.tags >> 3 == KINDS.index(kind)))
        items = items.only(np.isin(items.tags, [_FIRST, _UNPACKED_TAGS.get(kind, _FIRST)]))
        if kind != "bytes_list":
            sizes, last = items.stops - items.starts, self._bytes[items.stops - 1]
            is_whole = sizes % 4 == 0 if kind == "float_list" else (last < _MORE) | (sizes == 0)
            self.broken[items.rows[~is_whole]] = True
            items = items.only(is_whole)
        values, offsets = self._content(items), offsets_of(self._per_row(items))
        if kind != "bytes_list":
            runs = from_binary(values)
            numbers = _numbers(Ragged(runs.values, runs.offsets[offsets]), kind)
            values, offsets = pa.array(numbers.values), numbers.offsets
        return pa.LargeListArray.from_arrays(offsets, values), kinds

    def problems(self) -> dict[int, str]:
        """The records that were found broken so far, by row."""
        return dict.fromkeys(np.flatnonzero(self.broken).tolist(), "it is not a tf.Example.")

    def _per_row(self, fields: _Fields) -> np.ndarray:
        return np.bincount(fields.rows, minlength=self._count)

    def _content(self, fields: _Fields) -> pa.Array:
        return Spans(self._excerpt, fields.starts, fields.stops).text().view(pa.large_binary())

    def _open(self, messages: _Fields) -> _Fields:
        """The fields inside these messages. Each round reads the next one of every message."""
        parents, at = np.arange(len(messages.rows)), messages.starts
        found = []
        while True:
            has_more = at < messages.stops[parents]
            parents, at = parents[has_more], at[has_more]
            tags, at = self._varints_at(at)
            values, after_value = self._varints_at(at)
            wire_types = [tags & 7 == each for each in (_DELIMITED, _VARINT, _FIXED32, _FIXED64)]
            starts = np.where(wire_types[0], after_value, at)
            stops = np.select(wire_types, [after_value + values, after_value, at + 4, at + 8], -1)
            fits = (tags >> 3 > 0) & (starts <= stops) & (stops <= messages.stops[parents])
            self.broken[messages.rows[parents[~fits]]] = True
            found.append(_Fields(parents, messages.rows[parents], tags, starts, stops).only(fits))
            parents, at = parents[fits], stops[fits]
            if not len(parents):
                break
        fields = _Fields(*map(np.concatenate, zip(*found, strict=True)))
        return fields.only(np.argsort(fields.parents, kind="stable"))

    def _varints_at(self, at: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The numbers that start at these positions, and the positions after them."""
        byte = self._bytes.take(at, mode="clip")
        values, after = (byte & ~np.uint8(_MORE)).astype(np.int64), at + 1
        longer = np.flatnonzero(byte >= _MORE)
        for shift in range(7, 64, 7):
            if not len(longer):
                break
            byte = self._bytes.take(after[longer], mode="clip")
            values[longer] |= (byte & ~np.uint8(_MORE)).astype(np.int64) << shift
            after[longer] += 1
            longer = longer[byte >= _MORE]
        return values, after


def _numbers(packed: Ragged, kind: str) -> Ragged:
    if kind == "float_list":
        return Ragged(packed.values.view("<f4"), packed.offsets // 4)
    return decode_varints(packed, np.dtype(np.int64))
