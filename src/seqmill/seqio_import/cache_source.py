"""Reads a task's folder in a cache that seqio's own job wrote, as the source of a build."""

import contextlib
import dataclasses
import os
from collections.abc import Mapping
from typing import Any

import seqio
import tensorflow as tf

from seqmill.cache.manifest import TEXT_SUFFIX
from seqmill.errors import DataError, SourceFailed
from seqmill.options import NOT_IN_DEFINITION
from seqmill.seqio_import import internals

_COMPARED = 32  # examples of each split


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

    def check_total(self, split: str, records: int) -> None:
        """Only the stated count shows that a shard is missing, or is cut between two records."""
        stated = internals.cached_source(self.folder, split).num_input_examples(split)
        if records != stated:
            raise DataError(
                f"stats.{split}.json in {self.folder} promises {stated:,} examples, but the files "
                f"have {records:,}.\nCopy the folder again, or build the task from its source."
            )

    def check_vocabularies(self, output_features: Mapping[str, Any]) -> None:
        """seqio's cache does not name its vocabularies, so some ids are compared with their text.

        They are compared decoded, since tokenizers may settle a tie in different ways.
        """
        for split in self.splits:
            for example in self._first_examples(split):
                for name, feature in output_features.items():
                    text, vocabulary = _text_of(example, name), feature.vocabulary
                    if not text:
                        continue
                    stored = vocabulary.decode(example[name].tolist())
                    if stored != vocabulary.decode(vocabulary.encode(text)):
                        raise SourceFailed(
                            f"{self.folder} was made with another vocabulary for {name!r}: with "
                            f"the module's, the ids of {text[:40]!r} read {stored[:40]!r}.\nGive "
                            "the module that vocabulary, or build the task from its source."
                        )

    def _first_examples(self, split: str) -> list[dict[str, Any]]:
        read = internals.file_reader(internals.cached_source(self.folder, split))
        # The build meets a damaged file again, and says where the damage is.
        with contextlib.suppress(tf.errors.OpError):
            if shards := self.list_shards(split):
                return list(read(shards).take(_COMPARED).as_numpy_iterator())
        return []


def _text_of(example: Mapping[str, Any], feature: str) -> str | None:
    """The text that seqio kept beside the ids, if it is one string of UTF-8."""
    text = example.get(feature + TEXT_SUFFIX)
    with contextlib.suppress(UnicodeDecodeError):
        if isinstance(text, bytes) and feature in example:
            return text.decode()
    return None
