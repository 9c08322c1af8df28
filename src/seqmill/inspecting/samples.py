"""Turns examples back into text."""

import itertools
from collections.abc import Iterable
from typing import Any

import msgspec
import numpy as np

from seqmill.cache.dropped_examples import DROPPED_EXAMPLES, DroppedExample
from seqmill.cache.manifest import TEXT_SUFFIX
from seqmill.cache.shard_file import read_checked
from seqmill.reading.cached_task import CachedTask
from seqmill.reading.random_access import StoredExamples
from seqmill.vocabularies import VOCABULARY_TYPES, Vocabulary
from seqmill.vocabularies.stored import load_vocabulary


class Sample(msgspec.Struct, frozen=True):
    """A stored example. Its text is decoded from the ids, so it shows what a model would get."""

    ids: dict[str, list[int]]
    text: dict[str, str]  # lacks the features whose vocabulary only the spec has
    columns: dict[str, Any]  # those that pass through

    def shown(self) -> dict[str, Any]:
        """Each feature as text, or as ids where it could not be decoded; then the columns."""
        return {**self.ids, **self.text, **self.columns}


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
        return Sample(
            ids,
            text={
                name: vocabulary.decode(ids[name])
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
