"""One host's part of the global stream.

The global stream takes one row from each lane in turn, and a step is its next `hosts * batch_size`
rows. They are sorted by lane and handed out in that order, so that a host touches few lanes. A lane
that has ended leaves its turns empty.
"""

import itertools
import math
from collections.abc import Callable, Generator, Mapping
from typing import Any, NamedTuple

import numpy as np
from msgspec.structs import replace

from seqmill.columns.examples import Examples
from seqmill.reading.batching import Batcher, Item
from seqmill.reading.lane import Lane, Window
from seqmill.reading.settings import ShardInfo
from seqmill.reading.state import VERSION, Place, State
from seqmill.reading.stream import Stream
from seqmill.reading.task_reader import LaneContext
from seqmill.reading.threads import Threads


class _Turn(NamedTuple):
    """Rows of one lane in one step, counted from the round in which the step begins."""

    lane: int
    first: int
    stop: int


class Host:
    """Keeps the host's place, which changes only when an item is given."""

    def __init__(
        self,
        stream: Stream,
        position: int = 0,
        places: Mapping[int, Place] | None = None,
        *,
        ended: bool = False,
        passed: int = 0,
    ) -> None:
        self.stream, self._position, self._has_ended, self._passed = stream, position, ended, passed
        self._is_new_run = places is None
        settings, lanes = stream.plan.settings, stream.lanes
        self._size = settings.batch_size or 1
        self._step = settings.shard_info.num_shards * self._size
        stride = math.gcd(self._step, lanes)
        offsets = range(position % stride, lanes, stride)
        self._turns = {offset: self._turns_at(offset, settings.shard_info) for offset in offsets}
        self._own = sorted({turn.lane for turns in self._turns.values() for turn in turns})
        # To end together, hosts count each other's rows, and so need each other's places.
        kept = range(lanes) if settings.equal_batches else self._own
        self._places = {lane: places[lane] for lane in kept if places and lane in places}
        self._reached: dict[int, tuple[Window, int]] = {}

    def own_places(self) -> list[Place]:
        return list(map(self._place, self._own))

    def state(self) -> State:
        places = [(lane, self._place(lane)) for lane in sorted({*self._places, *self._reached})]
        stream, read = self.stream, self.stream.plan.description
        state = State(VERSION, read, stream.lanes, list(stream.tracks), self._position, places)
        return replace(state, ended=self._has_ended, passed=self._passed)

    def items(self) -> Generator[Item, None, None]:
        with Threads() as threads:
            lanes = _Lanes(lambda lane: self._open(lane, threads))
            batched = self.stream.plan.settings.batch_size is not None
            yield from self._batches(lanes) if batched else self._singles(lanes)
            self._reached |= {n: (lane.window, lane.window.stop) for n, lane in lanes.items()}
            if self.stream.plan.settings.equal_batches:
                yield from self._empty_batches(threads)
            self._has_ended = True

    def chunks(self) -> Generator[Examples, None, None]:
        """The rows that `items` gives one by one, but several at once where they are neighbours."""
        with Threads() as threads:
            lanes = _Lanes(lambda lane: self._open(lane, threads))
            if self._step == self.stream.lanes:
                yield from lanes[self._own[0]].rows(0, math.inf)
                return
            while self._has_rows(lanes):
                yield from self._rows_of_step(lanes)
                self._position += self._step

    def _singles(self, lanes: "_Lanes") -> Generator[Item, None, None]:
        reached, count = self._reached, self.stream.lanes
        while True:
            rounds, offset = divmod(self._position, count)
            ((number, first, _),) = self._turns[offset]
            lane = lanes[number]
            if (item := lane.single(rounds + first)) is None and not self._has_rows(lanes):
                return
            self._position += self._step
            reached[number] = lane.window, rounds + first + 1
            if item is None:
                self._passed += 1
            else:
                yield item

    def _batches(self, lanes: "_Lanes") -> Generator[Item, None, None]:
        batcher = Batcher(self.stream.plan, self._size)
        while (parts := self._rows_of_step(lanes)) or self._has_rows(lanes):
            batch = batcher.batch(parts)
            rounds, offset = divmod(self._position, self.stream.lanes)
            for number, _, stop in self._turns[offset]:
                self._reached[number] = lanes[number].window, rounds + stop
            self._position += self._step
            if parts or self._step > self._size:  # an empty batch keeps this host in step
                yield batch

    def _empty_batches(self, threads: Threads) -> Generator[Item, None, None]:
        lanes, batcher = self.stream.lanes, Batcher(self.stream.plan, self._size)
        last = max((self._length(lane, threads) - 1) * lanes + lane for lane in range(lanes))
        while self._position <= last:
            self._position += self._step
            yield batcher.batch([])

    def _rows_of_step(self, lanes: "_Lanes") -> list[Examples]:
        rounds, offset = divmod(self._position, self.stream.lanes)
        turns = self._turns[offset]
        rows = (lanes[lane].rows(rounds + first, rounds + stop) for lane, first, stop in turns)
        return list(itertools.chain.from_iterable(rows))

    def _has_rows(self, lanes: "_Lanes") -> bool:
        count = self.stream.lanes
        return any(lanes[n].has_row(next_row(n, count, self._position)) for n in self._own)

    def _length(self, number: int, threads: Threads) -> int:
        """How many rows a lane has in all. Unless that follows from the counts, it is read."""
        stream, place = self.stream, self._place(number)
        plan, part = stream.plan, ShardInfo(number, stream.lanes)
        is_plain = all(task.maker.is_one_to_one for task in plan.tasks.values())
        keeps_count = plan.settings.row_per_example and plan.gives_row(plan.sample) is None
        if is_plain and keeps_count and len(plan.phases) == 1:
            left = (
                (task.end_in(part, plan.settings.num_epochs) or 0)
                - place.mark.cursors[stream.track_of[name]].start
                for name, task in plan.tasks.items()
            )
            return place.row + sum(max(each, 0) for each in left)
        lane = self._open(number, threads)
        while lane.has_row(lane.window.stop):
            pass
        return lane.window.stop

    def _open(self, number: int, threads: Threads) -> Lane:
        # Not before the first row, since `set_state` is called on the iterator of a new run.
        for task in self.stream.plan.tasks.values() if self._is_new_run else ():
            task.cached.check_is_newest()
        lane, ahead = ShardInfo(number, self.stream.lanes), self.stream.pools_ahead(len(self._own))
        return Lane(LaneContext(self.stream, lane, threads, ahead), self._place(number))

    def _place(self, lane: int) -> Place:
        start = self._places.get(lane) or self.stream.first_place()
        if lane in self._reached:
            return replace(Window.place_at(*self._reached[lane]), shift=start.shift)
        return start

    def _turns_at(self, offset: int, host: ShardInfo) -> list[_Turn]:
        """This host's rows in a step whose first row is that of the lane `offset`."""
        count = self.stream.lanes
        firsts = next_row(np.arange(count), count, offset)
        rows = next_row(np.arange(count), count, offset + self._step) - firsts
        before = np.cumsum(rows) - rows - host.index * self._size
        low, high = np.clip(-before, 0, rows), np.clip(self._size - before, 0, rows)
        table = np.column_stack([np.arange(count), firsts + low, firsts + high])[low < high]
        return [_Turn(*turn) for turn in table.tolist()]


class _Lanes(dict[int, Lane]):
    """Opens each lane when it is first needed."""

    def __init__(self, open_lane: Callable[[int], Lane]) -> None:
        self._open = open_lane

    def __missing__(self, number: int) -> Lane:
        return self.setdefault(number, self._open(number))


def next_row(lane: Any, lanes: int, position: int) -> Any:
    """How many turns a lane, or each of an array, has had before a position of the stream."""
    return -((lane - position) // lanes)
