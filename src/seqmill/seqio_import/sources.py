"""Chooses how a seqio task's source and text steps run, so that they give seqio's examples."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import seqio
import tensorflow as tf

from seqmill.seqio_import import internals
from seqmill.seqio_import.file_sources import SeqioExamples, SeqioLines, patterns_of
from seqmill.seqio_import.shard_source import SeqioShards
from seqmill.seqio_import.steps import RECORD_SPEC, Chain, SeqioSteps
from seqmill.sources import DataSource
from seqmill.tensorflow_bridge.elements import common_spec, unpacker
from seqmill.tensorflow_bridge.tracing import NotRowWise, trace


class SourceAndStep(NamedTuple):
    source: DataSource
    step: SeqioSteps
    element_spec: Any  # after the step


def take_over_source(task: Any, chain: Chain) -> SourceAndStep:
    """Runs the chain on batches if it is row-wise, or else on whole shards, as seqio does."""
    no_steps = Chain(gin=chain.gin)
    if records := _as_records(task, no_steps):
        source, parse = records
        step = SeqioSteps(chain, parse)
        if (element_spec := _after_row_wise(step)) is not None:
            return SourceAndStep(source, step, element_spec)
    shards = SeqioShards.of(task.source, task.name, chain)
    element_spec = common_spec(shards.element_specs())
    return SourceAndStep(shards, SeqioSteps(Chain(), unpacker(element_spec)), element_spec)


def _as_records(
    task: Any, no_steps: Chain
) -> tuple[DataSource, Callable[[Any], Any] | None] | None:
    """A source of byte strings, and the function that turns one into the seqio source's element."""
    source = task.source
    if type(source) is seqio.TextLineDataSource:
        skipped = internals.header_lines(source)
        return SeqioLines(patterns_of(source), skip_header_lines=skipped), None
    if type(source) is seqio.TFExampleDataSource and source.reader_cls is tf.data.TFRecordDataset:
        described = {key: _described(each) for key, each in source.feature_description.items()}
        return SeqioExamples(patterns_of(source), described), source.parse_fn
    shards = SeqioShards.of(source, task.name, no_steps)
    first, *others = shards.element_specs()
    return (shards, unpacker(first)) if all(each == first for each in others) else None


def _after_row_wise(step: SeqioSteps) -> Any:
    """The spec of the step's results, or None if batches might give other results than seqio."""
    try:
        traced = trace(step.stages(), RECORD_SPEC)
    except NotRowWise:
        return None
    # seqio's seeds follow the order of a shard, and Python code may remember what it has seen.
    is_seeded = any(operation.kind == "seeds" for operation in traced.operations)
    return None if is_seeded or traced.calls_python else traced.element_spec


def _described(feature: Any) -> str:
    with np.printoptions(threshold=np.inf):  # type: ignore[arg-type]
        return repr(feature)
