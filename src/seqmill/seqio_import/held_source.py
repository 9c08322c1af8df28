"""Carries the examples of a source function that cannot be sent to workers itself."""

import dataclasses
from typing import Any

import seqio
import tensorflow as tf

from seqmill.errors import SpecError
from seqmill.options import NOT_IN_DEFINITION
from seqmill.seqio_import.shard_source import takes_seed
from seqmill.tensorflow_bridge.elements import pack, unpacker
from seqmill.user_code.shipping import pack_plans

_MOST_BYTES = 256 << 20  # of one split


@dataclasses.dataclass(frozen=True)
class HeldSource:
    """Runs the function in the launcher, and keeps its elements in memory.

    Nothing of it is in the task's definition. A digest of the examples shows any change.
    """

    original: Any = dataclasses.field(metadata=NOT_IN_DEFINITION)
    splits: tuple[str, ...] = dataclasses.field(metadata=NOT_IN_DEFINITION)
    held: dict[str, Any] = dataclasses.field(default_factory=dict, metadata=NOT_IN_DEFINITION)

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"original": None}

    def list_shards(self, split: str) -> list[str]:
        return [split]

    def get_dataset(self, split: str, shard_info: Any, shuffle: bool, seed: int) -> Any:
        if split not in self.held:
            given = seed if takes_seed(self.original) else None
            dataset = self.original.get_dataset(split=split, shuffle=False, seed=given)
            self.held[split] = dataset.element_spec, _packed(dataset, split)
        element_spec, records = self.held[split]
        slices = tf.data.Dataset.from_tensor_slices(tf.constant(records, tf.string))
        return slices.map(unpacker(element_spec))


def sendable(source: Any) -> Any:
    """The source, or a stand-in if its function refers to something like a Dataset."""
    if isinstance(source, seqio.FunctionDataSource):
        try:
            pack_plans({"": source})
        except SpecError:
            return HeldSource(source, tuple(source.splits))
    return source


def _packed(dataset: Any, split: str) -> list[bytes]:
    records, size = [], 0
    for batch in dataset.map(pack).batch(64).as_numpy_iterator():
        records += batch.tolist()
        size += sum(map(len, batch))
        if size > _MOST_BYTES:
            raise SpecError(
                f"its source function refers to a Dataset or another object that cannot be sent "
                f"to workers, and split {split} has more than the {_MOST_BYTES >> 20} MiB that are "
                "sent in its place.\nMake that object inside the function."
            )
    return records
