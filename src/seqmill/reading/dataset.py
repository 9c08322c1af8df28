"""A read that is planned and checked, and can be iterated any number of times."""

from collections.abc import Iterable
from typing import Any

from seqmill.cache.manifest import FeatureInfo
from seqmill.reading.batching import Item
from seqmill.reading.iterator import DatasetIterator
from seqmill.reading.plan import Plan


class Dataset(Iterable[Item]):
    """Dicts of NumPy arrays. Every iterator starts at the beginning and gives the same stream."""

    def __init__(self, plan: Plan) -> None:
        self._plan, self._identity = plan, plan.identity()

    def __iter__(self) -> DatasetIterator:
        return DatasetIterator(self._plan, self._identity)

    as_numpy_iterator = __iter__  # as code written for tf.data calls it

    def __repr__(self) -> str:
        return f"<Dataset {self._plan.name}, split {self._plan.settings.split}>"

    @property
    def features(self) -> dict[str, FeatureInfo]:
        return dict(self._plan.features)

    @property
    def shares(self) -> dict[str, float]:
        """The share of examples of each task that is read."""
        return {name: task.share for name, task in self._plan.tasks.items()}

    def as_tf_dataset(self) -> Any:
        """The same stream as a `tf.data.Dataset` with full shapes and types."""
        from seqmill.reading.tf_adapter import to_tf_dataset

        return to_tf_dataset(self, self._plan)

    def as_torch_dataset(self) -> Any:
        """An `IterableDataset` that gives the same stream with any number of workers."""
        from seqmill.reading.torch_adapter import TorchDataset

        return TorchDataset(self)
