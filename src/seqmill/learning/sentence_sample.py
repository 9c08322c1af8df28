"""Draws a bounded sample of sentences evenly from a whole corpus, for a unigram model."""

from collections.abc import Iterable, Iterator

import numpy as np
import pyarrow as pa

from seqmill.building.job import Job
from seqmill.building.units import Unit
from seqmill.hashing import mix, salt_of
from seqmill.learning.texts import TextSizes, UnitTexts, byte_lengths, cut_long, unit_interval
from seqmill.learning.training_requests import TrainingRequest
from seqmill.vocabularies import SentencePieceTraining


def sample_unit(
    job: Job, goal: TrainingRequest, unit: Unit, census: TextSizes
) -> Iterator[pa.RecordBatch]:
    """The unit's sentences that are drawn. Each one's fate depends on its place alone."""
    assert isinstance(goal.training, SentencePieceTraining)
    if not census.text_bytes[unit.task]:
        return
    rate = _rate(census, unit.task, goal.training.budget)
    drawn = []
    for texts, places in UnitTexts(job, goal, unit):
        sentences, rows, numbers = cut_long(texts)
        keys = mix(mix(places[rows], numbers), salt_of("sample", goal.training.seed))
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


def _rate(census: TextSizes, task: str, budget: int) -> float:
    weighted = sum(size * census.weights[each] for each, size in census.text_bytes.items())
    return census.weights[task] * min(budget / weighted, 1)
