"""Hands a dataset to tf.data."""

from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any

import numpy as np
import tensorflow as tf

from seqmill.columns.examples import Examples
from seqmill.ragged import Ragged
from seqmill.reading.batching import Batcher, Item
from seqmill.reading.plan import Plan

if TYPE_CHECKING:
    from seqmill.reading.dataset import Dataset


def to_tf_dataset(dataset: "Dataset", plan: Plan) -> tf.data.Dataset:
    sample, size = dataset.sample(), plan.settings.batch_size
    if size is not None:
        return _from_arrays(dataset.__iter__, Batcher(plan, size).batch([sample]))

    def windows() -> Iterator[Item]:
        return map(_as_arrays, dataset.chunks())

    # A call into Python takes as long as reading a hundred examples, so tf.data parts them itself.
    return _from_arrays(windows, _as_arrays(sample)).flat_map(_rows_of)


def _from_arrays(items: Callable[[], Iterator[Item]], sample: Item) -> tf.data.Dataset:
    return tf.data.Dataset.from_generator(
        items, output_signature=tf.nest.map_structure(_spec, sample)
    )


def _spec(like: np.ndarray) -> tf.TensorSpec:
    """The sample holds no example, so a side that varies has size 0 in it."""
    shape = [size or None for size in like.shape]
    return tf.TensorSpec(shape, tf.string if like.dtype == object else like.dtype)


def _as_arrays(rows: Examples) -> Item:
    """A column of lists becomes its values and the length of each list."""
    return {
        name: (each.values, each.lengths) if isinstance(each, Ragged) else each
        for name, each in rows.columns.items()
    }


@tf.autograph.experimental.do_not_convert
def _rows_of(chunk: dict[str, Any]) -> tf.data.Dataset:
    """Runs no function for each row, which would take five times as long as all the rest."""
    columns = {
        name: _lists_of(*each)
        if isinstance(each, tuple)
        else tf.data.Dataset.from_tensor_slices(each)
        for name, each in chunk.items()
    }

    # tf.data sees that this only picks among its arguments, and does not call it.
    @tf.autograph.experimental.do_not_convert
    def values(row: dict[str, Any]) -> dict[str, Any]:
        return {name: each[1] if isinstance(each, tuple) else each for name, each in row.items()}

    return tf.data.Dataset.zip(columns).map(values)


def _lists_of(values: tf.Tensor, lengths: tf.Tensor) -> tf.data.Dataset:
    """The indices, values and shape of each row, as the slices of a sparse tensor."""
    lists = tf.RaggedTensor.from_row_lengths(values, lengths, validate=False).to_sparse()
    slices = tf.raw_ops.SparseTensorSliceDataset(
        indices=lists.indices, values=lists.values, dense_shape=lists.dense_shape
    )
    indices, shape = tf.TensorSpec([None, 1], tf.int64), tf.TensorSpec([1], tf.int64)
    structure = indices, tf.TensorSpec([None], values.dtype), shape
    return tf.data.experimental.from_variant(slices, structure)
