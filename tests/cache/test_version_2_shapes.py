"""version_2_shapes/ is the first cache with features of rank 2, and with one that a split lacks.

It must always open: never write it anew.
"""

from pathlib import Path

import pytest

import seqmill
from seqmill import pipelines

CACHE = Path(__file__).with_name("version_2_shapes")


def test_it_verifies():
    assert pipelines.verify(CACHE) == ["shapes"]


@pytest.mark.parametrize(("split", "only_here"), [("train", set()), ("validation", {"idx"})])
def test_it_gives_its_features_in_their_shapes_and_splits(split, only_here):
    (example,) = seqmill.open_cache(CACHE).get_dataset("shapes", None, split)
    assert example.keys() == {"targets", "targets_pretokenized", "grid", "rows"} | only_here
    assert example["targets"].tolist() == [100, 101, 1]
    assert example["grid"].tolist() == [[1, 2], [3, 4], [5, 6]]
    assert [row.tolist() for row in example["rows"]] == [[1, 2], [], [3]]
    assert [example[name] for name in only_here] == [7] * len(only_here)
