"""Pieces that carry their records along, for sources whose records can only be generated."""

import pickle
from collections.abc import Iterable, Iterator

import numpy as np

from seqmill.columns.batch import BATCH_BYTES
from seqmill.sources.base import Piece


def pack_records(records: Iterable[bytes], shard: int, piece_bytes: int) -> Iterator[Piece]:
    """At least one piece. Each starts and stops at the number of a record in the shard."""
    held: list[bytes] = []
    start = size = 0
    for record in records:
        if held and size + len(record) > piece_bytes:
            yield Piece(shard, start, start + len(held), size, data=pickle.dumps(held))
            held, start, size = [], start + len(held), 0
        held.append(record)
        size += len(record)
    yield Piece(shard, start, start + len(held), size, data=pickle.dumps(held))


def unpack_records(piece: Piece) -> Iterator[tuple[np.ndarray, list[bytes]]]:
    """A batch of records at a time, with their numbers."""
    assert piece.data is not None
    records = pickle.loads(piece.data)
    step = max(len(records) * BATCH_BYTES // max(piece.size, 1), 1)
    for start in range(0, len(records), step):
        part = records[start : start + step]
        yield np.arange(len(part)) + piece.start + start, part
