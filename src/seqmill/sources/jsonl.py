"""JSON Lines: one object on each line."""

import contextlib
import functools
import json
import operator
import re
from collections.abc import Iterator
from typing import Any

import msgspec
import numpy as np
import pyarrow as pa

from seqmill.columns.batch import ABSENT, Batch, Column, columns_of
from seqmill.columns.casting import TEXT
from seqmill.columns.ledger import Ledger
from seqmill.columns.nested import NestedFields, names_to_suggest
from seqmill.errors import RecordError
from seqmill.options import options
from seqmill.sources.line_source import Header, LineDataSource
from seqmill.sources.lines import Spans

_HUGE_BYTES = 16 << 20
_NEEDS_ESCAPE = re.compile(r'["\\\x00-\x1f]')  # msgspec cannot pick out such a key
_ARRAY_OF_OBJECTS = re.compile(rb"\s*\[\s*(\{|$)")


@options
class JsonLinesDataSource(NestedFields, LineDataSource):
    """Each key is a column. Keys that the task does not use are not decoded."""

    def parse(
        self, lines: Spans, header: Header, columns: frozenset[str] | None, ledger: Ledger
    ) -> Batch:
        keys = self.top_level(columns)
        texts, offsets = lines.to_bytes(), lines.offsets
        try:
            values = _decode_all(texts, keys)
        except (msgspec.DecodeError, RecursionError):
            objects = [
                _decode_alone(text, keys, lines.excerpt.file, offset, ledger)
                for text, offset in zip(texts, offsets.tolist(), strict=True)
            ]
            offsets = offsets[np.array([each is not None for each in objects])]
            values = columns_of([each for each in objects if each is not None])
        values = names_to_suggest(_first_keys(texts), keys, values, len(offsets)) | values
        if len(lines.excerpt.data) > _HUGE_BYTES:
            del texts
            values = {key: _compacted(column) for key, column in values.items()}
        return Batch.at(lines.excerpt.file, offsets, values)


def _compacted(column: Column) -> Column:
    """Python keeps text in up to four bytes a character, and the build would add an Arrow copy."""
    return pa.array(column, TEXT) if all(type(value) is str for value in column) else column


def _decode_all(texts: list[bytes], keys: frozenset[str] | None) -> dict[str, Column]:
    if keys is None or any(map(_NEEDS_ESCAPE.search, keys)):
        return columns_of(list(map(msgspec.json.Decoder(dict).decode, texts)))
    objects = list(map(_decoder(keys).decode, texts))
    values = {
        key: list(map(operator.attrgetter(attribute), objects))
        for attribute, key in _attributes(keys).items()
    }
    return {key: each for key, each in values.items() if any(v is not ABSENT for v in each)}


def _attributes(keys: frozenset[str]) -> dict[str, str]:
    return {f"field{number}": key for number, key in enumerate(sorted(keys))}


@functools.cache
def _decoder(keys: frozenset[str]) -> msgspec.json.Decoder:
    fields = [(attribute, Any, ABSENT) for attribute in _attributes(keys)]
    wanted = msgspec.defstruct("Wanted", fields, rename=_attributes(keys), gc=False)
    return msgspec.json.Decoder(wanted)


def _first_keys(texts: list[bytes]) -> Iterator[str]:
    for text in texts[:1]:
        with contextlib.suppress(msgspec.DecodeError, RecursionError):
            yield from msgspec.json.decode(text, type=dict[str, msgspec.Raw])


def _decode_alone(
    text: bytes, keys: frozenset[str] | None, file: int, offset: int, ledger: Ledger
) -> dict[str, Any] | None:
    """The slow way, with Python's parser: it accepts NaN, and lone surrogates in unused fields."""
    try:
        record = json.loads(text.decode())
        if isinstance(record, dict):
            record = {key: value for key, value in record.items() if keys is None or key in keys}
            msgspec.json.encode(record)
            return record
        reason, problem = "not a JSON object", "expected a JSON object, in braces"
    except UnicodeEncodeError:
        reason, problem = "lone surrogate", "a string holds a lone surrogate, half of a character"
    except json.JSONDecodeError as error:
        reason, problem = "broken JSON", f"broken JSON at column {error.colno}: {error.msg}"
    except (RecursionError, ValueError):
        reason, problem = "broken JSON", "the JSON is nested too deeply, or a number is too long"
    if offset == 0:
        _refuse_plain_json(text, file)
    ledger.reject(file, offset, reason, problem, "Fix the line")
    return None


def _refuse_plain_json(first_line: bytes, file: int) -> None:
    """Fails even under `on_bad_record: skip`, which would keep only a few objects of the file."""
    if _ARRAY_OF_OBJECTS.match(first_line):
        kind, program = "a JSON array", ".[]"
    elif first_line.strip() == b"{":
        kind, program = "indented JSON", "."
    else:
        return
    raise RecordError(
        file,
        0,
        f"the file is {kind}, not JSON Lines.\n"
        f"Put each object on a line of its own, for example with: jq -c '{program}'",
    )
