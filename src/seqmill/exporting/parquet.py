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
from seqmill.columns.shapes import with_inner_lists
from seqmill.exporting.destination import Writer, write_files
from seqmill.exporting.stored_examples import absent, examples_in
from seqmill.ragged import Ragged
from seqmill.reading.cached_task import CachedTask
from seqmill.records.field import row_lengths_name

SUFFIX = ".parquet"

_USUAL_SPLITS = {"train", "validation", "test"}
_SHARD_NAME = re.compile(r"(data/)?(?P<split>\w[^/]*)-\d+-of-\d+\.parquet")


def export_parquet(task: CachedTask, splits: Sequence[str], out: str) -> list[str]:
    """Writes the one file `out`, or into that folder a file for each shard. Returns their paths."""
    write = functools.partial(_write, task.manifest)
    if out.endswith(SUFFIX):
        (split,), (folder, _, name) = splits, out.rpartition("/")
        write_files(folder or "/", {name: functools.partial(write, split, task.shards(split))})
        return [out]

    # Outside `data/`, `datasets` goes by keywords, and would put `train_eval` into `train`.
    subfolder = "" if _USUAL_SPLITS.issuperset(task.splits) else "data/"
    writers: dict[str, Writer] = {}
    for split in splits:
        shards = task.shards(split)
        for number, shard in enumerate(shards):
            name = f"{subfolder}{split}-{number:05}-of-{len(shards):05}{SUFFIX}"
            writers[name] = functools.partial(write, split, [shard])

    def is_outdated(name: str) -> bool:
        found = _SHARD_NAME.fullmatch(name)
        return bool(found and (found["split"] in splits or found["split"] not in task.splits))

    write_files(out, writers, is_outdated)
    return [storage.join(out, name) for name in writers]


def _write(manifest: Manifest, split: str, shards: Sequence[ShardFile], file: BinaryIO) -> None:
    from pyarrow.parquet import ParquetWriter

    tables = (
        _table(examples, manifest, split)
        for shard in shards
        for examples in examples_in(shard, manifest, manifest.fields)
    )
    first = next(tables)
    with ParquetWriter(file, first.schema, compression="zstd") as writer:
        for table in itertools.chain([first], tables):
            writer.write_table(table)


def _table(examples: Examples, manifest: Manifest, split: str) -> pa.Table:
    """A field that only other splits have is all null, so that all splits have one schema."""
    columns = {}
    for name, field in manifest.fields.items():
        if field.splits != ():  # which marks the row lengths of a ragged field
            array = _array(examples, name, manifest)
            columns[name] = array if field.is_in(split) else pa.nulls(len(array), array.type)
    return pa.table(columns)


def _array(examples: Examples, name: str, manifest: Manifest) -> pa.Array:
    column, dtype = examples[name], manifest.fields[name].dtype
    item_type = pa.type_for_alias("binary" if dtype == "bytes" else dtype)
    if not isinstance(column, Ragged):
        return pa.array(column, item_type)
    items, offsets = pa.array(column.values, item_type), column.offsets
    inner = manifest.fields[name].inner or ()
    lengths = [_array(examples, row_lengths_name(name), manifest)] if None in inner else []
    items, offsets = with_inner_lists(items, offsets, list(filter(None, inner)), lengths)
    mask = pa.array(absent(examples, name))
    return pa.ListArray.from_arrays(offsets.astype(np.int32), items, mask=mask)
