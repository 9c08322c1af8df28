"""Megatron's indexed data set: all ids in a `.bin` file, and their documents in an `.idx`."""

import struct
import tempfile
from collections.abc import Iterator
from typing import IO, BinaryIO

import numpy as np

from seqmill.cache.manifest import Manifest
from seqmill.errors import SpecError, unknown
from seqmill.exporting.destination import write_files
from seqmill.exporting.stored_examples import examples_in
from seqmill.reading.cached_task import CachedTask

_HEADER = struct.Struct("<9sQBQQ")  # mark, version, type of the ids, sequences, document bounds
_MARK, _VERSION = b"MMIDIDX\0\0", 1
_TYPE_CODES = {"<u2": 8, "<i4": 4}
_SHORT_IDS_BELOW = 65_500  # where Megatron's own tools choose 16 bits
_LENGTHS_AT_ONCE = 1 << 20


def export_megatron(task: CachedTask, split: str, feature: str | None, prefix: str) -> list[str]:
    """Writes each example as a document of one sequence. Returns the files' paths."""
    manifest, shards = task.manifest, task.shards(split)
    name = _chosen_feature(manifest, feature)
    dtype = "<u2" if manifest.features[name].vocabulary.size < _SHORT_IDS_BELOW else "<i4"
    prefix = prefix.removesuffix(".bin").removesuffix(".idx")
    folder, _, stem = prefix.rpartition("/")

    with tempfile.TemporaryFile(prefix="seqmill-") as lengths:  # there may be billions

        def write_ids(file: BinaryIO) -> None:
            for shard in shards:
                for examples in examples_in(shard, manifest, [name]):
                    file.write(examples.ids(name).values.astype(dtype).data)
                    lengths.write(examples.ids(name).lengths.astype("<i4").data)

        def write_index(file: BinaryIO) -> None:
            _write_index(file, lengths, task.num_examples(split), dtype)

        write_files(folder or "/", {f"{stem}.bin": write_ids, f"{stem}.idx": write_index})
    return [f"{prefix}.bin", f"{prefix}.idx"]


def _chosen_feature(manifest: Manifest, name: str | None) -> str:
    stored = [each for each in manifest.features if each in manifest.fields]
    if name is None and len(stored) != 1:
        raise SpecError(
            f"Megatron's format holds one list of ids for each example, and task {manifest.task} "
            f"stores {', '.join(stored) or 'none'}.\nChoose one with --feature, or use "
            "--format parquet."
        )
    if (name := name or stored[0]) not in stored:
        raise unknown("stored feature", name, stored)
    if manifest.features[name].loss_mask:
        raise SpecError(
            f"{name!r} of task {manifest.task} has a loss mask, which Megatron's format cannot "
            "hold: a model would be trained on every token.\nUse --format parquet, which keeps it."
        )
    return name


def _write_index(file: BinaryIO, lengths: IO[bytes], count: int, dtype: str) -> None:
    def all_lengths() -> Iterator[np.ndarray]:
        lengths.seek(0)
        while data := lengths.read(4 * _LENGTHS_AT_ONCE):
            yield np.frombuffer(data, "<i4")

    file.write(_HEADER.pack(_MARK, _VERSION, _TYPE_CODES[dtype], count, count + 1))
    file.writelines(each.data for each in all_lengths())
    position = 0
    for each in all_lengths():
        sizes = each.astype(np.int64) * np.dtype(dtype).itemsize
        file.write((position + np.cumsum(sizes) - sizes).astype("<i8").data)
        position += int(sizes.sum())
    for start in range(0, count + 1, _LENGTHS_AT_ONCE):
        file.write(np.arange(start, min(start + _LENGTHS_AT_ONCE, count + 1), dtype="<i8").data)
