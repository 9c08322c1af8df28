"""A read that is planned and checked, and can be iterated any number of times."""

import dataclasses
from collections.abc import Collection, Iterable, Iterator, Mapping
from typing import Any

from seqmill.cache.manifest import FeatureInfo
from seqmill.columns.examples import Examples
from seqmill.reading.batching import Item
from seqmill.reading.continuing import continue_from
from seqmill.reading.forecast import Forecast
from seqmill.reading.host import Host
from seqmill.reading.iterator import DatasetIterator
from seqmill.reading.plan import Plan
from seqmill.reading.settings import ReadSettings, ShardInfo
from seqmill.reading.stream import Stream


class Dataset(Iterable[Item]):
    """Dicts of NumPy arrays. Every iterator starts at the beginning and gives the same stream."""

    def __init__(self, plan: Plan) -> None:
        self._plan = plan

    def __iter__(self) -> DatasetIterator:
        return DatasetIterator(self._plan, Host(Stream.start(self._plan)))

    as_numpy_iterator = __iter__  # as code written for tf.data calls it

    def __repr__(self) -> str:
        return f"<Dataset {self._plan.name}, split {self._plan.settings.split}>"

    def continue_from(
        self, states: Iterable[Mapping[str, Any]], *, newest: bool | Collection[str] = False
    ) -> DatasetIterator:
        """Goes on with a run, from the states that all its hosts saved at one step.

        The hosts, batch size, rates, tasks and lengths may differ from what they were. Each task
        stays on the build that it was reading, unless `newest` is true or names it.
        """
        return DatasetIterator(self._plan, continue_from(self._plan, states, newest))

    @property
    def settings(self) -> ReadSettings:
        return self._plan.settings

    @property
    def features(self) -> dict[str, FeatureInfo]:
        return dict(self._plan.features)

    @property
    def task_names(self) -> list[str]:
        """The task that each `task_id` stands for."""
        return list(self._plan.task_names)

    @property
    def shares(self) -> dict[str, float]:
        """The share of the delivered examples that each task has at the start."""
        first, settings = self._plan.phases[0], self.settings
        if first.unit == "examples":
            return dict(first.shares)
        asked = settings.split, settings.lengths, settings.feature_converter, settings.too_long
        shares = Forecast(self._plan.origin.selection(), *asked).shares()
        return {each.task: each.example_share for each in shares if each.example_share}

    def with_settings(
        self,
        *,
        shard_info: ShardInfo | None = None,
        seed: int | None = None,
        equal_batches: bool | None = None,
    ) -> "Dataset":
        """The same read with some settings changed, without opening the cache again."""
        given = {"shard_info": shard_info, "seed": seed, "equal_batches": equal_batches}
        changes: dict[str, Any] = {name: each for name, each in given.items() if each is not None}
        settings = dataclasses.replace(self.settings, **changes)
        return Dataset(dataclasses.replace(self._plan, settings=settings))

    def chunks(self) -> Iterator[Examples]:
        """The rows of a read without `batch_size`, many at a time."""
        return Host(Stream.start(self._plan)).chunks()

    def sample(self) -> Examples:
        """No rows, but the columns that they have."""
        return self._plan.convert(self._plan.sample)

    def as_tf_dataset(self) -> Any:
        """The same stream as a `tf.data.Dataset` with full shapes and types."""
        from seqmill.reading.tf_adapter import to_tf_dataset

        return to_tf_dataset(self, self._plan)

    def as_torch_dataset(self, *, distributed: Any = False) -> Any:
        """An `IterableDataset` that gives the same stream with any number of workers.

        With `distributed`, which is True or a process group, it reads this rank's part.
        """
        from seqmill.reading.torch_adapter import TorchDataset, for_this_rank

        group = None if distributed is True else distributed
        return TorchDataset(self if distributed is False else for_this_rank(self, group))
