"""A feature's ids together with the arrays that say something about each of them."""

import dataclasses
from collections.abc import Callable, Sequence
from typing import Self

import numpy as np

from seqmill.ragged import Ragged, offsets_of

MASK_SUFFIX = "_loss_mask"  # after a feature's name: the field or column that holds its mask
IGNORED_LABEL = -100  # in transformers, the label of a token that is not trained on


@dataclasses.dataclass(frozen=True, eq=False)
class Tokens(Ragged):
    """Rows of ids. Whatever moves, cuts or adds ids here does the same to `mask` and `starts`."""

    # Whether the model is trained to predict each id. None means that it is, on all of them.
    mask: np.ndarray | None = None
    # Whether a document starts at each id. The start of a row always starts one, marked or not, so
    # None means one document in each row.
    starts: np.ndarray | None = None

    @classmethod
    def of(cls, ids: Ragged) -> Self:
        return ids if isinstance(ids, cls) else cls(ids.values, ids.offsets)

    @classmethod
    def concatenate(cls, parts: Sequence[Ragged]) -> Self:
        """The rows of each part. Beside a part with a mask, one without is trained throughout."""
        each, ids = [cls.of(part) for part in parts], Ragged.concatenate(parts)
        mask = starts = None
        if any(part.mask is not None for part in each):
            mask = np.concatenate([part.loss_mask.values for part in each])
        if any(part.starts is not None for part in each):
            starts = np.concatenate([part._document_starts() for part in each])
        return cls(ids.values, ids.offsets, mask, starts)

    @property
    def loss_mask(self) -> Ragged:
        """The mask in rows, spelled out also where every id is trained."""
        mask = np.ones(len(self.values), bool) if self.mask is None else self.mask
        return Ragged(mask, self.offsets)

    def has_trained(self) -> np.ndarray:
        """Which rows are worth a place in a batch: all of them, unless there is a mask.

        The first id of a row does not count, since nothing comes before it to predict it from.
        """
        if self.mask is None:
            return np.ones(len(self), bool)
        before = np.flatnonzero(self.mask).searchsorted
        return before(self.offsets[1:]) > before(self.offsets[:-1] + 1)

    def take(self, rows: np.ndarray) -> Self:
        return self._each(lambda array: array.take(rows))

    def slice(self, start: int, stop: int) -> Self:
        return self._each(lambda array: array.slice(start, stop))

    def trim(self, longest: int | np.ndarray) -> Self:
        return self._each(lambda array: array.trim(longest))

    def section(self, skipped: np.ndarray, kept: np.ndarray) -> Self:
        """Of each row, the `kept` ids that follow its first `skipped`."""
        firsts = self.offsets[:-1] + skipped
        return self._each(lambda array: Ragged.from_runs(array.values, firsts, kept))

    def trim_start(self, longest: int | np.ndarray) -> Self:
        """Keeps the end of each row."""
        kept = np.minimum(self.lengths, longest)
        return self.section(self.lengths - kept, kept)

    def trim_turns(self, longest: int) -> Self:
        """Ends each conversation that is too long with its last answer that fits whole.

        An answer is a run of trained ids. A row in which none fits comes out empty.
        """
        too_long = self.lengths > longest
        if not too_long.any():
            return self
        mask, firsts = self.loss_mask.values, self.offsets[:-1]
        answer_ends = np.append(0, np.flatnonzero(mask[:-1] & ~mask[1:]) + 1)
        ends = answer_ends[answer_ends.searchsorted(firsts + longest, "right") - 1]
        return self.trim(np.where(too_long, np.maximum(ends - firsts, 0), self.lengths))

    def joined(self) -> Self:
        """All ids in one row, which remembers where each document starts."""
        return type(self)(self.values, self.offsets[[0, -1]], self.mask, self._document_starts())

    def split(self, length: int) -> Self:
        """Cuts each row into `ceil(its length / length)` pieces, of which the last may be short."""
        counts = -(-self.lengths // length)
        lengths = np.full(counts.sum(), length)
        lengths[np.cumsum(counts)[counts > 0] - 1] = (self.lengths[counts > 0] - 1) % length + 1
        return dataclasses.replace(self, offsets=offsets_of(lengths))

    def documents(self) -> tuple[Self, np.ndarray]:
        """A row for each document, and how many of those each row gave. An empty row gives one."""
        if self.starts is None:
            return self, np.ones(len(self), np.int64)
        inner = np.setdiff1d(np.flatnonzero(self.starts), self.offsets)
        offsets = np.sort(np.concatenate([self.offsets, inner]))
        counts = np.diff(inner.searchsorted(self.offsets)) + 1
        return type(self)(self.values, offsets, self.mask), counts

    def followed_by(self, other: Ragged) -> Self:
        """Each row, then the row with the same number in `other`, as one document."""
        both = self.concatenate([self, other])
        rows = both.take(np.arange(len(both)).reshape(2, -1).T.ravel())
        return type(self)(rows.values, rows.offsets[::2], rows.mask)

    def with_bos(self, bos_id: int | None) -> Self:
        """Starts every row with this id. None adds nothing."""
        return self if bos_id is None else self.prepend(bos_id, np.ones(len(self), bool))

    def without_bos(self, bos_id: int | None) -> Self:
        return self if bos_id is None else self.drop_first(self.starts_with(bos_id))

    def with_eos(self, eos_id: int | None) -> Self:
        """Ends every row with this id. None adds nothing."""
        return self if eos_id is None else self.append(eos_id, np.ones(len(self), bool))

    def prepend(self, value: int | np.ndarray, where: np.ndarray) -> Self:
        """The new id belongs to the row's first document, and a mask leaves it untrained."""
        starts = self.starts
        if starts is not None:
            starts = starts.copy()
            starts[self.offsets[:-1][self.lengths > 0]] = False
        unmarked = dataclasses.replace(self, starts=starts)
        return unmarked._each(lambda array, new: array.prepend(new, where), value, False, False)

    def append(self, value: int | np.ndarray, where: np.ndarray, *, trained: bool = False) -> Self:
        """The new id belongs to the row's last document.

        It is trained if the id before it is, or in any case with `trained`.
        """
        mask = trained or self.mask is None or self.loss_mask.ends_with(True)[where]
        return self._each(lambda array, new: array.append(new, where), value, mask, False)

    def drop_first(self, where: np.ndarray) -> Self:
        return self._each(lambda array: array.drop_first(where))

    def drop_last(self, where: np.ndarray) -> Self:
        return self._each(lambda array: array.drop_last(where))

    def _document_starts(self) -> np.ndarray:
        starts = np.zeros(len(self.values), bool) if self.starts is None else self.starts.copy()
        starts[self.offsets[:-1][self.lengths > 0]] = True
        return starts

    def _each(self, change: Callable[..., Ragged], *arguments: object) -> Self:
        """Applies one change to the ids, the mask and the starts, each with its own argument."""
        ids = change(Ragged(self.values, self.offsets), *arguments[:1])
        mask, starts = (
            None if array is None else change(Ragged(array, self.offsets), *argument).values
            for array, argument in [(self.mask, arguments[1:2]), (self.starts, arguments[2:])]
        )
        return type(self)(ids.values, ids.offsets, mask, starts)
