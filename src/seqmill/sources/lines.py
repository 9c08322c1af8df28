"""Finds and checks the lines of an excerpt, all at once."""

import dataclasses
from codecs import BOM_UTF8
from typing import Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from seqmill.columns.casting import TEXT
from seqmill.sources.excerpts import Excerpt, too_long

SPACE = " \t\r\v\f"


def positions_of(character: str, data: bytes) -> np.ndarray:
    return np.flatnonzero(np.frombuffer(data, np.uint8) == ord(character))


def is_text(data: bytes) -> bool:
    """Whether the bytes are UTF-8 and hold no NUL. UTF-16 is often valid UTF-8 but for its NULs."""
    try:
        _between(data, np.array([0, len(data)])).validate(full=True)
    except pa.ArrowInvalid:
        return False
    return b"\0" not in data


def _between(data: bytes, offsets: np.ndarray) -> pa.Array:
    buffers = [None, pa.py_buffer(offsets), pa.py_buffer(data)]
    return pa.Array.from_buffers(TEXT, len(offsets) - 1, buffers)


@dataclasses.dataclass(frozen=True, eq=False)
class Spans:
    """Lines or fields, as ranges of an excerpt's bytes that are in order and do not overlap."""

    excerpt: Excerpt
    starts: np.ndarray
    ends: np.ndarray

    @classmethod
    def of_lines(cls, excerpt: Excerpt, limit: int, line_feeds: np.ndarray | None = None) -> Self:
        """The excerpt's lines, without their endings or a byte order mark at their start.

        Given `line_feeds`, only those end a line.
        """
        ends = positions_of("\n", excerpt.data) if line_feeds is None else line_feeds
        if not excerpt.data.endswith(b"\n"):
            ends = np.append(ends, len(excerpt.data))
        starts = np.append(excerpt.first, ends[:-1] + 1)
        content = np.frombuffer(excerpt.data, np.uint8)
        marked = list(np.flatnonzero(content.take(starts, mode="clip") == BOM_UTF8[0]))
        while marked := [row for row in marked if excerpt.data.startswith(BOM_UTF8, starts[row])]:
            starts[marked] += len(BOM_UTF8)  # files that were joined with `cat` keep theirs
        for _ in range(2):  # a CSV writer on a text-mode file on Windows ends lines with CR CR LF
            ends = ends - ((ends > starts) & (content[ends - 1] == ord("\r")))
        for start in starts[ends - starts > limit]:
            raise too_long(excerpt.file, excerpt.offset + int(start), limit)
        return cls(excerpt, starts, ends)

    def __len__(self) -> int:
        return len(self.starts)

    def __getitem__(self, rows: np.ndarray | slice) -> Self:
        return type(self)(self.excerpt, self.starts[rows], self.ends[rows])

    @property
    def offsets(self) -> np.ndarray:
        """Where the spans start in the file. The first line's place is 0, even after a BOM."""
        return np.where(self.starts == self.excerpt.first, 0, self.starts) + self.excerpt.offset

    def text(self) -> pa.Array:
        """The spans' content, unchecked: `not_text` finds the spans that are not UTF-8."""
        if not len(self):
            return pa.array([], TEXT)
        with_gaps = _between(self.excerpt.data, np.column_stack([self.starts, self.ends]).ravel())
        # A lone span, which may be a huge document, has no gap to remove and needs no copy.
        return with_gaps.take(np.arange(0, len(with_gaps), 2)) if len(self) > 1 else with_gaps

    def to_bytes(self) -> list[bytes]:
        return self.text().view(pa.large_binary()).to_pylist()

    def holding(self, positions: np.ndarray) -> np.ndarray:
        """The numbers of the spans in which any of these sorted positions lies."""
        before_end = np.searchsorted(positions, self.ends)
        return np.flatnonzero(before_end > np.searchsorted(positions, self.starts))

    def start_with(self, characters: str) -> np.ndarray:
        table = np.zeros(256, bool)
        table[list(characters.encode())] = True
        first = np.frombuffer(self.excerpt.data, np.uint8).take(self.starts, mode="clip")
        return table[first] & (self.ends > self.starts)

    def blank(self) -> np.ndarray:
        return self.match(f"[{SPACE}]*", SPACE) | (self.ends == self.starts)

    def match(self, pattern: str, first_characters: str) -> np.ndarray:
        """Which spans match whole. For speed, only those with a possible start are tried."""
        matches = self.start_with(first_characters)
        if matches.any():
            candidates = self[matches].text().view(pa.large_binary())
            matches[matches] = np.asarray(pc.match_substring_regex(candidates, f"^(?:{pattern})$"))
        return matches

    def not_text(self) -> np.ndarray:
        if is_text(self.excerpt.data):
            return np.zeros(len(self), bool)
        return np.array([not is_text(line) for line in self.to_bytes()], bool)
