"""Finds what `Dataset -> Dataset` functions do, and whether they treat each example by itself.

Such a function is called row-wise. A kind of dataset that is not listed here is refused.
"""

import dataclasses
import itertools
import re
from collections.abc import Callable, Iterator, Sequence
from typing import Any, Literal, TypeAlias

import tensorflow as tf

from seqmill.errors import SpecError
from seqmill.tensorflow_bridge import internals
from seqmill.user_code.loading import USER_FAILURES, describe_exception

Stage: TypeAlias = tuple[str, Callable[[Any], Any]]  # a name and a `Dataset -> Dataset` function
Kind: TypeAlias = Literal["map", "filter", "flat_map", "unbatch", "ignore_errors", "seeds"]

_WITH_FUNCTION: dict[str, Kind] = {
    "Map": "map",
    "ParallelMap": "map",
    "Filter": "filter",
    "FlatMap": "flat_map",
    "Interleave": "flat_map",
    "ParallelInterleave": "flat_map",
}
_WITHOUT_EFFECT = {"Prefetch", "Options", "Cache"}
_PYTHON_OPS = {"EagerPyFunc", "PyFunc"}
_RANDOM_OPS = re.compile(r"(?!Stateless).*(Random|Shuffle|Sampling|Multinomial|TruncatedNormal).*")
_RANDOM_DATASETS = re.compile(r"(Shuffle|Random)\w*Dataset\w*")
# TensorFlow calls these stateful, but they carry nothing from one example to the next.
_HARMLESS_OPS = re.compile(
    r"Assert|Print(V2)?|If|While|Case|StatefulPartitionedCall|Read(VariableOp|File)|ResourceGather"
    r"|LookupTable(Find|Size)V2|Sentencepiece\w*|Wordpiece\w*|\w+Dataset(V\d)?"
)


@dataclasses.dataclass(frozen=True)
class Operation:
    kind: Kind
    stage: str
    dataset: Any  # the one that the operation makes

    def call(self, element: Any) -> Any:
        return internals.call_traced(self.dataset, element)

    def with_seeds(self, element: Any, draw: Callable[[], Any]) -> Any:
        """The element of a zip with `Dataset.random`, with `draw()` for each random number."""
        return tf.nest.map_structure(
            lambda part: draw() if internals.kind_of(part) == "Random" else element,
            internals.zipped(self.dataset),
        )


@dataclasses.dataclass(frozen=True)
class Trace:
    operations: list[Operation]
    element_spec: Any
    ops: set[str]  # the names of the TensorFlow ops that the operations' functions use

    @property
    def calls_python(self) -> bool:
        return bool(self.ops & _PYTHON_OPS)


class NotRowWise(SpecError):
    """What a function makes of an example depends on more than that example."""


def trace(stages: Sequence[Stage], element_spec: Any) -> Trace:
    """Raises NotRowWise, or SpecError if a function fails on such elements."""
    reads: list[bool] = []

    def no_examples() -> Iterator[Any]:
        reads.append(True)
        return iter(())

    dataset = tf.data.Dataset.from_generator(no_examples, output_signature=element_spec)
    operations: list[Operation] = []
    ops: set[str] = set()
    for name, function in stages:
        given = dataset
        try:
            dataset = apply_stage((name, function), given)
        finally:
            if reads:
                raise NotRowWise(f"{name} reads the dataset that it is given")
        found = list(_operations(name, dataset, given))[::-1]
        ops |= _checked_ops(name, found)
        operations += found
    return Trace(operations, dataset.element_spec, ops)


def apply_stages(stages: Sequence[Stage], dataset: Any) -> Any:
    for stage in stages:
        given, dataset = dataset, apply_stage(stage, dataset)
        if internals.global_seed() is not None:
            _check_inner_randomness(stage[0], dataset, given)
    return dataset


