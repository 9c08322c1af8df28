"""Counts examples and tokens, adds the counts up, and refuses totals that show a loss."""

import collections
from collections.abc import Iterable, Mapping, Sequence
from typing import TypeVar

import msgspec
import numpy as np

from seqmill.building.tokenizing import Tokenized, distinct_labels
from seqmill.cache.manifest import Counts, FeatureCounts, SkippedRecord
from seqmill.columns.ledger import BAD_RECORDS_KEPT, BLANK_REASONS, BadRecord, Ledger
from seqmill.columns.tokens import Tokens
from seqmill.errors import DataError
from seqmill.sources.base import DataSource, Split
from seqmill.spec.task import Task
from seqmill.vocabularies import Vocabulary

MAX_GROUPS = 100_000

_FEWEST_FOR_A_SHARE = 1000  # records. In a smaller split, one bad record is already a large share.
# The histogram has a bin for each length up to here. Longer ones are rounded up to their top bits.
_EXACT_UP_TO = 4096
_KEPT_BITS = 8

K = TypeVar("K", int, str)


class Tally(msgspec.Struct, frozen=True):
    """The counts of any part of a split, and the first bad records that were skipped there."""

    counts: Counts = Counts()
    first_bad: list[BadRecord] = []


def count_batch(task: Task, tokenized: Tokenized) -> Counts:
    groups: collections.Counter[str] = collections.Counter()
    if task.count_by:
        labels, which = distinct_labels(tokenized.batch, task.count_by)
        for label, count in zip(labels, np.bincount(which).tolist(), strict=True):
            groups[" ".join(label)] += count
    features = {
        name: _count_ids(ids, task.stored_features[name].vocabulary)
        for name, ids in tokenized.ids.items()
    }
    return Counts(examples=len(tokenized.batch), features=features, groups=dict(groups))


def tally_ledger(ledger: Ledger, made: Sequence[Counts]) -> Tally:
    """`made` counts the batches that came out of the steps which kept this ledger."""
    taken_in = Counts(ledger.read, ledger.added, dict(ledger.dropped), ledger.bad)
    return Tally(_add_counts([taken_in, *made]), ledger.first_bad)


def add_tallies(parts: Sequence[Tally]) -> Tally:
    bad = sorted(each for part in parts for each in part.first_bad)
    return Tally(_add_counts([part.counts for part in parts]), bad[:BAD_RECORDS_KEPT])


def checked_total(
    source: DataSource, split: Split, parts: Sequence[Tally]
) -> tuple[Counts, list[SkippedRecord]]:
    """The whole split's counts, and where its first skipped records lie."""
    total = add_tallies(parts)
    skipped = located(source, split, total.first_bad)
    source.check_total(split, total.counts.read)
    _check_counts(source, total.counts, skipped)
    return total.counts, skipped


def located(source: DataSource, split: Split, bad: Sequence[BadRecord]) -> list[SkippedRecord]:
    places = source.locate_all(split, [(each.file, each.offset) for each in bad])
    return [SkippedRecord(at, each.problem) for at, each in zip(places, bad, strict=True)]


def _check_counts(source: DataSource, counts: Counts, skipped: list[SkippedRecord]) -> None:
    drops = ", ".join(f"{count:,} {reason}" for reason, count in counts.dropped.items()) or "none"
    first = f"\nThe first bad record is {skipped[0].place}: {skipped[0].problem}" if skipped else ""
    if counts.read + counts.added - sum(counts.dropped.values()) != counts.examples:
        raise DataError(
            f"the counts do not add up: {counts.read:,} read, {counts.added:,} added and "
            f"{counts.examples:,} left; dropped: {drops}.\n"
            "A preprocessor class must drop and add examples through its ledger."
        )
    records = counts.read - sum(counts.dropped.get(reason, 0) for reason in BLANK_REASONS)
    if records >= _FEWEST_FOR_A_SHARE and counts.bad > source.max_bad_share * records:
        raise DataError(
            f"{counts.bad:,} of {records:,} records are bad, more than "
            f"{source.max_bad_share * 100:g}%.{first}\n"
            "Fix the data, or raise `max_bad_share` on the source."
        )
    if not counts.examples:
        raise DataError(
            f"no example is left of {counts.read:,} records read; dropped: {drops}.{first}\n"
            "Check the files and the preprocessors, or remove the split."
        )


def _add_counts(parts: Sequence[Counts]) -> Counts:
    groups = _add_maps(part.groups for part in parts)
    if len(groups) > MAX_GROUPS:
        raise DataError(
            f"the `count_by` columns have more than {MAX_GROUPS:,} different values.\n"
            "Count by columns with few values, such as languages or labels."
        )
    return Counts(
        read=sum(part.read for part in parts),
        added=sum(part.added for part in parts),
        dropped=_add_maps(part.dropped for part in parts),
        bad=sum(part.bad for part in parts),
        examples=sum(part.examples for part in parts),
        features={
            name: _add_features([part.features[name] for part in parts if name in part.features])
            for name in sorted({name for part in parts for name in part.features})
        },
        groups=groups,
    )


def _count_ids(ids: Tokens, vocabulary: Vocabulary) -> FeatureCounts:
    def positions_of(id_: int | None) -> np.ndarray:
        return np.zeros(0, int) if id_ is None else np.flatnonzero(ids.values == id_)

    plain_lengths = ids.lengths
    for special in {vocabulary.pad_id, vocabulary.eos_id}:
        plain_lengths = plain_lengths - np.diff(np.searchsorted(positions_of(special), ids.offsets))
    lengths, examples = np.unique(_histogram_bins(ids.lengths), return_counts=True)
    return FeatureCounts(
        tokens=len(ids.values),
        longest=int(ids.lengths.max()),
        unknown=len(positions_of(vocabulary.unk_id)),
        histogram=dict(zip(lengths.tolist(), examples.tolist(), strict=True)),
        plain_tokens=int(plain_lengths.sum()),
        plain_longest=int(plain_lengths.max()),
        untrained=0 if ids.mask is None else int(np.count_nonzero(~ids.mask)),
    )


def _histogram_bins(lengths: np.ndarray) -> np.ndarray:
    if lengths.max() <= _EXACT_UP_TO:
        return lengths
    bit_lengths = np.frexp(lengths)[1].astype(np.int64)
    width = 1 << np.where(lengths > _EXACT_UP_TO, bit_lengths - _KEPT_BITS, 0)
    return -(-lengths // width) * width


def _add_features(parts: Sequence[FeatureCounts]) -> FeatureCounts:
    return FeatureCounts(
        tokens=sum(part.tokens for part in parts),
        longest=max(part.longest for part in parts),
        unknown=sum(part.unknown for part in parts),
        histogram=_add_maps(part.histogram for part in parts),
        plain_tokens=sum(part.plain_tokens for part in parts),
        plain_longest=max(part.plain_longest for part in parts),
        untrained=sum(part.untrained for part in parts),
    )


def _add_maps(maps: Iterable[Mapping[K, int]]) -> dict[K, int]:
    total: collections.Counter[K] = collections.Counter()
    for each in maps:
        total.update(each)
    return dict(sorted(total.items()))
