"""One lane's examples of one task, made a window of records at a time."""

import collections
import dataclasses
from collections.abc import Iterator

import numpy as np
from msgspec.structs import replace

from seqmill.columns.examples import TASK_COLUMN, Examples
from seqmill.errors import DataError
from seqmill.hashing import mix, salt_of
from seqmill.reading.order import Deal
from seqmill.reading.settings import ShardInfo
from seqmill.reading.sizes import chunk_records
from seqmill.reading.state import Cursor
from seqmill.reading.stream import Stream
from seqmill.reading.task_records import TaskRecords
from seqmill.reading.threads import Threads
from seqmill.reading.too_long import Fitted, Losses, add_losses, count_losses, token_counts
from seqmill.token_preprocessors.joiner import Holding, Joiner

_BARREN_EPOCHS = 3


@dataclasses.dataclass(frozen=True, eq=False)
class LaneContext:
    """What the readers of one lane share."""

    stream: Stream
    lane: ShardInfo
    threads: Threads
    pools_ahead: int

    def end_of(self, track: int) -> int | None:
        return self.stream.task(track).end_in(self.lane, self.stream.plan.settings.num_epochs)


@dataclasses.dataclass(frozen=True, eq=False)
class _Tally:
    """What a cursor needs to know of a window, for each example in the order of delivery."""

    stop: int  # 0 if each record gives one example, so that a position says it all
    sizes: np.ndarray  # in tokens
    cuts: dict[str, np.ndarray]
    dropped: Losses
    following: Cursor


@dataclasses.dataclass(frozen=True, eq=False)
class Span:
    """Examples `first` to `stop` of a window. It knows the cursor after any of them."""

    track: int
    before: Cursor
    tally: _Tally
    first: int
    stop: int

    def __len__(self) -> int:
        return self.stop - self.first

    @property
    def sizes(self) -> np.ndarray:
        return self.tally.sizes[self.first : self.stop]

    def shortened(self, count: int) -> "Span":
        return dataclasses.replace(self, stop=self.first + count)

    def after(self) -> Cursor:
        tally, before, losses = self.tally, self.before, self.before.losses
        if tally.cuts:
            cuts = {name: cut[self.first : self.stop] for name, cut in tally.cuts.items()}
            losses = add_losses(losses, count_losses(cuts))
        if self.stop == len(tally.sizes):
            return replace(tally.following, losses=add_losses(losses, tally.dropped))
        if not tally.stop:
            return Cursor(before.start + len(self), losses=losses)
        return replace(before, stop=tally.stop, given=self.stop, losses=losses)


Taken = tuple[Span, Examples]


