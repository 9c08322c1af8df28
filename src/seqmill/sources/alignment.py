"""Walks through several files side by side, line for line."""

from collections.abc import Iterator, Sequence

import numpy as np

from seqmill.errors import DataError
from seqmill.sources.base import in_groups
from seqmill.sources.excerpts import Excerpt, join
from seqmill.sources.lines import positions_of


class _Cursor:
    """Hands out a file's lines, any number at a time."""

    def __init__(self, excerpts: Iterator[Excerpt]) -> None:
        self._excerpts = excerpts
        self._bounds = np.zeros(1, np.int64)  # where the lines not yet taken start and end

    def available(self) -> int:
        """How many lines can be taken at once; 0 at the end of the file."""
        if len(self._bounds) == 1 and (excerpt := next(self._excerpts, None)):
            inner = positions_of("\n", excerpt.data[:-1]) + 1
            self._excerpt, self._bounds = excerpt, np.concatenate([[0], inner, [len(excerpt.data)]])
        return len(self._bounds) - 1

    def take(self, rows: int) -> Excerpt:
        start, stop = int(self._bounds[0]), int(self._bounds[rows])
        self._bounds = self._bounds[rows:]
        file, offset, data = self._excerpt
        return Excerpt(file, offset + start, data[start:stop])

    def count_rest(self) -> tuple[int, bool]:
        """How many lines are left, and whether all of them are blank."""
        count, is_blank = 0, True
        while rows := self.available():
            count += rows
            is_blank &= self.take(rows).data.isspace()
        return count, is_blank


def align(
    files: Sequence[Iterator[Excerpt]], names: Sequence[str], size: int
) -> Iterator[list[Excerpt]]:
    """The same lines of each file, about `size` bytes in all. Raises if one file ends early."""
    steps = _in_step(files, names)
    for group in in_groups(steps, lambda step: sum(len(each.data) for each in step), size):
        yield list(map(join, zip(*group, strict=True)))


def _in_step(files: Sequence[Iterator[Excerpt]], names: Sequence[str]) -> Iterator[list[Excerpt]]:
    cursors, shared = [_Cursor(excerpts) for excerpts in files], 0
    while rows := min(cursor.available() for cursor in cursors):
        yield [cursor.take(rows) for cursor in cursors]
        shared += rows
    extras, are_blank = zip(*(cursor.count_rest() for cursor in cursors), strict=True)
    if any(extras):
        counts = (f"{name} has {shared + extra}" for name, extra in zip(names, extras, strict=True))
        remedy = "Line N of each file must belong to the same example. Blank lines count too."
        if all(are_blank):  # still an error: a line lost from the other file looks the same
            remedy += f" The lines after line {shared} are blank: if the rest line up, remove them."
        raise DataError(
            f"parallel files have different numbers of lines: {', '.join(counts)}.\n{remedy}"
        )
