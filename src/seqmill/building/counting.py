"""Counts examples and tokens per batch, and adds the counts up."""

import collections
from collections.abc import Iterable, Mapping, Sequence
from typing import TypeVar

import numpy as np

from seqmill.building.tokenizing import Tokenized, distinct_labels
from seqmill.cache.manifest import Counts, FeatureCounts
from seqmill.columns.ledger import Ledger
from seqmill.errors import DataError
from seqmill.ragged import Ragged
from seqmill.spec.task import Task
from seqmill.vocabularies import Vocabulary

MAX_GROUPS = 100_000

_EXACT_UP_TO = 4096
_KEPT_BITS = 8

K = TypeVar("K", int, str)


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


def count_ledger(ledger: Ledger) -> Counts:
    return Counts(ledger.read, ledger.added, dict(ledger.dropped), ledger.bad)


def add_counts(parts: Sequence[Counts]) -> Counts:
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


def _count_ids(ids: Ragged, vocabulary: Vocabulary) -> FeatureCounts:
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
    )


def _add_maps(maps: Iterable[Mapping[K, int]]) -> dict[K, int]:
    total: collections.Counter[K] = collections.Counter()
    for each in maps:
        total.update(each)
    return dict(sorted(total.items()))
