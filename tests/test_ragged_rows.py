import numpy as np
import pytest

from seqmill.columns.examples import Examples
from seqmill.ragged import Ragged


@pytest.mark.parametrize("dtype", [np.int32, np.int64, np.float32, bool, object])
def test_rows_are_taken_sliced_trimmed_and_padded_as_lists_are(dtype):
    rng = np.random.default_rng(0)
    for count in [0, 1, 2, 30]:
        rows = [rng.integers(9, size=rng.integers(5)).astype(dtype).tolist() for _ in range(count)]
        ragged = Ragged.from_rows(rows, dtype)
        picks, mask = rng.integers(-count, max(count, 1), 2 * count), rng.random(count) < 0.5

        assert ragged.take(picks).to_lists() == [rows[pick] for pick in picks]
        assert ragged.take(mask).to_lists() == [rows[pick] for pick in np.flatnonzero(mask)]
        assert ragged.slice(1, 99).take(mask[1:]).values.dtype == dtype
        assert ragged.slice(1, -1).to_lists() == rows[1:-1]
        assert ragged.trim(2).to_lists() == [row[:2] for row in rows]
        assert ragged.padded(4, 1).tolist() == [row + [1] * (4 - len(row)) for row in rows]
        assert Ragged.concatenate([ragged, ragged.slice(1, 3)]).to_lists() == rows + rows[1:3]


def test_columns_of_examples_move_together():
    examples = Examples({"ids": Ragged.from_rows([[1], [], [2, 3]]), "label": np.array([7, 8, 9])})

    moved = Examples.concatenate([examples.take(np.array([2, 0])), examples.slice(1, 2)])

    assert moved.ids("ids").to_lists() == [[2, 3], [1], []]
    assert moved["label"].tolist() == [9, 7, 8]


def test_columns_of_unequal_length_are_refused():
    with pytest.raises(ValueError, match="differ in their number of examples"):
        Examples({"ids": Ragged.empty(2), "label": np.zeros(3)})
