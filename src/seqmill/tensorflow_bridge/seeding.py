"""Makes TensorFlow's stateful random ops draw the same on every run."""

import contextlib
import threading
import warnings
from collections.abc import Callable, Iterator
from typing import TypeVar

import tensorflow as tf

from seqmill.errors import SpecError
from seqmill.tensorflow_bridge import internals

T = TypeVar("T")

_seeds_in_use = threading.Lock()  # seqio and TensorFlow keep their seeds in globals


def make_repeatably(make: Callable[[], T], seed: int) -> T:
    """A global seed would change what seeded steps draw, so only unseeded ones get one."""
    try:
        with repeatable(None):
            return make()
    except (SpecError, RuntimeError):
        with repeatable(seed % (1 << 31)):
            return make()


@contextlib.contextmanager
def repeatable(seed: int | None) -> Iterator[None]:
    """Datasets that are made and started inside give the same elements on every run.

    Without a seed, TensorFlow refuses to make a random op that has none of its own.
    """
    op_seeds = contextlib.nullcontext() if seed is None else internals.distinct_op_seeds()
    with _seeds_in_use, op_seeds, warnings.catch_warnings():
        warnings.filterwarnings("ignore", r"Seed \d+ from outer graph")
        earlier_seed, was_on = internals.global_seed(), internals.is_determinism_enabled()
        tf.random.set_seed(seed)
        tf.config.experimental.enable_op_determinism()
        try:
            yield
        finally:
            tf.random.set_seed(earlier_seed)
            if not was_on:
                internals.disable_determinism()
