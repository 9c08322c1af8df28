"""The step that calls the user's own function on whole Arrow batches."""

import collections
from collections.abc import Mapping
from typing import Any, ClassVar

import numpy as np
import pyarrow as pa

from seqmill.columns.batch import Absent, Batch, Column
from seqmill.columns.casting import infer
from seqmill.columns.ledger import Ledger
from seqmill.errors import DataError
from seqmill.hashing import mix
from seqmill.options import options
from seqmill.preprocessors.functions import BadResult, FunctionStep
from seqmill.preprocessors.restoring import restored
from seqmill.user_code.loading import USER_FAILURES, describe_exception

ROW_COLUMN = "__row__"

_NO_VALUE = {type(None), Absent}


@options
class MapBatches(FunctionStep):
    """Replaces each `pyarrow.RecordBatch` by the function's result.

    The batch's last column, `ROW_COLUMN`, numbers its rows. A function that drops, repeats or
    reorders rows must carry that column along, so that each example keeps its place in the source.
    """

    random_parameter: ClassVar[str] = "seeds"

    def apply(self, batch: Batch, ledger: Ledger, salt: int) -> Batch:
        if not batch:
            return batch
        shown = self._shown(batch)
        groups = _rows_by_types(shown)
        results = [
            self._result(shown.take(rows) if len(groups) > 1 else shown, rows, salt)
            for rows in groups
        ]
        made = Batch.concatenate(results)
        if np.any(made.offsets[:-1] > made.offsets[1:]):
            made = made.take(np.argsort(made.offsets, kind="stable"))
        return self._replace(batch, ledger, made.offsets, made.columns)

    def _result(self, group: Batch, rows: np.ndarray, salt: int) -> Batch:
        """The function's examples. Their `offsets` hold the row that each was made from."""
        table, seeds = self._table(group), mix(group.identities, salt)
        try:
            made = _columns_in(self._call(table, seeds))
            parents = _parents(made, len(table))
        except BadResult as error:
            raise DataError(f"function {self.name} {error}") from error
        except USER_FAILURES as error:
            raise self._failure(group, *self._first_failing(table, seeds, error)) from error
        made.pop(ROW_COLUMN, None)
        return Batch.at(0, rows[parents], restored(made, parents, group.columns, table))

    def _table(self, batch: Batch) -> pa.RecordBatch:
        arrays = {}
        for name, column in batch.columns.items():
            try:
                arrays[name] = infer(column)
            except (pa.ArrowException, OverflowError, ValueError):
                raise DataError(
                    f"the values of field {name!r} have no Arrow type in common\n"
                    f"List the fields that function {self.name} uses under `columns`."
                ) from None
        return pa.record_batch({**arrays, ROW_COLUMN: np.arange(len(batch))})

    def _call(self, table: pa.RecordBatch, seeds: np.ndarray) -> Any:
        return self._bound(table, **({"seeds": seeds.copy()} if self._is_random else {}))

    def _first_failing(
        self, table: pa.RecordBatch, seeds: np.ndarray, error: BaseException
    ) -> tuple[int, BaseException]:
        """Halves the batch until the row that makes the function raise is alone."""

        def failure_in(start: int, stop: int) -> BaseException | None:
            part = table[start:stop].drop_columns(ROW_COLUMN)
            try:
                self._call(
                    part.append_column(ROW_COLUMN, pa.array(np.arange(len(part)))),
                    seeds[start:stop],
                )
            except USER_FAILURES as failure:
                return failure
            return None

        start, stop = 0, len(table)
        while stop - start > 1:
            middle = (start + stop) // 2
            if failure := failure_in(start, middle):
                stop = middle
            elif failure := failure_in(middle, stop):
                start = middle
            else:
                raise DataError(
                    f"function {self.name} raised {describe_exception(error)}\nIt fails on a batch "
                    "but on neither half of it. Make it treat each row by itself."
                ) from error
            error = failure
        return start, error


def _rows_by_types(batch: Batch) -> list[np.ndarray]:
    """Groups of rows whose values agree in type. In one array, JSON's 1 beside 2.5 becomes 1.0."""
    mixed = [
        column
        for column in batch.columns.values()
        if isinstance(column, list) and len(set(map(type, column)) - _NO_VALUE) > 1
    ]
    if not mixed:
        return [np.arange(len(batch))]
    groups = collections.defaultdict(list)
    for row, types in enumerate(zip(*map(_types_of, mixed), strict=True)):
        groups[types].append(row)
    return [np.array(rows) for rows in groups.values()]


def _types_of(column: list[Any]) -> list[type]:
    """Each value's type. A null takes the first value's, so that nulls form no group alone."""
    types = list(map(type, column))
    first = next(each for each in types if each not in _NO_VALUE)
    return [first if each in _NO_VALUE else each for each in types]


def _columns_in(result: Any) -> dict[str, Column]:
    if isinstance(result, pa.RecordBatch | pa.Table):
        if len(set(result.column_names)) < result.num_columns:
            raise BadResult("returned two columns of one name\nReplace a column with `set_column`.")
        result = dict(zip(result.column_names, result.columns, strict=True))
    if not isinstance(result, Mapping) or not result:
        raise BadResult(
            f"returned a value of type {type(result).__name__} that has no columns\n"
            "Return a pyarrow RecordBatch or Table, or a dict of columns."
        )
    return {name: _column(name, values) for name, values in result.items()}


def _column(name: str, values: Any) -> Column:
    if isinstance(values, pa.Array | pa.ChunkedArray):
        return infer(values)
    if isinstance(values, np.ndarray) and values.ndim:
        return (
            pa.array(values)
            if values.ndim == 1 and values.dtype.kind in "biuf"
            else values.tolist()
        )
    if isinstance(values, list | tuple):
        return list(values)
    raise BadResult(
        f"returned a value of type {type(values).__name__} for column {name!r}\n"
        "Return an Arrow array, a NumPy array or a list."
    )


def _parents(made: Mapping[str, Column], rows_given: int) -> np.ndarray:
    lengths = {name: len(column) for name, column in made.items()}
    rows_made = max(lengths.values())
    if min(lengths.values()) != rows_made:
        raise BadResult(f"returned columns of different lengths: {lengths}\nMake them equal.")
    remedy = f"Filter or repeat the column {ROW_COLUMN!r} with the others, and return it."
    if ROW_COLUMN not in made:
        if rows_made != rows_given:
            raise BadResult(f"changed the number of rows and left out {ROW_COLUMN!r}\n{remedy}")
        return np.arange(rows_given)
    parents = np.asarray(made[ROW_COLUMN])
    if rows_made and (
        parents.dtype.kind not in "iu" or parents.min() < 0 or parents.max() >= rows_given
    ):
        raise BadResult(f"returned numbers in {ROW_COLUMN!r} that it was not given\n{remedy}")
    return parents.astype(np.int64)
