"""Draws a lane's examples from its tasks, in the shares of the phase that it is in.

The examples that come do not depend on how many are drawn at once, so a lane can stop, and take
other rates, between any two.
"""

import dataclasses
import heapq
import math
from collections.abc import Iterator, Mapping

import numpy as np
from msgspec.structs import replace

from seqmill.columns.examples import Examples
from seqmill.hashing import salt_of
from seqmill.ragged import offsets_of
from seqmill.reading.plan import Phase
from seqmill.reading.schedule import Schedule
from seqmill.reading.state import Mark
from seqmill.reading.task_reader import LaneContext, Span, Taken, TaskReader

# The slots of a task that has run out stay empty. The schedule is made anew without such tasks only
# after every so many slots, since a thousand tasks may run out one after another.
_SLOTS_PER_SCHEDULE = 1 << 16


@dataclasses.dataclass(frozen=True, eq=False)
class Draw:
    """Which examples came after a mark. Number i of them is `order[i]` of the spans end to end."""

    start: Mark
    spans: list[Span]
    order: np.ndarray
    slots: np.ndarray | None  # the slot of the schedule for each; None with shares of tokens

    def __len__(self) -> int:
        return len(self.order)

    def sizes(self) -> np.ndarray:
        return np.concatenate([np.empty(0, int), *(span.sizes for span in self.spans)])[self.order]

    def shortened(self, count: int) -> "Draw":
        """The first `count` examples, which are the first few of each span."""
        chosen = np.sort(self.order[:count])
        counts = np.diff(chosen.searchsorted(offsets_of(list(map(len, self.spans))))).tolist()
        spans = list(map(Span.shortened, self.spans, counts))
        slots = None if self.slots is None else self.slots[:count]
        return Draw(self.start, spans, chosen.searchsorted(self.order[:count]), slots)

    def served(self) -> list[int]:
        """`Mark.served` after these examples."""
        served = list(self.start.served)
        for span in self.spans if served else ():
            served[span.track] += int(_weights(span.sizes).sum())
        return served

    def end(self) -> Mark:
        mark = self.start
        cursors = list(mark.cursors)
        for span in filter(len, self.spans):
            cursors[span.track] = span.after()
        drawn = mark.drawn + (0 if self.slots is None else int(self.slots.max(initial=-1)) + 1)
        tokens = mark.tokens + int(self.sizes().sum())
        return replace(mark, cursors=cursors, tokens=tokens, drawn=drawn, served=self.served())


