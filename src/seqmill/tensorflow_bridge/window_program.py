"""Runs `Dataset -> Dataset` functions on a window of the reader's examples."""

import contextlib
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import tensorflow as tf

from seqmill.columns.batch import Batch
from seqmill.columns.examples import Column, Examples
from seqmill.errors import DataError, RecordError, SpecError
from seqmill.ragged import Ragged
from seqmill.tensorflow_bridge.restarts import refuse_restarts
from seqmill.tensorflow_bridge.row_program import RowProgram, as_is
from seqmill.tensorflow_bridge.seeding import make_repeatably, repeatable
from seqmill.tensorflow_bridge.tensors import columns_from, element_spec_of, tensors_from
from seqmill.tensorflow_bridge.tracing import (
    NotRowWise,
    Stage,
    apply_stage,
    apply_stages,
    describe_tf_exception,
)
from seqmill.token_preprocessors.restore_shapes import one_object_each

# tf.data merges a parallel map with the batch after it, and then makes one call for each place in
# the batch, even past the last example. So a batch cannot simply be larger than any window.
_FETCHED_AT_ONCE = 256

Seeding = Callable[[int], contextlib.AbstractContextManager[Any]]


class WindowProgram:
    """Row-wise functions are traced once. Others are traced for each window, to take its seed.

    `seeding` gives the context in which the functions' own library takes a seed.
    """

    def __init__(self, stages: Sequence[Stage], like: Examples, seeding: Seeding) -> None:
        self._stages, self._seeding = stages, seeding
        self._rows: RowProgram | None = None
        empty = _struct_of(like.slice(0, 0))
        try:
            with repeatable(0):  # which also keeps other threads from tracing meanwhile
                self._rows = RowProgram(stages, element_spec_of(empty))
            self._spec = self._rows.element_spec
        except NotRowWise:
            self._spec = make_repeatably(lambda: self._checked(empty), 0).element_spec
        specs = self._spec.values() if isinstance(self._spec, Mapping) else [None]
        for spec in specs:
            if not isinstance(spec, tf.TensorSpec | tf.RaggedTensorSpec) or spec.shape.rank is None:
                raise SpecError(
                    f"{stages[-1][0]} leaves {self._spec}.\n"
                    "Return a dict of tensors, each of known rank (tf.ensure_shape sets one)."
                )

    def run(self, examples: Examples, seed: int, lengths: Mapping[str, int]) -> Examples:
        try:
            made = self._made(_struct_of(examples), seed) if len(examples) else {}
        except RecordError as error:
            raise DataError(f"the read-time step {error}") from error
        columns = {}
        for name, spec in self._spec.items():
            columns[name] = _column(made.get(name), spec, lengths.get(name))
            # Text went in as str, and TensorFlow gives bytes.
            if spec == tf.TensorSpec([], tf.string) and _holds_str(examples.columns.get(name)):
                columns[name] = (
                    np.array(made[name].cast(pa.large_string())) if made else columns[name]
                )
        return Examples(columns)

    def _made(self, given: pa.Array, seed: int) -> Mapping[str, Any]:
        if self._rows:
            return self._rows.run(Batch.at(0, np.arange(len(given)), {}), given, seed)[1]
        try:
            batches = self._dataset(given, seed).ragged_batch(_FETCHED_AT_ONCE)
            with repeatable(None):
                started = iter(batches)
            parts = list(map(columns_from, started))
        except tf.errors.OpError as error:
            steps = " or ".join(name for name, _ in self._stages)
            raise DataError(
                f"the read-time step {steps} raised {describe_tf_exception(error)}\n"
                "The steps see one window of examples at a time, so any batch that they make may "
                "be a short one. Make them accept that, and every example."
            ) from error
        names = self._spec if parts else ()
        return {name: pa.concat_arrays([part[name] for part in parts]) for name in names}

    def _dataset(self, given: pa.Array, seed: int) -> Any:
        dataset = _slices(given)
        # Without a global seed, an op with a fixed seed would draw the same in every window.
        with repeatable(seed % (1 << 31)), self._seeding(seed):
            for stage in self._stages:
                dataset = apply_stage(stage, dataset)
        return dataset

    def _checked(self, empty: pa.Array) -> Any:
        """The stages' dataset. Raises SpecError for one that cannot run a window at a time."""
        dataset = _slices(empty)
        with self._seeding(0):
            for stage in self._stages:
                given, dataset = dataset, apply_stages([stage], dataset)
                refuse_restarts(stage[0], dataset, given)
        return dataset


def _slices(examples: pa.Array) -> Any:
    slices = tf.data.Dataset.from_tensor_slices(tensors_from(examples))
    return slices.map(as_is(lambda example: example))  # makes each row of a ragged tensor dense


def _struct_of(examples: Examples) -> pa.Array:
    return pa.StructArray.from_arrays(
        list(map(_array, examples.columns.values())), list(examples.columns)
    )


def _array(column: Column) -> pa.Array:
    if isinstance(column, Ragged):
        return pa.LargeListArray.from_arrays(column.offsets, _array(column.values))
    return pa.array(column, pa.large_binary() if column.dtype.hasobject else None)


def _column(array: pa.Array | None, spec: Any, length: int | None) -> Column:
    """The reader's form of a column that TensorFlow made, or of one without examples."""
    dtype, rank = spec.dtype.as_numpy_dtype, spec.shape.rank
    if array is None:
        return Ragged.empty(0, dtype) if rank == 1 else np.empty(0, object if rank else dtype)
    if rank == 0:
        return np.array(array, dtype)
    if rank == 1:
        return Ragged(np.array(array.values, dtype), np.array(array.offsets))
    if None in (inner := spec.shape.as_list()[1:]):
        shaped: Any = ([np.array(row, dtype) for row in rows] for rows in array.to_pylist())
    else:
        shaped = (np.array(rows, dtype).reshape(-1, *inner) for rows in array.to_pylist())
    return one_object_each(shaped, length)


def _holds_str(column: Column | None) -> bool:
    return isinstance(column, np.ndarray) and len(column) > 0 and isinstance(column[0], str)
