"""Finds the quoted fields of CSV text with array operations, in place of a loop over bytes."""

from codecs import BOM_UTF8
from collections.abc import Callable, Iterator

import numpy as np

from seqmill.errors import RecordError
from seqmill.sources.excerpts import Excerpt, join
from seqmill.sources.lines import positions_of

ESCAPE_HINT = "If quotes have a backslash before them, as Spark writes them, set `escape: '\\'`."
QUOTING_REMEDY = (
    f'Fix the quoting: a quote inside a quoted field is written twice (""). {ESCAPE_HINT} '
    "If quotes are ordinary characters in this file, use `type: tsv` with its `delimiter`."
)


class Quotes:
    """Which parts of an excerpt lie inside quoted fields.

    Neighbouring quotes are taken together. An even number of them changes nothing, since `""` is
    an escaped quote. An odd number right after a delimiter or line feed opens a field, or closes
    the open one. An odd number anywhere else closes the open field, or is text if none is open.
    """

    def __init__(
        self, excerpt: Excerpt, delimiter: str, escape: str | None, starts_inside: bool
    ) -> None:
        self._excerpt = excerpt
        quotes = positions_of('"', excerpt.data)
        if escape:
            starts, ends = _neighbours(positions_of(escape, excerpt.data))
            quotes = quotes[~np.isin(quotes, ends[(ends - starts) % 2 == 1])]
        self._starts, self._ends = _neighbours(quotes)
        # With a line feed before the first byte, and room to look back past a byte order mark.
        padded = np.frombuffer(b"\n" * 4 + excerpt.data, np.uint8)
        before = padded[self._starts + 3]
        self._begins_field = (before == ord(delimiter)) | (before == ord("\n"))
        maybe_marked = np.flatnonzero(before == BOM_UTF8[-1])
        last_four = padded[self._starts[maybe_marked, None] + np.arange(4)]
        self._begins_field[maybe_marked] = (last_four == list(b"\n" + BOM_UTF8)).all(axis=1)
        is_odd = (self._ends - self._starts) % 2 == 1
        switches = np.cumsum(is_odd & self._begins_field) + starts_inside
        at_last_reset = np.maximum.accumulate(np.where(is_odd & ~self._begins_field, switches, 0))
        # Whether a field is open before each group of quotes, and after the last group.
        self._inside = np.append(starts_inside, (switches - at_last_reset) % 2 == 1)

    @property
    def ends_inside(self) -> bool:
        return bool(self._inside[-1])

    def unquoted(self, character: str) -> np.ndarray:
        """The positions of this character outside quoted fields."""
        positions = positions_of(character, self._excerpt.data)
        return positions[~self._inside[np.searchsorted(self._starts, positions)]]

    def closings(self) -> np.ndarray:
        """The position after each quote that closes a field."""
        return self._ends[(self._inside[:-1] | self._begins_field) & ~self._inside[1:]]


def _neighbours(positions: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Where each group of consecutive positions starts and ends."""
    is_first, is_last = np.diff(positions, prepend=-2) > 1, np.diff(positions, append=-2) != 1
    return positions[is_first], positions[is_last] + 1


def whole_records(
    excerpts: Iterator[Excerpt], quotes_of: Callable[[Excerpt, bool], Quotes], limit: int
) -> Iterator[Excerpt]:
    """Regroups excerpts of whole lines so that none ends inside a quoted field."""
    unfinished: list[Excerpt] = []
    for excerpt in excerpts:
        quotes = quotes_of(excerpt, bool(unfinished))
        if not quotes.ends_inside:
            yield join([*unfinished, excerpt])
            unfinished = []
            continue
        if len(line_feeds := quotes.unquoted("\n")):
            end = int(line_feeds[-1]) + 1
            yield join([*unfinished, excerpt.before(end)])
            unfinished, excerpt = [], excerpt.after(end)
        unfinished.append(excerpt)
        if excerpt.end - unfinished[0].offset > limit:
            problem = f"a quoted field is not closed within `max_record_bytes` ({limit:,})."
            raise RecordError(excerpt.file, unfinished[0].offset, f"{problem}\n{QUOTING_REMEDY}")
    if unfinished:
        file, offset, _ = unfinished[0]
        raise RecordError(file, offset, f"a quoted field is never closed.\n{QUOTING_REMEDY}")
