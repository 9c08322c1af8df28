"""Parquet files with every stored field, named so that `datasets.load_dataset` finds the splits."""

import functools
import itertools
import re
from collections.abc import Sequence
from typing import BinaryIO

import numpy as np
import pyarrow as pa

from seqmill import storage
from seqmill.cache.manifest import Manifest
from seqmill.cache.shard_file import ShardFile
from seqmill.columns.examples import Examples
from seqmill.exporting.destination import Writer, write_files
from seqmill.exporting.stored_examples import absent, examples_in
from seqmill.ragged import Ragged
from seqmill.reading.cached_task import CachedTask

SUFFIX = ".parquet"

_USUAL_SPLITS = {"train", "validation", "test"}
_SHARD_NAME = re.compile(r"(data/)?(?P<split>\w[^/]*)-\d+-of-\d+\.parquet")


def export_parquet(task: CachedTask, splits: Sequence[str], out: str) -> list[str]:
    """Writes the one file `out`, or into that folder a file for each shard. Returns their paths."""
    write = functools.partial(_write, task.manifest)
    if out.endswith(SUFFIX):
        (split,), (folder, _, name) = splits, out.rpartition("/")
        write_files(folder or "/", {name: functools.partial(write, task.shards(split))})
        return [out]

    # Outside `data/`, `datasets` goes by keywords, and would put `train_eval` into `train`.
    subfolder = "" if _USUAL_SPLITS.issuperset(task.splits) else "data/"
    writers: dict[str, Writer] = {}
    for split in splits:
        shards = task.shards(split)
        for number, shard in enumerate(shards):
            name = f"{subfolder}{split}-{number:05}-of-{len(shards):05}{SUFFIX}"
            writers[name] = functools.partial(write, [shard])

    def is_outdated(name: str) -> bool:
        found = _SHARD_NAME.fullmatch(name)
        return bool(found and (found["split"] in splits or found["split"] not in task.splits))

    write_files(out, writers, is_outdated)
    return [storage.join(out, name) for name in writers]


def _write(manifest: Manifest, shards: Sequence[ShardFile], file: BinaryIO) -> None:
    from pyarrow.parquet import ParquetWriter

    tables = (
        pa.table({name: _array(examples, name, manifest) for name in manifest.fields})
        for shard in shards
        for examples in examples_in(shard, manifest, manifest.fields)
    )
    first = next(tables)
    with ParquetWriter(file, first.schema, compression="zstd") as writer:
        for table in itertools.chain([first], tables):
            writer.write_table(table)


def _array(examples: Examples, name: str, manifest: Manifest) -> pa.Array:
    column, dtype = examples[name], manifest.fields[name].dtype
    item_type = pa.type_for_alias("binary" if dtype == "bytes" else dtype)
    if not isinstance(column, Ragged):
        return pa.array(column, item_type)
    offsets, items = column.offsets.astype(np.int32), pa.array(column.values, item_type)
    return pa.ListArray.from_arrays(offsets, items, mask=pa.array(absent(examples, name)))
