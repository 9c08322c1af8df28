"""Reads a task's folder in a cache that seqio's own job wrote, as the source of a build."""

import dataclasses
import os
from typing import Any

import seqio
import tensorflow as tf

from seqmill.errors import SourceFailed
from seqmill.options import NOT_IN_DEFINITION
from seqmill.seqio_import import internals


@dataclasses.dataclass(frozen=True)
class SeqioCacheSource:
    """The folder is no part of the definition, since its shards are the task's input files."""

    folder: str = dataclasses.field(metadata=NOT_IN_DEFINITION)

    @classmethod
    def of(cls, root: str, task: str) -> "SeqioCacheSource":
        folder = os.path.join(root, seqio.get_task_dir_from_name(task))
        if not tf.io.gfile.exists(os.path.join(folder, "COMPLETED")):
            raise SourceFailed(
                f"{folder} is no finished cache of seqio's: it lacks the file COMPLETED.\n"
                "Leave the task out with --only, and build it from its source afterwards."
            )
        return cls(folder)

    @property
    def splits(self) -> list[str]:
        names = tf.io.gfile.listdir(self.folder)
        return sorted(
            name[len("info.") : -len(".json")] for name in names if name.startswith("info.")
        )

    def list_shards(self, split: str) -> list[str]:
        return sorted(internals.cached_source(self.folder, split).list_shards(split))

    def get_dataset(self, split: str, shard_info: Any, shuffle: bool, seed: int) -> Any:
        read = internals.file_reader(internals.cached_source(self.folder, split))
        return read(self.list_shards(split)[shard_info.index])
