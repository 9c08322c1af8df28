"""From the units of some train splits to a vocabulary file."""

from collections.abc import Iterable

import apache_beam as beam
from apache_beam.pvalue import AsIter, AsSingleton

from seqmill.building.job import Job
from seqmill.learning.results import write_vocabulary
from seqmill.learning.sentence_pieces import train_on_sentences, train_on_words
from seqmill.learning.sentence_sample import in_fixed_order, sample_unit
from seqmill.learning.texts import TextSizes, add_text_sizes, measure_unit
from seqmill.learning.training_requests import TrainingRequest
from seqmill.learning.word_counts import (
    CountBlock,
    WordCounts,
    add_blocks,
    count_parts,
    count_unit,
    sample_words,
)
from seqmill.vocabularies import SentencePieceTraining


class LearnVocabulary(beam.PTransform):
    """Writes one vocabulary. Gives one element: why that failed, or None."""

    def __init__(self, job: Job, request: TrainingRequest) -> None:
        super().__init__()
        self._job, self._goal = job, request

    def expand(self, units: beam.PCollection) -> beam.PCollection:
        job, request, training = self._job, self._goal, self._goal.training
        units |= "OwnTasks" >> beam.Filter(lambda unit: unit.task in request.features)
        if not isinstance(training, SentencePieceTraining):
            from seqmill.transforms.token_list import ChooseTokens  # imports TFT

            return _count_words(job, request, units) | "Choose" >> ChooseTokens(job, request)
        if training.learns_from_words:
            return _learn_from_words(job, request, training, units)
        return _learn_from_sentences(job, request, units)


def _count_words(
    job: Job, request: TrainingRequest, units: beam.PCollection
) -> tuple[beam.PCollection, beam.PCollection]:
    """The tasks' `TextSizes`, and the whole corpus's `WordCounts` in parts that share no word."""
    parts = count_parts(job, request)
    counted = units | "Count" >> beam.FlatMap(lambda unit: count_unit(job, request, parts, unit))
    reports = counted | "Reports" >> beam.Filter(lambda item: not isinstance(item, CountBlock))
    text_sizes = _add_sizes(request, reports)
    counts = (
        counted
        | "Blocks" >> beam.Filter(lambda item: isinstance(item, CountBlock))
        | "KeyByPart" >> beam.Map(lambda block: (block.part, block))
        | "GroupByPart" >> beam.GroupByKey()
        | "DropKeys" >> beam.Values()
        | "AddUp" >> beam.Map(add_blocks, AsSingleton(text_sizes))
    )
    return text_sizes, counts


def _add_sizes(request: TrainingRequest, reports: beam.PCollection) -> beam.PCollection:
    return (
        reports
        | "AllReports" >> beam.combiners.ToList()
        | "AddSizes" >> beam.Map(lambda each: add_text_sizes(request, each))
    )


def _learn_from_words(
    job: Job, request: TrainingRequest, training: SentencePieceTraining, units: beam.PCollection
) -> beam.PCollection:
    def train(text_sizes: TextSizes, samples: Iterable[WordCounts]) -> str | None:
        return write_vocabulary(job, request, text_sizes, lambda: train_on_words(request, samples))

    text_sizes, counts = _count_words(job, request, units)
    budget = training.budget // count_parts(job, request)
    samples = counts | "Sample" >> beam.Map(sample_words, budget, training.seed)
    return text_sizes | "Train" >> beam.Map(train, AsIter(samples))


def _learn_from_sentences(
    job: Job, request: TrainingRequest, units: beam.PCollection
) -> beam.PCollection:
    """Reads twice: the first pass tells what share of each task the second has to keep."""

    def train(text_sizes: TextSizes, samples: Iterable) -> str | None:
        return write_vocabulary(
            job, request, text_sizes, lambda: train_on_sentences(request, in_fixed_order(samples))
        )

    text_sizes = _add_sizes(
        request, units | "Measure" >> beam.FlatMap(lambda unit: measure_unit(job, request, unit))
    )
    samples = units | "Sample" >> beam.FlatMap(
        lambda unit, text_sizes: sample_unit(job, request, unit, text_sizes),
        AsSingleton(text_sizes),
    )
    return text_sizes | "Train" >> beam.Map(train, AsIter(samples))
