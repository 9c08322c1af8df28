"""Draws a bounded sample of sentences evenly from a whole corpus."""

from collections.abc import Iterable, Iterator, Sequence

import numpy as np
import pyarrow as pa

from seqmill.building.job import Job
from seqmill.building.reports import UnitReport, run_unit
from seqmill.building.unit_runner import UnitRunner
from seqmill.building.units import Unit
from seqmill.hashing import mix, salt_of
from seqmill.learning.texts import TextSizes, byte_lengths, cut_long, read_texts, unit_interval
from seqmill.learning.training_requests import TrainingRequest
from seqmill.sources.base import Piece
from seqmill.vocabularies import SentencePieceTraining


def sample_unit(
    job: Job, request: TrainingRequest, unit: Unit, text_sizes: TextSizes
) -> Iterator[pa.RecordBatch]:
    """The unit's sentences that are drawn. Each one's fate depends on its place alone."""
    if text_sizes.text_bytes[unit.task]:
        items = run_unit(job, unit, lambda runner, each: _draw(request, text_sizes, runner, each))
        # The pass that measured the text has already reported on this unit.
        yield from (item for item in items if not isinstance(item, UnitReport))


def _draw(
    request: TrainingRequest, text_sizes: TextSizes, runner: UnitRunner, pieces: Sequence[Piece]
) -> Iterator[pa.RecordBatch]:
    assert isinstance(request.training, SentencePieceTraining)
    rate = _rate(text_sizes, runner.task.name, request.training.budget)
    drawn = []
    for texts, places in read_texts(request, runner, pieces):
        sentences, rows, numbers = cut_long(texts)
        keys = mix(mix(places[rows], numbers), salt_of("sample", request.training.seed))
        # A rate above 1, from a temperature, repeats the sentences of a small task.
        copies = (rate + unit_interval(keys)).astype(np.int64) * (byte_lengths(sentences) > 0)
        taken = np.repeat(np.arange(len(keys)), copies)
        drawn.append(pa.record_batch({"key": keys[taken], "text": sentences.take(taken)}))
    if drawn:
        yield pa.concat_batches(drawn)


def in_fixed_order(samples: Iterable[pa.RecordBatch]) -> list[str]:
    """A unigram model depends on the order of its sentences."""
    batches = list(samples)
    if not batches:
        return []
    table = pa.Table.from_batches(batches).sort_by([("key", "ascending"), ("text", "ascending")])
    return table["text"].to_pylist()


def _rate(text_sizes: TextSizes, task: str, budget: int) -> float:
    weighted = sum(size * text_sizes.weights[each] for each, size in text_sizes.text_bytes.items())
    return text_sizes.weights[task] * min(budget / weighted, 1)
