"""One lane's rows: its mixed examples, converted a window at a time."""

import collections
import dataclasses
import itertools
import math
from collections.abc import Iterator, Sequence

import numpy as np

from seqmill.columns.examples import Examples
from seqmill.hashing import mix, salt_of
from seqmill.ragged import Ragged, offsets_of
from seqmill.reading.batching import Item, single_examples
from seqmill.reading.mixer import Draw, Mixer
from seqmill.reading.sizes import batch_window_rows
from seqmill.reading.state import Mark, Part, Place
from seqmill.reading.task_reader import LaneContext, TaskReader

# Changing any of these changes the packing, and so needs a new `state.VERSION`.
_MOST_EXAMPLES = 1 << 16
_LEAST_MEAN_TOKENS = 8  # down to which a window of long packed rows takes more examples than that
_GROWTH = 16  # bounds each draw by those before it, since nothing else tells the examples' size
_FULL = 0.8
_FEW_ROWS, _FULL_WITH_FEW_ROWS = 32, 0.99  # where a last row that is half empty would count


@dataclasses.dataclass(frozen=True, eq=False)
class Window:
    """Rows `first` to `stop` of a lane: not their content, but the place before each of them."""

    first: int
    stop: int
    end: Mark
    draws: Sequence[Draw] = ()  # if each example is one row
    with_row: np.ndarray | None = None  # which of them, if the converter left some out
    parts: Sequence[Part] = ()  # with packing, what the rows were made of

    def place_at(self, row: int) -> Place:
        given = row - self.first
        if row < self.stop and self.parts:
            return Place(self.end, row, list(self.parts), given)
        if row < self.stop and self.with_row is not None:
            given = int(np.flatnonzero(self.with_row)[given])
        for draw in self.draws if row < self.stop else ():
            if given <= len(draw):
                return Place(draw.shortened(given).end(), row)
            given -= len(draw)
        return Place(self.end, self.stop)