class TaskReader:
    """Steps and splitting make neighbours of one document, so each window's yield is shuffled."""

    def __init__(self, context: LaneContext, track: int, cursor: Cursor, end: int | None) -> None:
        stream, settings = context.stream, context.stream.plan.settings
        self.cursor, self._track, self._lane, self._plan = cursor, track, context.lane, stream.plan
        self._task, self._window_records = stream.task(track), stream.window_records(track)
        self.end = end
        self._records = TaskRecords(
            self._task.stored,
            Deal(context.lane, settings.seed, settings.shuffle),
            context.threads,
            stream.tracks[track].pool_bytes,
            cursor.held_from if cursor.held else cursor.start,
            self.end and max(self.end, cursor.start, cursor.stop),
            max(context.pools_ahead, 0),
        )
        self._joiner, self._held_from = Joiner(), cursor.held_from
        self._tally: _Tally | None = None
        self._examples, self._order, self._given = self._plan.sample, np.empty(0, int), 0
        self._barren_records, self._ends_in_window = 0, False

    def has_ended(self) -> bool:
        if self.end is None or self._task.maker.is_one_to_one:
            return self._is_at_end()
        return not len(self.coming_sizes())

    def coming_sizes(self) -> np.ndarray:
        """The tokens of each example that is left in the window. Empty only at the end."""
        while self._tally is None:
            if self._is_at_end():
                return np.empty(0, int)
            self._tally = self._make_window()
            if self._given >= len(self._tally.sizes):
                self._given = len(self._tally.sizes)
                self._advance(0)
        return self._tally.sizes[self._given :]

    def take(self, count: int) -> Iterator[Taken]:
        """The next `count` examples, or as many as are left."""
        while count and (left := len(self.coming_sizes())):
            first, stop = self._given, self._given + min(count, left)
            if len(self._order):
                examples = self._examples.take(self._order[first:stop])
            else:
                examples = self._examples.slice(first, stop)
            count -= stop - first
            yield self._advance(stop - first), examples

    def _advance(self, count: int) -> Span:
        assert self._tally is not None
        span = Span(self._track, self.cursor, self._tally, self._given, self._given + count)
        self.cursor, self._given = span.after(), span.stop
        if span.stop == len(span.tally.sizes):
            self._tally, self._examples = None, self._plan.sample
        return span

    def _is_at_end(self) -> bool:
        is_past = self.end is not None and self.cursor.start >= self.end and not self.cursor.held
        return is_past or self._ends_in_window

    def _make_window(self) -> _Tally:
        maker, cursor, end = self._task.maker, self.cursor, self.end
        if self._joiner.held != cursor.held:
            self._hold_again()
        start, stop = cursor.start, cursor.stop or self._edges_after(cursor.start)[0]
        if end is not None and not cursor.stop:
            stop = max(start, min(stop, end))
        if start < stop:
            parts = list(self._chunks(start, stop, "rest"))
        else:  # at the end, what is still held comes as one short example
            parts = [self._finish(maker.no_records(), start, "nothing")]

        self._examples, self._given = (
            Examples.concatenate([p.examples for p in parts]),
            cursor.given,
        )
        count = len(self._examples)
        if self._plan.settings.task_ids:
            ids = np.full(count, self._plan.task_id(self._task.cached.name), np.int32)
            self._examples = self._examples.with_columns({TASK_COLUMN: ids})
        self._order = np.empty(0, int)
        if self._plan.settings.shuffle and (maker.steps or maker.splits):
            self._order = self._shuffled(count, start, stop)
        following = Cursor(
            stop, 0, 0, self._held_from if self._joiner.held else 0, self._joiner.held
        )
        dropped = add_losses(*(part.dropped for part in parts))
        if end is not None and max(start, end) < stop:  # the run went on with fewer epochs
            count = count * max(end - start, 0) // (stop - start)
            # The window stays open, so that its rest still comes if the limit is raised again.
            following, dropped = replace(cursor, given=max(count, cursor.given)), {}
            self._ends_in_window = True
        picked = self._order[:count] if len(self._order) else slice(count)

        counts = token_counts(self._examples, self._plan.features)
        sizes = sum(counts.values(), np.zeros(len(self._examples), int))
        cuts = {
            name: np.concatenate([p.cuts.get(name, np.zeros(len(p.examples), int)) for p in parts])
            for name in {name: None for part in parts for name in part.cuts}
        }
        return _Tally(
            0 if maker.is_one_to_one else stop,
            sizes[picked],
            {name: cut[picked] for name, cut in cuts.items()},
            dropped,
            following,
        )

    def _hold_again(self) -> None:
        """After a resume, makes the ids again that the last window left for this one."""
        collections.deque(self._chunks(self.cursor.held_from, self.cursor.start, "all"), 0)
        self._joiner.keep_last(self.cursor.held)
        self._held_from = self.cursor.held_from

    def _chunks(self, start: int, stop: int, holding: Holding) -> Iterator[Fitted]:
        while start < stop:
            edge = min(self._edges_after(start)[1], stop)
            fitted = self._finish(self._records.read(start, edge), start, holding)
            if self._joiner.held <= self._joiner.added:
                self._held_from = start
            self._count_barren(0 if len(fitted.examples) or self._joiner.added else edge - start)
            yield fitted
            start = edge

    def _finish(self, stored: Examples, start: int, holding: Holding) -> Fitted:
        self._joiner.expect(holding)
        return self._task.maker.finish(stored, self._plan.columns, self._salt(start), self._joiner)

    def _count_barren(self, records: int) -> None:
        self._barren_records = records and self._barren_records + records
        limit = _BARREN_EPOCHS * max(self._task.records, self._window_records)
        if self.end is None and self._barren_records > limit:
            raise DataError(
                f"task {self._task.cached.name}: the read-time steps or `too_long` drop every "
                "example, so an endless read would wait for ever. Change them or the lengths."
            )

    def _edges_after(self, position: int) -> tuple[int, int]:
        """Where the window ends that holds this position, and where the chunk within it does.

        A window is an equal part of an epoch, or some whole epochs of a small task.
        """
        lane, records = self._lane, self._task.records
        epochs = max(1, self._window_records * lane.num_shards // records)
        epoch = (position * lane.num_shards + lane.index) // records // epochs * epochs
        edges = lane.count_before(epoch * records), lane.count_before((epoch + epochs) * records)
        window = edges if epochs > 1 else _part_around(position, *edges, self._window_records)
        if self._task.maker.is_one_to_one:
            return window[1], window[1]
        return window[1], _part_around(position, *window, chunk_records(self._task))[1]

    def _shuffled(self, count: int, start: int, stop: int) -> np.ndarray:
        """Within each epoch of the window, so that no text comes twice before all has come."""
        epochs = max(1, round((stop - start) * self._lane.num_shards / self._task.records))
        numbers = np.arange(count)
        hashes = mix(np.array([self._salt(start)], np.uint64), numbers)
        epoch_of = (numbers * epochs // max(count, 1)).astype(np.uint64)
        bits = np.uint64(epochs.bit_length())
        return np.argsort(epoch_of << (np.uint64(64) - bits) | hashes >> bits)

    def _salt(self, start: int) -> int:
        seed, lane = str(self._plan.settings.seed), self._lane
        return salt_of(self._task.cached.name, seed, lane.index, lane.num_shards, start)


def _part_around(position: int, start: int, stop: int, most: int) -> tuple[int, int]:
    """The edges of the part that holds a position, if a range is cut into equal parts."""
    size = -((start - stop) // -((start - stop) // most))
    first = position - (position - start) % size
    return first, min(first + size, stop)
