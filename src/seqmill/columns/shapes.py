"""Gives a flat Arrow array of items the shape of a tensor for each example."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa

from seqmill.ragged import offsets_of


def with_inner_lists(
    items: pa.Array, offsets: np.ndarray, sizes: Sequence[int], row_lengths: Sequence[pa.Array]
) -> tuple[pa.Array, np.ndarray]:
    """The items in nested lists, and where each example's outermost items start among them.

    `sizes` are the last dimensions, which are fixed. Before them come the ragged ones, each with a
    list of lengths for each example.
    """
    for size in reversed(sizes):
        items = pa.LargeListArray.from_arrays(np.arange(0, len(items) + 1, size), items)
        offsets = offsets // size
    for level in reversed(row_lengths):
        items = pa.LargeListArray.from_arrays(offsets_of(level.flatten().to_numpy()), items)
        offsets = offsets_of(level.value_lengths().to_numpy())
    return items, offsets
