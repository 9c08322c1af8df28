"""Turns any element of a dataset into one string and back, so that it can travel as a record."""

from collections.abc import Callable, Sequence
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
    """The spec that fits the elements of every split."""
    try:
        common = tf.nest.map_structure(
            lambda first, *rest: first.most_specific_common_supertype(rest), *specs
        )
    except (TypeError, ValueError):
        common = None
    if any(part is None for part in tf.nest.flatten(common)):
        raise SpecError(
            "its splits differ in their features, and a cached task has one set.\n"
            "Add a step that gives every split the same features and types."
        )
    return common
