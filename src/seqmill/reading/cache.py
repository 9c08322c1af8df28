"""A cache folder, opened for reading."""

from collections.abc import Mapping
from typing import Any, Literal

from seqmill.cache.manifest import Manifest
from seqmill.cache.mixtures import MixtureRules, list_mixtures
from seqmill.converters import FeatureConverter
from seqmill.errors import unknown
from seqmill.reading.catalog import Catalog
from seqmill.reading.columns import common_features
from seqmill.reading.dataset import Dataset
from seqmill.reading.forecast import Forecast
from seqmill.reading.plan import plan_read
from seqmill.reading.random_access import StoredExamples
from seqmill.reading.settings import ReadSettings, ShardInfo
from seqmill.reading.shares import TaskShare
from seqmill.reading.too_long import TooLong
from seqmill.vocabularies import Vocabulary
from seqmill.vocabularies.stored import load_vocabulary


class Cache:
    """Remembers nothing: each call sees the folder as it is then."""

    def __init__(self, catalog: Catalog) -> None:
        self.catalog, self.layout = catalog, catalog.layouts[0]

    def __repr__(self) -> str:
        return f"<Cache {self.layout.root}>"

    def task_names(self) -> list[str]:
        return self.layout.list_tasks()

    def mixture_names(self) -> list[str]:
        return list_mixtures(self.layout)

    def manifest(self, task: str) -> Manifest:
        return self.catalog.task(task).manifest

    def get_dataset(
        self,
        name: str | MixtureRules,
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
        too_long: TooLong | Mapping[str, TooLong] | None = None,
        lanes: int | None = None,
        task_ids: bool = False,
        rates: Any = None,
    ) -> Dataset:
        """Reads a task or a mixture. docs/reading.md explains the arguments.

        By default a task is read once and a mixture without end, as with `num_epochs=None`.
        """
        selection = self.catalog.select(name, may_resume=True).with_rates(rates)
        settings = ReadSettings.from_arguments(locals(), of_mixture=selection.is_mixture)
        return Dataset(plan_read(selection, settings, warn=True))

    def shares(
        self,
        name: str | MixtureRules,
        split: str = "train",
        rates: Any = None,
        *,
        sequence_length: Mapping[str, int] | None = None,
        feature_converter: FeatureConverter | None = None,
        too_long: TooLong | Mapping[str, TooLong] | None = None,
    ) -> list[TaskShare]:
        """Each task's part in what `get_dataset` delivers at first, given the same arguments.

        The tasks that lack the split are included.
        """
        selection = self.catalog.select(name).with_rates(rates)
        selection.check_split(split)
        return Forecast(selection, split, sequence_length, feature_converter, too_long).shares()

    def random_access(
        self, task: str, sequence_length: Mapping[str, int] | None = None, split: str = "train"
    ) -> StoredExamples:
        """A task's stored examples by number, without its read-time steps."""
        return StoredExamples(self.catalog.task(task), sequence_length, split)

    def vocabulary(self, name: str | MixtureRules, feature: str = "targets") -> Vocabulary:
        """The vocabulary of a task's or a mixture's feature, to decode ids with."""
        selection = self.catalog.select(name, may_resume=True)
        tasks = list(selection.tasks.values())
        features = common_features(selection.name, tasks)
        if feature not in features:
            raise unknown(f"feature of {selection.name}:", feature, features)
        for task in tasks:
            if task.definition and feature in task.definition.output_features:
                return task.definition.output_features[feature].vocabulary
        return load_vocabulary(self.layout, features[feature].vocabulary)
