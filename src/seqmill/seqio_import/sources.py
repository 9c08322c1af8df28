"""Chooses how a seqio task's source and text steps run, so that they give seqio's examples."""

from typing import Any, NamedTuple

import numpy as np
import seqio
import tensorflow as tf

from seqmill.records.field import Field
from seqmill.seqio_import import internals
from seqmill.seqio_import.columns import fields_of
from seqmill.seqio_import.file_sources import SeqioExamples, SeqioLines, patterns_of
from seqmill.seqio_import.shard_source import SeqioShards
from seqmill.seqio_import.steps import RECORD_SPEC, Chain, SeqioSteps
from seqmill.sources import DataSource
from seqmill.tensorflow_bridge.tracing import NotRowWise, trace


class SourceAndStep(NamedTuple):
    source: DataSource
    step: SeqioSteps


def take_over_source(
    source: Any, task: str, chain: Chain
) -> tuple[SourceAndStep, dict[str, Field]]:
    """Runs the chain on batches if it is row-wise, or else on whole shards, as seqio does.

    Also gives the columns that the chain leaves. That takes opening the source, and tracing.
    """
    batched = on_batches(source, task, chain)
    specs = batched.source.split_specs.values() if isinstance(batched.source, SeqioShards) else ()
    are_alike = all(each == next(iter(specs)) for each in specs)
    if are_alike and (element_spec := _after_row_wise(batched.step)) is not None:
        return batched, fields_of(element_spec, {})
    whole = on_whole_shards(source, task, chain)
    assert isinstance(whole.source, SeqioShards)
    return whole, fields_of(whole.source.element_spec, whole.source.only_in)


def on_batches(source: Any, task: str, chain: Chain) -> SourceAndStep:
    if type(source) is seqio.TextLineDataSource:
        lines = SeqioLines(patterns_of(source), skip_header_lines=internals.header_lines(source))
        return SourceAndStep(lines, SeqioSteps(chain, None))
    if type(source) is seqio.TFExampleDataSource and source.reader_cls is tf.data.TFRecordDataset:
        described = {key: _described(each) for key, each in source.feature_description.items()}
        examples = SeqioExamples(patterns_of(source), described)
        return SourceAndStep(
            examples, SeqioSteps(chain, lambda records: records.map(source.parse_fn))
        )
    shards = SeqioShards.of(source, task, Chain(gin=chain.gin))
    return SourceAndStep(shards, SeqioSteps(chain, shards.unpacked))


def on_whole_shards(source: Any, task: str, chain: Chain) -> SourceAndStep:
    shards = SeqioShards.of(source, task, chain)
    return SourceAndStep(shards, SeqioSteps(Chain(), shards.unpacked))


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
