"""Runs traced tf.data operations on a batch, and notes which row each result came from."""

import bisect
import itertools
import re
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np
import pyarrow as pa
import tensorflow as tf

from seqmill.columns.batch import Batch, Column
from seqmill.errors import RecordError
from seqmill.hashing import mix
from seqmill.tensorflow_bridge import internals
from seqmill.tensorflow_bridge.tensors import columns_from, tensors_from
from seqmill.tensorflow_bridge.tracing import Operation, Stage, describe_tf_exception, trace

_WHOLE_BATCH = 1 << 40
_ODD_MULTIPLIER = 0x2545F4914F6CDD1D
# Handing each element to TensorFlow's thread pool triples the time, so the pool is used only
# for these ops, which cannot run without it.
_OPS_THAT_NEED_THE_POOL = re.compile(
    r"(Stateless)?(If|While|Case)|Switch|\w*PyFunc\w*|\w*Dataset\w*"
)


class _Origin(NamedTuple):
    """Travels beside each element through the dataset."""

    row: Any  # of the batch
    key: Any  # for random numbers; it differs among the examples that one row gives

    def child(self, index: Any) -> "_Origin":
        return _Origin(self.row + 0 * index, self.key * _ODD_MULTIPLIER + index + 1)


_Then: TypeAlias = Callable[[_Origin, Any], Any]
# Maps the dataset with one function: the pending one-to-one operations, then the given one.
_Advanced: TypeAlias = Callable[[_Then], Any]


class RowProgram:
    """The graph is made once. Each batch is then one call, with no Python for an example."""

    def __init__(self, stages: Sequence[Stage], element_spec: Any) -> None:
        traced = trace(stages, element_spec)
        self._operations = traced.operations
        self._given_spec, self.element_spec = element_spec, traced.element_spec
        self._needs_pool = any(map(_OPS_THAT_NEED_THE_POOL.fullmatch, traced.ops))
        self._whole = self._compile(self._operations, _gather)

    @property
    def drop_reason(self) -> str:
        names = (each.stage for each in self._operations if each.kind not in ("map", "seeds"))
        return f"dropped by {' or '.join(dict.fromkeys(names))}"

    def run(self, batch: Batch, given: Any, salt: int) -> tuple[np.ndarray, dict[str, Column]]:
        """The row that each new example came from, and the examples.

        `given` is an Arrow array with one element for each row of the batch.
        """
        keys = mix(batch.identities, salt).view(np.int64)
        try:
            made = self._whole(keys, tensors_from(given))
        except tf.errors.OpError as error:
            raise self._located(batch, given, keys, error) from error
        if not made.has_value():
            return np.zeros(0, np.int64), {}
        rows, examples = made.get_value()
        return rows.numpy(), columns_from(examples)

    def _compile(self, operations: Sequence[Operation], finish: Callable[[Any], Any]) -> Any:
        def program(keys: Any, elements: Any) -> Any:
            origins = _Origin(tf.range(tf.size(keys, tf.int64)), keys)
            dataset = tf.data.Dataset.from_tensor_slices((origins, elements))
            return finish(_replay(operations, dataset, self._needs_pool))

        batched = tf.nest.map_structure(_batched, self._given_spec)
        signature = [tf.TensorSpec([None], tf.int64), batched]
        return tf.function(program, input_signature=signature, autograph=False)

    def _located(
        self, batch: Batch, given: pa.Array, keys: np.ndarray, error: Exception
    ) -> RecordError:
        """Finds the first row that fails, and then the first stage that fails on it."""

        def fails(program: Any, start: int, stop: int) -> bool:
            try:
                program(keys[start:stop], tensors_from(given[start:stop]))
            except tf.errors.OpError:
                return True
            return False

        row = bisect.bisect(
            range(len(batch) - 1), False, key=lambda i: fails(self._whole, 0, i + 1)
        )
        done: list[Operation] = []
        for stage, operations in itertools.groupby(self._operations, lambda each: each.stage):  # noqa: B007
            done += operations
            if fails(self._compile(done, count_elements), row, row + 1):
                break
        problem = (
            f"{stage} raised {describe_tf_exception(error)}\n"
            "Fix the record, or have a step drop such examples."
        )
        return RecordError(int(batch.files[row]), int(batch.offsets[row]), problem)


