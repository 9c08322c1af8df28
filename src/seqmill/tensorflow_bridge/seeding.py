"""Makes TensorFlow's stateful random ops draw the same on every run."""

import contextlib
import itertools
import threading
import warnings
from collections.abc import Iterator
from typing import Any

import tensorflow as tf
from tensorflow.python.eager import context
from tensorflow.python.framework import config, random_seed

_seeds_in_use = threading.Lock()  # seqio and TensorFlow keep theirs in globals


@contextlib.contextmanager
def repeatable(seed: int | None) -> Iterator[None]:
    """Datasets that are made and started inside give the same elements on every run.

    Without a seed, TensorFlow refuses to make a random op that has none of its own.
    """
    with _seeds_in_use, contextlib.nullcontext() if seed is None else _independent_ops():
        earlier_seed, was_on = context.global_seed(), config.is_op_determinism_enabled()
        tf.random.set_seed(seed)
        config.enable_op_determinism()
        try:
            yield
        finally:
            tf.random.set_seed(earlier_seed)
            if not was_on:
                config.disable_op_determinism()


@contextlib.contextmanager
def _independent_ops() -> Iterator[None]:
    """TensorFlow numbers random ops from 0 in each function, so two steps would draw the same."""
    original, numbers = random_seed.get_seed, itertools.count(1 << 30)

    def get_seed(op_seed: Any) -> Any:
        return original(next(numbers) if op_seed is None else op_seed)

    random_seed.get_seed = get_seed
    try:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", r"Seed \d+ from outer graph")
            yield
    finally:
        random_seed.get_seed = original