def apply_stage(stage: Stage, dataset: Any) -> Any:
    name, function = stage
    try:
        result = function(dataset)
    except USER_FAILURES as error:
        raise SpecError(f"{name} raised {describe_tf_exception(error)}") from error
    if not isinstance(result, tf.data.Dataset):
        raise SpecError(f"{name} returned a value of type {type(result).__name__}, not a Dataset")
    return result


def describe_tf_exception(error: BaseException) -> str:
    """TensorFlow's messages bury their one sentence under tracebacks and the names of nodes."""
    if isinstance(error, tf.errors.OpError):
        sentence = re.split(r"\s*\[(?:\[|Op:)", error.message)[0]
        sentence = sentence.rpartition("most recent call last")[2]
        sentence = re.sub(r"\{\{.*?\}\} *", "", sentence).strip().rpartition("\n")[2]
        sentence = re.sub(r".*(with iterator: \S+|File \".*?line \d+, in \S+): ", "", sentence)
        return describe_exception(type(type(error).__name__, (Exception,), {})(sentence))
    if converted := getattr(error, "ag_error_metadata", None):
        frames = [frame for frame in converted.translated_stack if frame.is_converted]
        place = f" ({frames[0].filename} line {frames[0].lineno})" if frames else ""
        return converted.cause_message + place
    return describe_exception(error)


def _operations(stage: str, dataset: Any, given: Any) -> Iterator[Operation]:
    """The operations that lead from `given` to `dataset`, last first."""
    while dataset is not given:
        kind, inputs = internals.kind_of(dataset), internals.inputs_of(dataset)
        if kind in _WITH_FUNCTION:
            yield Operation(_WITH_FUNCTION[kind], stage, dataset)
        elif kind == "IgnoreErrors":
            yield Operation("ignore_errors", stage, dataset)
        elif kind == "Unbatch":
            yield Operation("unbatch", stage, dataset)
            inputs = internals.before_unbatch(dataset)
        elif kind == "Zip":
            inputs = [each for each in inputs if internals.kind_of(each) != "Random"]
            if len(inputs) != 1:
                raise NotRowWise(f"{stage} uses `zip` or `enumerate`")
            yield Operation("seeds", stage, dataset)
        elif not inputs:
            raise NotRowWise(f"{stage} makes its examples from another dataset")
        elif kind not in _WITHOUT_EFFECT:
            method = re.sub(r"(?<=.)(?=[A-Z])", "_", kind.strip()).lower()
            raise NotRowWise(f"{stage} uses `{method}`")
        (dataset,) = inputs


def _check_inner_randomness(stage: str, dataset: Any, given: Any) -> None:
    """Refuses a random dataset that is made anew for each example.

    Under a global seed it would draw the same numbers for every example.
    """
    if dataset is given:
        return
    if any(map(_RANDOM_DATASETS.fullmatch, _ops_in(dataset))):
        raise SpecError(
            f"{stage} shuffles or draws a dataset inside `flat_map` or `interleave` in a task that "
            "has unseeded randomness. Made repeatable, it would draw the same for every example.\n"
            "Use `tf.random.shuffle` or `tf.random.uniform` on tensors there."
        )
    for each in internals.inputs_of(dataset):
        _check_inner_randomness(stage, each, given)


def _ops_in(dataset: Any) -> set[str]:
    """The ops in the dataset's function, and in all that it calls."""
    if internals.kind_of(dataset) not in _WITH_FUNCTION:
        return set()
    graph = internals.traced_function(dataset).function.graph.as_graph_def()
    called = (function.node_def for function in graph.library.function)
    return {node.op for node in itertools.chain(graph.node, *called)}


def _checked_ops(stage: str, operations: Sequence[Operation]) -> set[str]:
    ops = {op for operation in operations for op in _ops_in(operation.dataset)}
    for op in sorted(ops - _PYTHON_OPS):
        if _RANDOM_OPS.fullmatch(op):
            raise NotRowWise(f"{stage} draws random numbers with the stateful op {op}")
        if internals.is_stateful(op) and not _HARMLESS_OPS.fullmatch(op):
            raise NotRowWise(f"{stage} keeps state with the op {op}")
    return ops
