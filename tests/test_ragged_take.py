import numpy as np
import pytest

from seqmill.ragged import Ragged


@pytest.mark.parametrize(
    "lists", [[[1, 2], [3, 4], [5, 6]], [[1, 2], [3], [4, 5, 6]], [[], [], []]]
)
@pytest.mark.parametrize("rows", [[2, 0, 0], []])
def test_rows_are_taken_whether_or_not_they_have_one_length(lists, rows):
    taken = Ragged.from_rows(lists).take(np.array(rows, int))
    assert taken.to_lists() == [lists[row] for row in rows]
