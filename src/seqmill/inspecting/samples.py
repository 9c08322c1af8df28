"""Turns examples back into text."""

import itertools
from collections.abc import Iterable
from typing import Any

import msgspec
import numpy as np

from seqmill.cache.dropped_examples import DROPPED_EXAMPLES, DroppedExample
from seqmill.cache.manifest import TEXT_SUFFIX, FeatureInfo
from seqmill.cache.shard_file import read_checked
from seqmill.columns.tokens import MASK_SUFFIX
from seqmill.reading.cached_task import CachedTask
from seqmill.reading.random_access import StoredExamples
from seqmill.vocabularies import VOCABULARY_TYPES, Vocabulary
from seqmill.vocabularies.stored import load_vocabulary


class Sample(msgspec.Struct, frozen=True):
    """A stored example. Its text is decoded from the ids, so it shows what a model would get."""

    ids: dict[str, list[int]]
    text: dict[str, str]  # lacks the features whose vocabulary only the spec has
    columns: dict[str, Any]  # those that pass through, and the texts that a loss mask trains on

    def shown(self) -> dict[str, Any]:
        """Each feature as text, or as ids where it could not be decoded; then the columns."""
        return {**self.ids, **self.text, **self.columns}


def trained_texts(vocabulary: Vocabulary, ids: list[int], mask: list[bool]) -> list[str]:
    """The text of each run of ids that a loss mask trains on."""
    runs = itertools.groupby(zip(ids, mask, strict=True), lambda pair: pair[1])
    return [vocabulary.spell([id_ for id_, _ in run]) for is_trained, run in runs if is_trained]


def _without_added(ids: list[int], feature: FeatureInfo) -> list[int]:
    """Leaves out the BOS and EOS that every example has, so that any other stands out."""
    has_eos = feature.add_eos and ids[-1:] == [feature.vocabulary.eos_id]
    return ids[feature.add_bos : len(ids) - has_eos]


class Sampler:
    """Loads each vocabulary once, however many tasks use it."""

    def __init__(self, count: int) -> None:
        self._count = count
        self._vocabularies: dict[bytes, Vocabulary] = {}

    def first_of(self, task: CachedTask, split: str) -> list[Sample]:
        """In stored order, which is random where the split is shuffled."""
        if not self._count:
            return []
        examples: Iterable[dict[str, Any]] = StoredExamples(task, None, split)
        return [self._decoded(task, each) for each in itertools.islice(examples, self._count)]

    def duplicates_of(self, task: CachedTask, split: str) -> list[DroppedExample]:
        """Without their texts, unless samples were asked for."""
        if not (entry := task.manifest.files.get(DROPPED_EXAMPLES)):
            return []
        content = read_checked(task.layout.task_file(task.name, DROPPED_EXAMPLES), entry.sha256)
        found = msgspec.json.decode(content, type=list[DroppedExample])
        return [e if self._count else e.without_text() for e in found if e.dropped.split == split]

    def _decoded(self, task: CachedTask, example: dict[str, Any]) -> Sample:
        features = task.manifest.features
        values = {
            name: value.tolist() if isinstance(value, np.ndarray | np.generic) else value
            for name, value in example.items()
        }
        ids = {name: values[name] for name in features if name in values}
        for name in ids:
            if name + MASK_SUFFIX in values and (vocabulary := self._vocabulary(task, name)):
                mask = values.pop(name + MASK_SUFFIX)
                values[f"trained in {name}"] = trained_texts(vocabulary, ids[name], mask)
        return Sample(
            ids,
            text={
                name: vocabulary.spell(_without_added(ids[name], features[name]))
                for name in ids
                if (vocabulary := self._vocabulary(task, name))
            },
            columns={
                name: value
                for name, value in values.items()
                if name.removesuffix(TEXT_SUFFIX) not in features
            },
        )

    def _vocabulary(self, task: CachedTask, feature: str) -> Vocabulary | None:
        if task.definition:
            return task.definition.output_features[feature].vocabulary
        info = task.manifest.features[feature].vocabulary
        if info.type not in VOCABULARY_TYPES:
            return None
        if (key := msgspec.json.encode(info)) not in self._vocabularies:
            self._vocabularies[key] = load_vocabulary(task.layout, info)
        return self._vocabularies[key]
