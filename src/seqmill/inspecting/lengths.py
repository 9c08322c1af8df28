"""What a feature's length histogram says: percentiles, and what trimming would cut."""

import bisect
import itertools

from msgspec import Struct

from seqmill.cache.manifest import FeatureCounts, FeatureInfo

PERCENTILES = (50, 90, 99)


class Trimming(Struct, frozen=True):
    """Exact for lengths up to 4,096. Beyond, the histogram's lengths are off by under 1/128."""

    length: int
    examples: int
    example_share: float
    tokens: int
    token_share: float


class FeatureSummary(Struct, frozen=True):
    """Of stored ids, so before read-time steps. Lengths include BOS but not the final EOS."""

    tokens: int
    trained: int  # the tokens that no loss mask leaves out
    mean: float
    percentiles: dict[int, int]
    longest: int
    unknown: int
    unknown_share: float
    histogram: dict[int, int]
    trimmed: Trimming | None


def summarize_feature(
    counts: FeatureCounts, feature: FeatureInfo, length: int | None
) -> FeatureSummary:
    histogram = dict(sorted(counts.histogram.items()))
    lengths, running = list(histogram) or [0], list(itertools.accumulate(histogram.values()))
    examples = sum(histogram.values())
    return FeatureSummary(
        tokens=counts.tokens,
        trained=counts.tokens - counts.untrained,
        mean=share(counts.tokens, examples),
        percentiles={
            percent: min(
                lengths[bisect.bisect_left(running, examples * percent / 100)], counts.longest
            )
            for percent in PERCENTILES
        },
        longest=counts.longest,
        unknown=counts.unknown,
        unknown_share=share(counts.unknown, counts.tokens),
        histogram=histogram,
        trimmed=None if length is None else _trimming(counts, feature, length),
    )


def gets_eos(feature: FeatureInfo) -> bool:
    return feature.add_eos and feature.vocabulary.eos_id is not None


def share(part: float, whole: float) -> float:
    return part / whole if whole else 0.0


def _trimming(counts: FeatureCounts, feature: FeatureInfo, length: int) -> Trimming:
    room = length - gets_eos(feature)  # trimming keeps EOS
    examples = tokens = 0
    if counts.longest > room:
        examples = sum(count for each, count in counts.histogram.items() if each > room)
        # Counting what is kept, not what is cut, leaves the rounded long lengths out of the sum.
        kept = sum(min(each, room) * count for each, count in counts.histogram.items())
        tokens = max(counts.tokens - kept, examples)
    total = sum(counts.histogram.values())
    return Trimming(length, examples, share(examples, total), tokens, share(tokens, counts.tokens))
