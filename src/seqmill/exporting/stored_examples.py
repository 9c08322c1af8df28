"""Reads a shard from start to end, a few megabytes at a time."""

from collections.abc import Collection, Iterator

import numpy as np

from seqmill.cache.manifest import Manifest
from seqmill.cache.shard_file import ShardFile
from seqmill.columns.examples import Examples
from seqmill.records.decoding import absence_column, decode_records, split_records

_BLOCKS_AT_ONCE = 64


def examples_in(
    shard: ShardFile, manifest: Manifest, wanted: Collection[str]
) -> Iterator[Examples]:
    """The wanted fields, each feature with its final EOS and each optional one with its absence."""
    features = {name: each for name, each in manifest.features.items() if name in wanted}
    columns = {*wanted, *(absence_column(name) for name in features if not features[name].required)}
    index = shard.read_index()
    blocks = len(index) - 1
    for first in range(0, blocks, _BLOCKS_AT_ONCE):
        data = shard.read_blocks(index, first, min(first + _BLOCKS_AT_ONCE, blocks))
        examples = decode_records(split_records(data), manifest.fields, columns)
        for name, feature in features.items():
            if feature.add_eos and not feature.store_eos and feature.vocabulary.eos_id is not None:
                ids = examples.ids(name).append(feature.vocabulary.eos_id, ~absent(examples, name))
                examples = examples.with_columns({name: ids})
        yield examples


def absent(examples: Examples, name: str) -> np.ndarray:
    """Which examples lack this optional feature."""
    return np.asarray(examples.columns.get(absence_column(name), np.zeros(len(examples), bool)))
