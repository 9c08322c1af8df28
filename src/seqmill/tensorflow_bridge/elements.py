"""Turns any element of a dataset into one string and back, so that it can travel as a record."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import tensorflow as tf

from seqmill.errors import SpecError


@tf.autograph.experimental.do_not_convert
def pack(*parts: Any) -> Any:
    tensors = tf.nest.flatten(parts, expand_composites=True)
    return tf.io.serialize_tensor(tf.stack([tf.io.serialize_tensor(each) for each in tensors]))


def unpacker(element_spec: Any) -> Callable[[Any], Any]:
    def unpack(record: Any) -> Any:
        specs = tf.nest.flatten(element_spec, expand_composites=True)
        parts = tf.unstack(tf.io.parse_tensor(record, tf.string), len(specs))
        tensors = [
            tf.ensure_shape(tf.io.parse_tensor(part, spec.dtype), spec.shape)
            for part, spec in zip(parts, specs, strict=True)
        ]
        return tf.nest.pack_sequence_as(element_spec, tensors, expand_composites=True)

    return tf.autograph.experimental.do_not_convert(unpack)


def common_spec(specs: Sequence[Any]) -> Any:
    """The spec that fits the elements of every split. Of dicts, it has the features of them all."""
    if all(isinstance(each, Mapping) for each in specs):
        names = dict.fromkeys(name for each in specs for name in each)
        return {name: common_spec([s[name] for s in specs if name in s]) for name in names}
    try:
        common = tf.nest.map_structure(
            lambda first, *rest: first.most_specific_common_supertype(rest), *specs
        )
    except (TypeError, ValueError):
        common = None
    if any(part is None for part in tf.nest.flatten(common)):
        raise SpecError(
            f"its splits give one feature different types: {', '.join(map(str, specs))}.\n"
            "Add a step that gives it the same type and rank in every split."
        )
    return common


def filled(dataset: Any, element_spec: Any) -> Any:
    """The dataset, with zeros or empty values for the features of the spec that it lacks."""
    if not isinstance(element_spec, Mapping) or element_spec.keys() == dataset.element_spec.keys():
        return dataset

    def filler(spec: Any) -> Any:
        zeros = tf.zeros([size or 0 for size in spec.shape], spec.dtype)
        is_ragged = isinstance(spec, tf.RaggedTensorSpec)
        return (
            tf.RaggedTensor.from_tensor(zeros, ragged_rank=spec.ragged_rank) if is_ragged else zeros
        )

    return dataset.map(lambda element: tf.nest.map_structure(filler, element_spec) | element)
