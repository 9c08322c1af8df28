"""Steps that drop examples by their length or by a pattern."""

import dataclasses
from typing import Annotated, Literal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pydantic

from seqmill.columns.batch import Batch
from seqmill.columns.casting import TEXT
from seqmill.columns.ledger import Ledger
from seqmill.errors import SpecError
from seqmill.options import options
from seqmill.preprocessors.columns import NamedColumnsStep, read_texts

LengthUnit = Literal["characters", "words", "bytes"]


def _lengths(texts: pa.Array, unit: LengthUnit) -> np.ndarray:
    if unit == "words":
        trimmed = pc.utf8_trim_whitespace(texts)
        pieces = pc.list_value_length(pc.utf8_split_whitespace(trimmed))
        return np.minimum(pieces, pc.binary_length(trimmed))  # empty text has one piece
    return np.asarray(pc.utf8_length(texts) if unit == "characters" else pc.binary_length(texts))


@options
class FilterLength(NamedColumnsStep):
    """Keeps the examples in which every one of the columns is within the limits."""

    _: dataclasses.KW_ONLY
    minimum: pydantic.NonNegativeInt = 0
    maximum: pydantic.NonNegativeInt | None = None
    unit: LengthUnit = "characters"

    def __post_init__(self) -> None:
        if self.maximum is None and not self.minimum:
            raise SpecError("every length would pass. Give a `minimum`, a `maximum` or both.")
        if self.maximum is not None and self.maximum < self.minimum:
            raise SpecError("no length would pass. Make `maximum` at least `minimum`.")

    def apply(self, batch: Batch, ledger: Ledger, salt: int) -> Batch:
        batch, texts = read_texts(batch, ledger, self.columns)
        lengths = np.array([_lengths(each, self.unit) for each in texts.values()])
        long_enough = lengths.min(axis=0) >= self.minimum
        batch = ledger.keep(batch, long_enough, "too short")
        if self.maximum is None:
            return batch
        return ledger.keep(batch, lengths.max(axis=0)[long_enough] <= self.maximum, "too long")


@options
class FilterLengthRatio(NamedColumnsStep):
    """Keeps the examples whose longest column is at most `maximum` times their shortest."""

    maximum: Annotated[float, pydantic.Field(ge=1, allow_inf_nan=False)]
    _: dataclasses.KW_ONLY
    unit: LengthUnit = "characters"

    def __post_init__(self) -> None:
        if len(set(self.columns)) < 2:
            raise SpecError("a ratio needs two different `columns`, such as [inputs, targets].")

    def apply(self, batch: Batch, ledger: Ledger, salt: int) -> Batch:
        batch, texts = read_texts(batch, ledger, self.columns)
        lengths = np.array([_lengths(each, self.unit) for each in texts.values()])
        # Not `longest > maximum * shortest`, whose rounding can drop a ratio right at the limit.
        with np.errstate(divide="ignore", invalid="ignore"):
            uneven = lengths.max(axis=0) / lengths.min(axis=0) > self.maximum
        return ledger.keep(batch, ~uneven, "length ratio")


@options
class FilterPattern(NamedColumnsStep):
    """Keeps the examples in which every column contains `keep` and none contains `drop`."""

    _: dataclasses.KW_ONLY
    keep: str | None = None
    drop: str | None = None

    def __post_init__(self) -> None:
        if not self.keep and not self.drop:
            raise SpecError("give a regular expression as `keep`, as `drop` or as both.")
        for pattern in filter(None, [self.keep, self.drop]):
            try:
                pc.match_substring_regex(pa.array([""], TEXT), pattern)
            except pa.ArrowInvalid as error:
                raise SpecError(
                    f"{error}. Use RE2's syntax, which has no look-around or back-references."
                ) from None

    def apply(self, batch: Batch, ledger: Ledger, salt: int) -> Batch:
        if self.keep:
            batch, found = self._search(batch, ledger, self.keep)
            batch = ledger.keep(batch, found.all(axis=0), "pattern not found")
        if self.drop:
            batch, found = self._search(batch, ledger, self.drop)
            batch = ledger.keep(batch, ~found.any(axis=0), "pattern found")
        return batch

    def _search(self, batch: Batch, ledger: Ledger, pattern: str) -> tuple[Batch, np.ndarray]:
        batch, texts = read_texts(batch, ledger, self.columns)
        found = [np.asarray(pc.match_substring_regex(each, pattern)) for each in texts.values()]
        return batch, np.array(found)
