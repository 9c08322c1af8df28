"""Every use of TensorFlow's private parts. Check this module when TensorFlow is upgraded.

tf.data has no public way to look inside a dataset, so we read the attributes of its Python classes.
"""

import contextlib
import itertools
from collections.abc import Callable, Iterator
from typing import Any

from tensorflow.python.data.ops import map_op
from tensorflow.python.data.util import structure
from tensorflow.python.eager import context
from tensorflow.python.framework import config, op_def_registry, random_seed

global_seed = context.global_seed
is_determinism_enabled = config.is_op_determinism_enabled
disable_determinism = config.disable_op_determinism


def kind_of(dataset: Any) -> str:
    """Such as "Map". A class from outside TensorFlow ends in a space, so that it matches none."""
    cls = type(dataset)
    is_own = cls.__module__.startswith("tensorflow.")
    return cls.__name__.strip("_").removesuffix("Dataset") if is_own else cls.__qualname__ + " "


def inputs_of(dataset: Any) -> list[Any]:
    return dataset._inputs()


def before_unbatch(dataset: Any) -> list[Any]:
    """The dataset that `unbatch` was called on. It puts two of its own after that one."""
    return dataset._inputs()[0]._input_dataset._inputs()


def zipped(dataset: Any) -> Any:
    """The tuple or dict of datasets that was given to `zip`."""
    return dataset._datasets


def count_of(dataset: Any) -> int:
    """The number that was given to `take`, `skip` or `repeat`. It is -1 for no limit."""
    return int(dataset._count)


def drops_remainder(dataset: Any) -> bool:
    return bool(getattr(dataset, "_drop_remainder", False))


def traced_function(dataset: Any) -> Any:
    """The function that was given to `map`, `filter`, `flat_map` or `interleave`."""
    return dataset._predicate if kind_of(dataset) == "Filter" else dataset._map_func


def call_traced(dataset: Any, element: Any) -> Any:
    """Applies the graph of the dataset's function, without running its Python again."""
    traced = traced_function(dataset)
    flat = structure.to_tensor_list(traced._input_structure, element)
    return structure.from_compatible_tensor_list(traced.output_structure, traced.function(*flat))


def map_dataset(dataset: Any, function: Callable[..., Any], *, in_thread_pool: bool) -> Any:
    return map_op._MapDataset(dataset, function, use_inter_op_parallelism=in_thread_pool)


def is_stateful(op: str) -> bool:
    return getattr(op_def_registry.get(op), "is_stateful", False)


@contextlib.contextmanager
def distinct_op_seeds() -> Iterator[None]:
    """TensorFlow numbers random ops from 0 in each function, so two steps would draw the same."""
    original, numbers = random_seed.get_seed, itertools.count(1 << 30)
    random_seed.get_seed = lambda op_seed: original(next(numbers) if op_seed is None else op_seed)
    try:
        yield
    finally:
        random_seed.get_seed = original