def count_elements(dataset: Any) -> Any:
    return dataset.reduce(tf.constant(0, tf.int64), lambda count, _: count + 1)


def _batched(spec: Any) -> Any:
    shape = [None, *spec.shape]
    if len(shape) == 1:
        return tf.TensorSpec(shape, spec.dtype)
    return tf.RaggedTensorSpec(shape, spec.dtype)


def _gather(dataset: Any) -> Any:
    """All rows and examples as one batch, which is absent if there are none."""
    whole = dataset.ragged_batch(_WHOLE_BATCH)
    nothing = tf.experimental.Optional.empty(whole.element_spec)
    whole = whole.map(as_is(lambda *batch: tf.experimental.Optional.from_value(batch)))
    return whole.concatenate(tf.data.Dataset.from_tensors(nothing)).take(1).get_single_element()


def _replay(operations: Sequence[Operation], dataset: Any, needs_pool: bool) -> Any:
    """Applies the operations to a dataset of `(origin, element)`, and gives `(row, example)`.

    Most of tf.data's time goes into calling a function for an element, whatever the function does.
    So operations that give one element for one are held back and merged into the next function.
    """
    waiting: list[tuple[int, Operation]] = []

    def advanced(then: _Then) -> Any:
        fused = as_is(lambda origin, element: then(origin, _advance(waiting, origin, element)))
        return internals.map_dataset(dataset, fused, in_thread_pool=needs_pool)

    for position, operation in enumerate(operations):
        if operation.kind in ("map", "seeds"):
            waiting.append((position, operation))
        else:
            dataset, waiting = _RESHAPING[operation.kind](operation, advanced), []
    return advanced(lambda origin, example: (origin.row, example))


def _advance(operations: Sequence[tuple[int, Operation]], origin: _Origin, element: Any) -> Any:
    for position, operation in operations:
        if operation.kind == "map":
            element = operation.call(element)
        else:
            element = operation.with_seeds(element, _drawing(origin.key, position))
    return element


def _drawing(key: Any, position: int) -> Callable[[], Any]:
    streams = itertools.count(position << 32)
    # The range is that of `Dataset.random`.
    return lambda: tf.random.stateless_uniform([], [key, next(streams)], 0, 1 << 32, tf.int64)


def _filter(operation: Operation, advanced: _Advanced) -> Any:
    judged = advanced(lambda origin, element: (operation.call(element), origin, element))
    # tf.data calls no function that only picks among its arguments.
    return judged.filter(as_is(lambda keep, *_: keep)).map(as_is(lambda _, *rest: rest))


def _flat_map(operation: Operation, advanced: _Advanced) -> Any:
    def children(origin: _Origin, element: Any) -> Any:
        numbered = operation.call(element).enumerate()
        return numbered.map(as_is(lambda index, child: (origin.child(index), child)))

    return advanced(lambda *both: both).flat_map(as_is(children))


def _unbatch(_: Operation, advanced: _Advanced) -> Any:
    def repeat_origin(origin: _Origin, element: Any) -> Any:
        count = tf.shape(tf.nest.flatten(element)[0], tf.int64)[0]
        return origin.child(tf.range(count)), element

    return advanced(repeat_origin).unbatch()


def as_is(function: Callable[..., Any]) -> Callable[..., Any]:
    """Spares the function from AutoGraph, which takes longer than the tracing itself."""
    return tf.autograph.experimental.do_not_convert(lambda *args: function(*args))


_RESHAPING: dict[str, Callable[[Operation, _Advanced], Any]] = {
    "filter": _filter,
    "flat_map": _flat_map,
    "unbatch": _unbatch,
    "ignore_errors": lambda _, advanced: advanced(lambda *both: both).ignore_errors(),
}