class Mixer:
    def __init__(self, context: LaneContext, mark: Mark) -> None:
        self._context, self._phases = context, context.stream.plan.phases
        self._readers: dict[int, TaskReader] = {}
        self._shares: dict[int, float] = {}  # by track
        self._move_to(mark)

    def mark(self) -> Mark:
        cursors = list(self._mark.cursors)
        for track, reader in self._readers.items():
            cursors[track] = reader.cursor
        return replace(self._mark, cursors=cursors)

    def next_phase(self) -> int | None:
        """The phase of the next example, or None if there is none.

        A phase also ends when all its tasks have run out.
        """
        while self._mark.phase < len(self._phases):
            tokens_left = self._tokens_left()
            if tokens_left > 0 and not all(self._reader(t).has_ended() for t in self._shares):
                return self._mark.phase
            if self._mark.phase + 1 == len(self._phases):
                break
            self._move_to(Mark(self.mark().cursors, self._mark.tokens, self._mark.phase + 1))
        return None

    def draw(self, count: int) -> tuple[Draw, list[Examples]]:
        """About `count` examples of the phase that `next_phase` gave, and those of each span."""
        by_tokens = self._phase.unit == "tokens" and len(self._shares) > 1
        draw, examples, self._mark = (self._by_tokens if by_tokens else self._by_examples)(count)
        delivered, left = np.cumsum(draw.sizes()), self._tokens_left()
        if len(draw) and delivered[-1] >= left:
            draw = draw.shortened(int(delivered.searchsorted(left)) + 1)
            examples = [e.slice(0, len(span)) for e, span in zip(examples, draw.spans, strict=True)]
            self._move_to(draw.end())
        elif len(draw):
            self._mark = replace(self._mark, tokens=self._mark.tokens + int(delivered[-1]))
        return draw, examples

    @property
    def _phase(self) -> Phase:
        return self._phases[self._mark.phase]

    def _tokens_left(self) -> float:
        """Until the next phase. Each lane counts its own tokens, against its part of the total."""
        if self._mark.phase + 1 == len(self._phases):
            return math.inf
        total = self._phases[self._mark.phase + 1].after_tokens
        return -(-total // self._context.lane.num_shards) - self._mark.tokens

    def _move_to(self, mark: Mark) -> None:
        self._mark, track_of = mark, self._context.stream.track_of
        self._shares = {track_of[name]: share for name, share in self._phase.shares.items()}
        self._token_groups = [
            {track_of[name]: share for name, share in group.items()}
            for group in self._phase.token_groups
        ]
        self._readers = {
            track: reader
            for track, reader in self._readers.items()
            if track in self._shares and reader.cursor == mark.cursors[track]
        }
        self._schedule: Schedule[int] | None = None
        self._due: dict[int, float] = {}
        if self._context.pools_ahead >= 0:
            for track in self._shares:
                self._reader(track)  # which starts to fetch, so that all tasks do so at once

    def _reader(self, track: int) -> TaskReader:
        if track not in self._readers:
            cursor, end = self._mark.cursors[track], self._context.end_of(track)
            self._readers[track] = TaskReader(self._context, track, cursor, end)
        return self._readers[track]

    def _by_examples(self, count: int) -> tuple[Draw, list[Examples], Mark]:
        if len(self._shares) > 1 and self._context.stream.plan.has_limits:
            if self._mark.drawn % _SLOTS_PER_SCHEDULE == 0:
                ended = [track for track in self._shares if self._reader(track).has_ended()]
                if ended != self._mark.omitted:
                    self._mark, self._schedule = replace(self._mark, omitted=ended, drawn=0), None
            count = min(count, _SLOTS_PER_SCHEDULE - self._mark.drawn % _SLOTS_PER_SCHEDULE)
        start = self.mark()
        if self._schedule is None:
            omitted = set(start.omitted)
            shares = {track: each for track, each in self._shares.items() if track not in omitted}
            self._schedule = Schedule(shares, self._context.lane)
        taken: list[Taken] = []
        used = [np.empty(0, int)]
        scheduled = self._schedule.slots(start.drawn, count)
        if self._token_groups:
            start = replace(start, served=start.served or [0] * len(start.cursors))
        for shares in self._token_groups:
            own_slots = {track: scheduled.pop(track) for track in shares if track in scheduled}
            for own, won in self._share_slots(own_slots, shares, list(start.served)):
                taken += own
                used.append(np.array(won))
        for track, slots in scheduled.items():
            own = list(self._reader(track).take(len(slots)))
            taken += own
            used.append(slots[: sum(len(span) for span, _ in own)])
        slots = np.concatenate(used)
        order = np.argsort(slots)
        draw = Draw(start, [span for span, _ in taken], order, slots[order])
        end = replace(start, drawn=start.drawn + count, served=draw.served())
        return draw, [examples for _, examples in taken], end

    def _share_slots(
        self, scheduled: Mapping[int, np.ndarray], shares: Mapping[int, float], served: list[int]
    ) -> Iterator[tuple[list[Taken], list[int]]]:
        """Gives each slot of a group's tasks to the one whose example is due first.

        Yields examples with their slots. The slots of a task that has run out still stay empty.
        """
        if not scheduled:
            return
        slots = np.concatenate(list(scheduled.values()))
        owners = np.repeat(list(scheduled), list(map(len, scheduled.values())))
        order = np.argsort(slots)

        def coming(track: int) -> list[float]:
            return self._coming(track, served, shares[track])[: len(slots)].tolist()

        due = {track: coming(track) for track in shares}
        won: dict[int, list[int]] = {track: [] for track in shares}
        queue = sorted((due[track][0], track) for track in shares)
        for slot, owner in zip(slots[order].tolist(), owners[order].tolist(), strict=True):
            if due[owner][0] == math.inf:
                continue
            track = queue[0][1]
            won[track].append(slot)
            if len(won[track]) == len(due[track]):  # to see further, these have to be taken
                taken = list(self._reader(track).take(len(won[track])))
                served[track] += int(_weights(taken[0][0].sizes).sum())
                yield taken, won[track]
                due[track], won[track] = coming(track), []
            heapq.heapreplace(queue, (due[track][len(won[track])], track))
        for track, own in won.items():
            if own:
                yield list(self._reader(track).take(len(own))), own

    def _by_tokens(self, count: int) -> tuple[Draw, list[Examples], Mark]:
        """Merges the tasks by when each example is due: its task's tokens so far over its share.

        So a task's tokens stay within about one example of its share, however long those are.
        """
        start = self.mark()
        start = replace(start, served=start.served or [0] * len(start.cursors))
        served = list(start.served)
        if not self._due:
            self._due = {
                track: self._coming(track, served, share)[0]
                for track, share in self._shares.items()
            }
        flow = sum(self._shares[track] for track, due in self._due.items() if due < math.inf)
        horizon = min(self._due.values()) + count * self._phase.tokens_per_example / flow
        taken: list[Taken] = []
        times = []
        for track in [track for track, due in self._due.items() if due <= horizon]:
            due = self._coming(track, served, self._shares[track])
            while ready := int(due.searchsorted(horizon, "right")):
                taken += self._reader(track).take(ready)
                times.append(due[:ready])
                served[track] += int(_weights(taken[-1][0].sizes).sum())
                due = self._coming(track, served, self._shares[track])
            self._due[track] = due[0]
        order = np.argsort(np.concatenate(times), kind="stable")
        draw = Draw(start, [span for span, _ in taken], order, None)
        return draw, [examples for _, examples in taken], replace(start, served=served)

    def _coming(self, track: int, served: list[int], share: float) -> np.ndarray:
        """When each example that is left in the task's window is due; never, if it has run out."""
        weights = _weights(self._reader(track).coming_sizes())
        if not len(weights):
            return np.array([math.inf])
        # An example is due part of the way through its tokens. That part differs between lanes, or
        # they would all turn to the same task at the same step.
        name = self._context.stream.tracks[track].task
        early = salt_of(name, self._context.lane.index) / 2**64 * weights
        return (served[track] + np.cumsum(weights) - early) / share


def _weights(sizes: np.ndarray) -> np.ndarray:
    return np.maximum(sizes, 1)  # or a task of empty examples would always be due
