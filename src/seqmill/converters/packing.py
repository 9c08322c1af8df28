"""Chooses a row for each example of a window.

`sizes` holds the lengths of the examples, one line for each of one or two features, and
`capacities` holds the length of a row for each feature. No example is empty or too long.
"""

import itertools

import numpy as np

# An item is one example, or a bundle of short ones that are placed together. Items are packed in
# groups. A larger group fills its rows better, but each placement in it takes longer.
_ITEMS_PER_GROUP = 2048
_LONGEST_BUNDLED = 1 / 8  # examples up to this share of a row are bundled
_FIRST_BUNDLES = 1 / 3  # the share of a row that the largest bundles fill
_GOLDEN_RATIO = 1.618033988749895


def rows_in_order(sizes: np.ndarray, capacities: np.ndarray) -> np.ndarray:
    """Keeps one row open, and closes it at the first example that does not fit."""
    ends = np.cumsum(sizes, axis=1)
    limits = ends - sizes + capacities[:, None]
    # Where the next row would start if one started at each example.
    following = np.min(
        [np.searchsorted(*pair, "right") for pair in zip(ends, limits, strict=True)], 0
    )
    opens_row = np.zeros(len(following), bool)
    example = 0
    while example < len(following):
        opens_row[example] = True
        example = following.item(example)
    return np.cumsum(opens_row) - 1


def rows_that_fit(sizes: np.ndarray, capacities: np.ndarray) -> np.ndarray:
    """Fills rows with examples from anywhere in the window, unless that would save no row."""
    in_order = rows_in_order(sizes, capacities)
    rows_needed = sizes.sum(axis=1) / capacities
    if in_order.max(initial=0) + 1 <= max(1, np.ceil(rows_needed.max())):
        return in_order
    tighter_first = np.argsort(-rows_needed, kind="stable")
    fitted = _fit(sizes[tighter_first], capacities[tighter_first])
    return fitted if fitted.max() < in_order.max() else in_order


def _fit(sizes: np.ndarray, capacities: np.ndarray) -> np.ndarray:
    item_of = _bundle((sizes / capacities[:, None]).max(axis=0))
    items = np.stack([np.bincount(item_of, each) for each in sizes]).astype(np.int64)
    shares = items / capacities[:, None]
    by_size = np.lexsort((-np.arange(items.shape[1]), shares.min(axis=0), shares.max(axis=0)))
    groups = -(-len(by_size) // _ITEMS_PER_GROUP)
    row_of = np.full(len(by_size), -1)
    for first in range(groups):
        group = by_size[first::groups]
        row_of[group] = row_of.max() + 1 + _largest_first(items[:, group], capacities)
    # The first rows hold the longest examples and the last rows the shortest. Reordering the rows
    # in steps of the golden ratio spreads both kinds evenly over the batches.
    places = np.argsort(np.arange(row_of.max() + 1) * _GOLDEN_RATIO % 1).argsort()
    return places[row_of[item_of]]


def _bundle(shares: np.ndarray) -> np.ndarray:
    """The item that each example belongs to, numbered in the order of the window.

    Short examples are placed in bundles, so that a row of any length takes about ten steps.
    Bundles shrink geometrically, down to single examples for the last gaps.
    """
    short = np.flatnonzero(shares <= _LONGEST_BUNDLED)
    unbundled = np.cumsum(shares[short][::-1])[::-1]
    bundles = np.floor(np.log(unbundled) * shares[short].sum() / _FIRST_BUNDLES)
    _, starts, counts = np.unique(-bundles, return_index=True, return_counts=True)
    leader = np.arange(len(shares))
    leader[short] = np.repeat(short[starts], counts)
    return (np.cumsum(leader == np.arange(len(shares))) - 1)[leader]


def _largest_first(sizes: np.ndarray, capacities: np.ndarray) -> np.ndarray:
    """The row of each item by first-fit decreasing. The items come sorted by size.

    A set of items is an integer with one bit for each, so the largest item that still fits is the
    highest bit of an intersection. The tight feature is the one that needs more rows, and the loose
    feature is the other; a single feature plays both parts. An item is lean if it takes no larger
    a share of a row in the loose feature than in the tight one.
    """
    tight, loose = sizes[0].tolist(), sizes[-1].tolist()
    tight_capacity, loose_capacity = capacities[[0, -1]].tolist()
    bits = [1 << item for item in range(len(tight))]
    fits_tight = _fitting(bits, tight, tight_capacity)
    fits_loose = _fitting(bits, loose, loose_capacity) if len(sizes) > 1 else fits_tight
    is_lean = sizes[-1] * tight_capacity <= sizes[0] * loose_capacity
    lean = int.from_bytes(np.packbits(is_lean, bitorder="little").tobytes(), "little")
    waiting = (1 << len(bits)) - 1
    row, row_of = 0, [0] * len(bits)
    while waiting:
        tight_room, loose_room, fitting = tight_capacity, loose_capacity, waiting
        while fitting:
            if loose_room * tight_capacity < tight_room * loose_capacity:
                # The loose feature is filling faster. Prefer lean items, or it would close the row
                # while the tight feature still has room.
                fitting = fitting & lean or fitting
            item = fitting.bit_length() - 1
            row_of[item] = row
            waiting ^= bits[item]
            tight_room -= tight[item]
            loose_room -= loose[item]
            fitting = fits_tight[tight_room] & fits_loose[loose_room] & waiting
        row += 1
    return np.array(row_of)


def _fitting(bits: list[int], sizes: list[int], capacity: int) -> list[int]:
    """For each amount of room, the set of items that need no more."""
    exactly = [0] * (capacity + 1)
    for bit, size in zip(bits, sizes, strict=True):
        exactly[size] |= bit
    # Amounts between two sizes share one set, since a row may have room for a million tokens.
    distinct, fitting, so_far = sorted({0, *sizes}), [], 0
    for size, following in itertools.pairwise([*distinct, capacity + 1]):
        so_far |= exactly[size]
        fitting += [so_far] * (following - size)
    return fitting
