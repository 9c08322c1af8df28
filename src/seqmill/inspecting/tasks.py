"""The figures of one cached task."""

from collections.abc import Mapping

from msgspec import Struct

from seqmill.cache.dropped_examples import DroppedExample
from seqmill.cache.manifest import SkippedRecord
from seqmill.inspecting.lengths import FeatureSummary, summarize_feature
from seqmill.inspecting.samples import Sample, Sampler
from seqmill.reading.cached_task import CachedTask


class SplitSummary(Struct, frozen=True):
    """`read + added - sum(dropped.values()) == examples`."""

    read: int
    added: int
    dropped: dict[str, int]  # by reason, the most frequent first
    examples: int
    tokens: int
    shards: int
    bytes: int
    shuffled: bool
    features: dict[str, FeatureSummary]
    groups: dict[str, int]  # the largest first
    first_skipped: list[SkippedRecord]
    first_duplicates: list[DroppedExample]
    samples: list[Sample]


class TaskSummary(Struct, frozen=True):
    splits: dict[str, SplitSummary] = {}
    read_time_steps: list[str] = []
    build: str | None = None
    problem: str | None = None  # why the task cannot be read


def summarize_task(
    task: CachedTask, only_split: str | None, lengths: Mapping[str, int], sampler: Sampler
) -> TaskSummary:
    steps = [step.name for step in task.manifest.token_preprocessors]
    # Trimming comes after the steps, so stored lengths do not say what it would cut.
    lengths = {} if steps else lengths
    splits = {
        name: _summarize_split(task, name, lengths, sampler)
        for name in task.splits
        if only_split in (None, name)
    }
    return TaskSummary(splits, steps, task.build)


def _summarize_split(
    task: CachedTask, name: str, lengths: Mapping[str, int], sampler: Sampler
) -> SplitSummary:
    task.shards(name)  # refuses files that are missing or cut short
    split = task.manifest.splits[name]
    counts = split.counts
    return SplitSummary(
        read=counts.read,
        added=counts.added,
        dropped=_largest_first(counts.dropped),
        examples=counts.examples,
        tokens=task.num_tokens(name),
        shards=len(split.shards),
        bytes=task.num_bytes(name),
        shuffled=split.shuffled,
        features={
            feature: summarize_feature(each, task.manifest.features[feature], lengths.get(feature))
            for feature, each in counts.features.items()
        },
        groups=_largest_first(counts.groups),
        first_skipped=split.first_skipped,
        first_duplicates=sampler.duplicates_of(task, name),
        samples=sampler.first_of(task, name),
    )


def _largest_first(counts: Mapping[str, int]) -> dict[str, int]:
    return dict(sorted(counts.items(), key=lambda item: -item[1]))
