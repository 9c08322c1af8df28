"""Pieces that carry their records along, for sources whose records can only be generated."""

import pickle
from collections.abc import Iterable, Iterator

import numpy as np

from seqmill.columns.batch import BATCH_BYTES
from seqmill.sources.base import Piece, in_groups


def pack_records(records: Iterable[bytes], shard: int, piece_bytes: int) -> Iterator[Piece]:
    """At least one piece. Its `start` and `stop` count records from the start of the shard."""
    start = 0
    for group in in_groups(records, len, piece_bytes):
        yield Piece(
            shard, start, start + len(group), sum(map(len, group)), data=pickle.dumps(group)
        )
        start += len(group)
    if not start:
        yield Piece(shard, 0, 0, 0, data=pickle.dumps([]))


def unpack_records(piece: Piece) -> Iterator[tuple[np.ndarray, list[bytes]]]:
    """A batch of records at a time, with their numbers."""
    assert piece.data is not None
    records = pickle.loads(piece.data)
    step = max(len(records) * BATCH_BYTES // max(piece.size, 1), 1)
    for start in range(0, len(records), step):
        part = records[start : start + step]
        yield np.arange(len(part)) + piece.start + start, part
