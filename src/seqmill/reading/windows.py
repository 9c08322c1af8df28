"""Cuts the mixed examples into windows, and converts each into rows."""

import dataclasses
import math
from collections.abc import Generator

from seqmill.columns.examples import Examples
from seqmill.ragged import Ragged
from seqmill.reading.mixer import Mixer
from seqmill.reading.plan import Plan
from seqmill.reading.state import Cursor, Mark
from seqmill.reading.threads import Threads

# Changing any of these changes the packing, and so needs a new `state.VERSION`.
_TOKENS = 1 << 19
_LEAST_PACKED_ROWS = 128  # each window ends in a row that is partly empty
_MOST_EXAMPLES = 1 << 16
_GROWTH = 16  # bounds each draw by those before it, since nothing else tells the examples' size
_FULL = 0.8


@dataclasses.dataclass(frozen=True, eq=False)
class Window:
    """The same start always gives the same rows."""

    start: Mark
    end: Mark
    rows: Examples


def read_windows(plan: Plan, start: Mark) -> Generator[Window, None, None]:
    with Threads() as threads:
        mixer = Mixer(plan, threads, start)
        while not mixer.has_ended:
            rows = convert(plan, _fill_window(plan, mixer))
            end = mixer.mark()
            yield Window(start, end, rows)
            start = end


def first_mark(plan: Plan) -> Mark:
    return Mark([Cursor()] * len(plan.tasks))


def convert(plan: Plan, examples: Examples) -> Examples:
    if (converter := plan.settings.feature_converter) is None:
        return examples
    return Examples(dict(converter.convert(examples, plan.settings.lengths, plan.features)))


def _fill_window(plan: Plan, mixer: Mixer) -> Examples:
    parts, filled, drawn = [], 0.0, 0
    while filled < _FULL and not mixer.has_ended:
        count = _GROWTH * max(drawn, 1)
        if filled:
            count = min(count, math.ceil(drawn * (1 - filled) / filled))
        parts.append(mixer.draw(min(count, _MOST_EXAMPLES)))
        filled += _fill(plan, parts[-1])
        drawn += len(parts[-1])
    return Examples.concatenate(parts)


def _fill(plan: Plan, examples: Examples) -> float:
    """The part of a window that these examples take up."""
    converter, lengths = plan.settings.feature_converter, plan.settings.lengths
    tokens = {
        name: len(column.values)
        for name, column in examples.columns.items()
        if isinstance(column, Ragged)
    }
    widths = {name: lengths[name] for name in tokens if name in lengths}
    if converter is None or not widths:
        fill = sum(tokens.values()) / _TOKENS
    elif getattr(converter, "pack", False):
        rows = max(tokens[name] / width for name, width in widths.items())
        fill = rows / max(_LEAST_PACKED_ROWS, _TOKENS / sum(widths.values()))
    else:
        fill = len(examples) * sum(widths.values()) / _TOKENS
    return max(fill, len(examples) / _MOST_EXAMPLES)