class Lane:
    """Gives rows by their number. It can skip ahead, and cannot go back."""

    def __init__(self, context: LaneContext, place: Place) -> None:
        self._context, self._plan = context, context.stream.plan
        self._mixer: Mixer | None = None
        self._has_ended, self._shift = False, place.shift
        self._singles: Iterator[Item] = iter(())
        self._next_single = self._singles_stop = 0
        self.window = Window(place.row, place.row, place.mark)
        self._rows, self._turn = self._plan.sample, 0
        if place.parts:
            examples = [
                examples
                for track, cursor, count, end in place.parts
                for _, examples in TaskReader(context, track, cursor, end).take(count)
            ]
            self._pack(place.row - place.given, place.mark, place.parts, examples)

    def has_row(self, row: int) -> bool:
        while row >= self.window.stop and not self._has_ended:
            self._next_window()
        return row < self.window.stop

    def rows(self, first: int, stop: float) -> Iterator[Examples]:
        """These rows, or as many as the lane has."""
        while first < stop and self.has_row(first):
            start = (first - self.window.first + self._turn) % len(self._rows)
            rows = self._rows.slice(start, start + int(min(stop, self.window.stop)) - first)
            first += len(rows)
            yield rows

    def single(self, row: int) -> Item | None:
        """One row as a dict. Rows that follow each other take far less time than through `rows`."""
        if row >= self._singles_stop:
            self._singles = iter(())  # which holds on to the last window
            if (rows := next(self.rows(row, math.inf), None)) is None:
                return None
            self._singles, self._singles_stop = single_examples(rows), row + len(rows)
        elif row > self._next_single:
            collections.deque(itertools.islice(self._singles, row - self._next_single), 0)
        self._next_single = row + 1
        return next(self._singles)

    def _next_window(self) -> None:
        self._rows, first = self._plan.sample, self.window.stop
        mixer = self._mixer or Mixer(self._context, self.window.end)
        draws, examples = self._fill(mixer)
        if not examples:
            self._has_ended = mixer.next_phase() is None
            self.window = Window(first, first, mixer.mark())
        elif self._plan.settings.row_per_example:
            bases = offsets_of(list(map(len, draws)))
            order = np.concatenate([d.order + base for d, base in zip(draws, bases, strict=False)])
            self._rows = self._plan.convert(mixed := _in_order(examples, order))
            with_row = self._plan.gives_row(mixed) if len(self._rows) < len(mixed) else None
            self.window = Window(first, first + len(self._rows), mixer.mark(), draws, with_row)
        else:
            spans = [span for draw in draws for span in draw.spans]
            by_track = sorted(zip(spans, examples, strict=True), key=lambda each: each[0].track)
            parts = []
            for track, group in itertools.groupby(by_track, lambda each: each[0].track):
                own = [span for span, _ in group]
                end = self._context.end_of(track)
                parts.append(Part(track, own[0].before, sum(map(len, own)), end))
            self._pack(first, mixer.mark(), parts, [each for _, each in by_track])
        self._mixer = mixer if self._context.pools_ahead >= 0 and not self._has_ended else None

    def _pack(self, first: int, end: Mark, parts: list[Part], examples: list[Examples]) -> None:
        """The rows follow from the parts alone, so they can be made again under other rates."""
        settings, lane = self._plan.settings, self._context.lane
        salt = salt_of(str(settings.seed), lane.index, first - self._shift)
        offsets = mix(np.array([salt], np.uint64), np.arange(len(parts))) / 2**64
        evenly = [
            (np.arange(part.examples) + offset) / max(part.examples, 1)
            for part, offset in zip(parts, offsets, strict=True)
        ]
        order = np.argsort(np.concatenate(evenly), kind="stable")
        self._rows = self._plan.convert(_in_order(examples, order))
        self.window = Window(first, first + len(self._rows), end, parts=parts)
        # Fitted rows run through the same pattern of long and short examples in every lane. Each
        # lane enters it somewhere else, so that a training step gets a fair sample.
        is_fitted = getattr(settings.feature_converter, "packing", None) == "fit"
        self._turn = salt % max(len(self._rows), 1) if is_fitted and lane.num_shards > 1 else 0

    def _fill(self, mixer: Mixer) -> tuple[list[Draw], list[Examples]]:
        """Draws until the window is nearly full or the phase ends."""
        draws, examples = [], []
        filled, asked, phase = 0.0, 0, mixer.next_phase()
        widest = max(1, sum(self._plan.settings.lengths.values()))
        enough = _FULL if self._capacity(widest) > _FEW_ROWS else _FULL_WITH_FEW_ROWS
        while phase is not None and filled < enough and mixer.next_phase() == phase:
            count = _GROWTH * asked or min(_GROWTH, math.ceil(self._capacity(widest)))
            if filled:
                count = min(count, math.ceil(asked * (1 - filled) / filled))
            draw, drawn = mixer.draw(count := min(count, _MOST_EXAMPLES))
            draws.append(draw)
            examples += drawn
            filled, asked = filled + self._part_filled(drawn), asked + count
        return draws, examples

    def _part_filled(self, drawn: list[Examples]) -> float:
        settings, count = self._plan.settings, sum(map(len, drawn))
        tokens = {
            name: sum(len(ids.values) for each in drawn if isinstance(ids := each[name], Ragged))
            for name, column in self._plan.sample.columns.items()
            if isinstance(column, Ragged)
        }
        most = _MOST_EXAMPLES
        widths = {name: length for name, length in settings.lengths.items() if name in tokens}
        if settings.feature_converter is None or not widths:
            filled = sum(tokens.values()) / self._capacity(1)
        elif getattr(settings.feature_converter, "pack", False):
            rows = max(tokens[name] / width for name, width in widths.items())
            filled = rows / self._capacity(width := sum(widths.values()))
            most = max(most, int(self._capacity(width) * width / _LEAST_MEAN_TOKENS))
        else:
            filled = count / self._capacity(sum(widths.values()))
        return max(filled, count / most)

    def _capacity(self, width: int) -> float:
        packed = getattr(self._plan.settings.feature_converter, "pack", False)
        return batch_window_rows(width, self._context.lane.num_shards, packed=packed)


def _in_order(parts: list[Examples], order: np.ndarray) -> Examples:
    examples = Examples.concatenate(parts)
    return examples if (np.diff(order) > 0).all() else examples.take(order)
