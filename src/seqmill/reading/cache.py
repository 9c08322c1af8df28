"""A cache folder, opened for reading."""

import os
from collections.abc import Mapping
from typing import Any, Literal

from seqmill import storage
from seqmill.cache.layout import Layout
from seqmill.cache.manifest import Manifest
from seqmill.cache.mixtures import list_mixtures
from seqmill.converters import FeatureConverter
from seqmill.errors import CacheError, unknown
from seqmill.reading.catalog import Catalog
from seqmill.reading.dataset import Dataset, make_dataset
from seqmill.reading.plan import common_features
from seqmill.reading.random_access import StoredExamples
from seqmill.reading.settings import ShardInfo
from seqmill.reading.shares import TaskShare
from seqmill.spec.mixture import Mixture
from seqmill.spec.registry import Spec
from seqmill.vocabularies import Vocabulary
from seqmill.vocabularies.stored import load_vocabulary


class Cache:
    """Remembers nothing: each call sees the folder as it is then."""

    def __init__(self, layout: Layout, spec: Spec) -> None:
        self.layout, self._catalog = layout, Catalog([layout], spec)

    def __repr__(self) -> str:
        return f"<Cache {self.layout.root}>"

    def task_names(self) -> list[str]:
        return self.layout.list_tasks()

    def mixture_names(self) -> list[str]:
        return list_mixtures(self.layout)

    def manifest(self, task: str) -> Manifest:
        return self._catalog.task(task).manifest

    def get_dataset(
        self,
        name: str | Mixture,
        sequence_length: Mapping[str, int] | None = None,
        split: str = "train",
        *,
        shuffle: bool = True,
        seed: int | None = 0,
        num_epochs: int | Literal["auto"] | None = "auto",
        shard_info: ShardInfo | None = None,
        feature_converter: FeatureConverter | None = None,
        batch_size: int | None = None,
        equal_batches: bool = False,
        rates: Any = None,
    ) -> Dataset:
        """Reads a task or a mixture. docs/reading.md explains the arguments.

        By default a task is read once and a mixture without end, as with `num_epochs=None`.
        """
        return make_dataset(
            self._catalog.select(name).with_rates(rates),
            sequence_length,
            split,
            shuffle=shuffle,
            seed=seed,
            num_epochs=num_epochs,
            shard_info=shard_info,
            feature_converter=feature_converter,
            batch_size=batch_size,
            equal_batches=equal_batches,
        )

    def shares(
        self, name: str | Mixture, split: str = "train", rates: Any = None
    ) -> list[TaskShare]:
        """Each task's part in a split of a mixture, including the tasks that lack the split."""
        selection = self._catalog.select(name).with_rates(rates)
        selection.check_split(split)
        return selection.shares(split)

    def random_access(
        self, task: str, sequence_length: Mapping[str, int] | None = None, split: str = "train"
    ) -> StoredExamples:
        """A task's stored examples by number, without its read-time steps."""
        return StoredExamples(self._catalog.task(task), sequence_length, split)

    def vocabulary(self, name: str | Mixture, feature: str = "targets") -> Vocabulary:
        """The vocabulary of a task's or a mixture's feature, to decode ids with."""
        selection = self._catalog.select(name)
        tasks = list(selection.tasks.values())
        features = common_features(selection.name, tasks)
        if feature not in features:
            raise unknown(f"feature of {selection.name}:", feature, features)
        for task in tasks:
            if task.definition and feature in task.definition.output_features:
                return task.definition.output_features[feature].vocabulary
        return load_vocabulary(self.layout, features[feature].vocabulary)


def open_cache(
    path: str | os.PathLike[str], spec: Spec | str | os.PathLike[str] | None = None
) -> Cache:
    """Opens a cache folder, local or on an object store.

    With a spec, its mixtures, rate functions and read-time steps apply, and a task that was built
    from another definition is refused.
    """
    root = storage.absolute(path)
    if storage.is_local(root) and not os.path.isdir(root):
        raise CacheError(f"there is no folder {root}.\nCheck the path, or run `seqmill build`.")
    if spec is not None and not isinstance(spec, Spec):
        from seqmill.api.loading import load_spec

        spec = load_spec(spec)
    return Cache(Layout(root), spec or Spec())
