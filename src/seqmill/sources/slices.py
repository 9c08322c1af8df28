"""Parses the split expressions of TFDS and `datasets`, such as `train[:90%]+test`."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from seqmill.errors import SpecError

_BOUND = r"(?:(-?\d[\d_]*(?:\.\d+(?=%))?)(%|shard)?)?"
_TERM = re.compile(rf"([\w.-]+)(?:\[{_BOUND}(:?){_BOUND}\])?")


class Slice(NamedTuple):
    """Some of a stored split's examples. A negative bound counts from the end."""

    split: str
    start: float | None = None
    stop: float | None = None
    unit: str = ""  # `%`, `shard`, or nothing for examples

    @property
    def is_whole(self) -> bool:
        return self.start is None and self.stop is None

    def rows(self, shard_lengths: Sequence[int]) -> range:
        total = sum(shard_lengths)
        most = {"%": 100, "shard": len(shard_lengths), "": total}[self.unit]

        def position(bound: float) -> int:
            if abs(bound) > most:
                what = {"%": "%", "shard": " shards", "": " examples"}[self.unit]
                raise SpecError(f"a slice goes past the {most:,}{what} of {self.split}. Narrow it.")
            if self.unit == "shard":
                return sum(shard_lengths[: int(bound)])
            row = round(bound * total / 100) if self.unit == "%" else int(bound)
            return row + total if row < 0 else row

        return range(position(self.start or 0), total if self.stop is None else position(self.stop))


def parse_slices(expression: str) -> list[Slice]:
    return [_parse(term) for term in expression.replace(" ", "").split("+")]


def _parse(term: str) -> Slice:
    if found := _TERM.fullmatch(term):
        split, start, start_unit, colon, stop, stop_unit = found.groups()
        first, last = (None if each is None else float(each) for each in (start, stop))
        if colon is None:
            return Slice(split)
        if colon and len(units := {start_unit, stop_unit} - {None}) < 2:
            return Slice(split, first, last, "".join(units))
        if not colon and first is not None and start_unit == "shard" and last is None:
            return Slice(split, first, first + 1 or None, "shard")
    raise SpecError(
        f"{term!r} is not a split or a slice of one. Write train, train[:1000], train[90%:], "
        "train[:4shard], or several of them joined by +."
    )
