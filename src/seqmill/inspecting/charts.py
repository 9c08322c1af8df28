"""Works out the bars and ticks of the report's length histograms. report.html draws them."""

import dataclasses
import itertools

import numpy as np

from seqmill.inspecting.lengths import FeatureSummary

_MOST_BARS = 50
_MOST_STEPS = 5  # between the ticks of the axis


@dataclasses.dataclass(frozen=True)
class Histogram:
    heights: list[int]  # examples in each bar
    ticks: list[str]  # evenly spaced, from the left edge to the right


def histogram_of(feature: FeatureSummary) -> Histogram:
    # One long example must not squeeze the rest, so the last bar takes all beyond the axis.
    reach = max(min(feature.longest, 2 * feature.percentiles[99]) + 1, _MOST_STEPS)
    round_steps = (digit * 10**power for power in itertools.count() for digit in (1, 2, 5))
    step = next(each for each in round_steps if each * _MOST_STEPS >= reach)
    ticks = range(0, reach + step, step)
    end = ticks[-1]
    # Bars of unequal numbers of lengths would look like a comb.
    bars = next(count for count in range(_MOST_BARS, 0, -1) if end % count == 0)
    lengths = np.minimum(list(feature.histogram), end - 1)
    heights, _ = np.histogram(lengths, bars, (0, end), weights=list(feature.histogram.values()))
    labels = [f"{tick:,}" for tick in ticks]
    labels[-1] += "+" * (feature.longest >= end)
    return Histogram(heights.tolist(), labels)
