"""Writes a shard together with its index."""

from collections.abc import Iterable

from seqmill import storage
from seqmill.cache.index import IndexBuilder
from seqmill.cache.layout import index_name, shard_name
from seqmill.cache.manifest import ShardEntry
from seqmill.hashing import digest
from seqmill.ragged import Ragged


def write_shard(
    folder: str, split: str, number: int, shards: int, records: Iterable[Ragged], *, durable: bool
) -> ShardEntry:
    """Each row of `records` is one framed record. A `durable` shard outlasts a power cut."""
    index, path = IndexBuilder(), storage.join(folder, shard_name(split, number, shards))
    with storage.create(path, durable=durable) as file:
        for each in records:
            index.add(each.values.data, each.offsets)
            file.write(each.values.data)
            if durable and storage.is_local(path):
                storage.release_written(file)
    content = index.finish()
    storage.write(storage.join(folder, index_name(split, number, shards)), content, durable=durable)
    return ShardEntry(index.records, index.size, len(content), digest(content))
