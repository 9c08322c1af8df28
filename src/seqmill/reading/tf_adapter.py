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
    """A column of lists becomes its values, and the start and length of each list."""
    return {
        name: (each.values, np.column_stack([each.offsets[:-1], each.lengths]))
        if isinstance(each, Ragged)
        else each
        for name, each in rows.columns.items()
    }


@tf.autograph.experimental.do_not_convert
def _rows_of(window: dict[str, Any]) -> tf.data.Dataset:
    lists = {name: each for name, each in window.items() if isinstance(each, tuple)}
    spans = {name: each[1] for name, each in lists.items()}

    @tf.autograph.experimental.do_not_convert
    def with_lists(row: dict[str, Any]) -> dict[str, Any]:
        return row | {
            name: tf.slice(values, row[name][:1], row[name][1:])
            for name, (values, _) in lists.items()
        }

    rows = tf.data.Dataset.from_tensor_slices(window | spans)
    return rows.map(with_lists) if lists else rows
