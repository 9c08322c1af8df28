import json

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pytest

from seqmill import DataError, SpecError
from seqmill.errors import RecordError
from seqmill.preprocessors import ROW_COLUMN, MapBatches

NUMBERS = [{"n": n} for n in range(7)]


@pytest.mark.parametrize(
    "function",
    [
        lambda batch: {"m": pc.negate(batch["n"])},
        lambda batch: {"m": -batch["n"].to_numpy()},
        lambda batch: {"m": [-n for n in batch["n"].to_pylist()]},
        lambda batch: pa.table({"m": pc.negate(batch["n"])}),
    ],
)
def test_the_result_replaces_the_columns(run, function):
    assert run(NUMBERS, MapBatches(function)).examples == [{"m": -n} for n in range(7)]


def test_filtered_repeated_and_reordered_rows_keep_their_places(run):
    def odd_twice(batch):
        odd = batch.filter(batch["n"].to_numpy() % 2 == 1)
        return pa.Table.from_batches([odd, odd]).sort_by([("n", "descending")])

    outcome = run(NUMBERS, MapBatches(odd_twice))
    assert outcome.examples == [{"n": n} for n in (1, 1, 3, 3, 5, 5)]
    assert outcome.rows == [1, 1, 3, 3, 5, 5]
    assert (outcome.dropped, outcome.added) == ({"dropped by odd_twice": 4}, 3)


def test_seeds_are_one_distinct_uint64_for_each_row(run):
    def keep_seeds(batch, seeds):
        assert seeds.dtype == np.uint64
        return {"seed": seeds}

    step = MapBatches(keep_seeds)
    assert len({*run(NUMBERS, step)["seed"], *run(NUMBERS, step, salt=1)["seed"]}) == 14


def test_a_generator_shared_by_a_batch_is_not_offered():
    with pytest.raises(SpecError, match="and `seeds` if it has that parameter"):
        MapBatches(lambda batch, rng: batch)


def test_values_keep_their_types_whatever_their_neighbours_are(run):
    values = [1, 2.5, None, "x", 4, True]
    outcome = run([{"v": value} for value in values], MapBatches(lambda batch: batch))
    assert list(map(repr, outcome["v"])) == list(map(repr, values))


def test_fields_that_arrow_cannot_hold_can_be_kept_from_the_function(run):
    rows = [{"n": 1, "extra": [1, "a"]}]
    with pytest.raises(DataError, match=r"(?s)field 'extra' have no Arrow type.*`columns`"):
        run(rows, MapBatches(lambda batch: batch))
    assert run(rows, MapBatches(lambda batch: batch, columns=["n"])).examples == rows


@pytest.mark.parametrize("bad", range(7))
def test_an_exception_is_traced_to_the_first_row_that_causes_it(run, bad):
    def check(batch):
        batch = batch.take(batch[ROW_COLUMN])
        if failing := [n for n in batch["n"].to_pylist() if n in (bad, 6)]:
            raise ValueError(f"no {failing[-1]}")
        return batch

    with pytest.raises(RecordError, match=f"function check raised ValueError: no {bad} ") as caught:
        run(NUMBERS, MapBatches(check), skip_bad=True)
    assert caught.value.offset == bad


def test_an_exception_that_no_single_row_causes_blames_none(run):
    with pytest.raises(DataError, match="but on neither half") as caught:
        run(NUMBERS, MapBatches(lambda batch: {"n": [1 / (len(batch) - 7)]}))
    assert not isinstance(caught.value, RecordError)


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda batch: {"n": batch["n"][1:]}, "changed the number of rows and left out '__row__'"),
        (lambda batch: {"a": [1], "b": [1, 2]}, "columns of different lengths"),
        (lambda batch: {ROW_COLUMN: [7]}, "numbers in '__row__' that it was not given"),
        (lambda batch: {"n": "text"}, "a value of type str for column 'n'"),
        (lambda batch: batch.append_column("n", batch["n"]), "two columns of one name"),
        (lambda batch: None, "a value of type NoneType"),
    ],
)
def test_a_malformed_result_is_explained(run, function, message):
    with pytest.raises(DataError, match=message):
        run(NUMBERS, MapBatches(function))


UNLIKE = [{"a": 1, "b": 2}, {"a": 2.5, "unit": "m"}, {"a": 3, "unit": None}, {"a": float("inf")}]


@pytest.mark.parametrize(
    "rows",
    [
        UNLIKE,
        [{"meta": each} for each in UNLIKE],
        [{"turns": [each, {"c": [1, 2.5]}]} for each in UNLIKE],
    ],
)
@pytest.mark.parametrize("function", [lambda batch: batch, lambda batch: batch.to_pydict()])
def test_values_that_the_function_does_not_change_stay_as_they_were(run, rows, function):
    examples = run(rows, MapBatches(function)).examples
    assert json.dumps(examples, sort_keys=True) == json.dumps(rows, sort_keys=True)


def test_a_change_to_one_key_leaves_the_others_as_they_were(run):
    def tagged(batch):
        return {"meta": [each | {"tag": None} for each in batch["meta"].to_pylist()]}

    metas = run([{"meta": each} for each in UNLIKE], MapBatches(tagged))["meta"]
    assert repr(metas) == repr([each | {"tag": None} for each in UNLIKE])


def test_a_change_of_type_is_kept(run):
    def as_floats(batch):
        return {"n": batch["n"].cast(pa.list_(pa.float64()))}

    assert repr(run([{"n": [1]}, {"n": [2]}], MapBatches(as_floats))["n"]) == "[[1.0], [2.0]]"
