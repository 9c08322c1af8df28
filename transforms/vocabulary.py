"""From the units of some train splits to a vocabulary file."""

from collections.abc import Iterable

import apache_beam as beam
from apache_beam.pvalue import AsIter, AsSingleton

from seqmill.building.job import Job
from seqmill.learning.results import write_vocabulary
from seqmill.learning.sentence_pieces import train_on_sentences, train_on_words
from seqmill.learning.sentence_sample import in_fixed_order, sample_unit
from seqmill.learning.texts import TextReport, TextSizes, measure_unit, take_census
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

    def __init__(self, job: Job, goal: TrainingRequest) -> None:
        super().__init__()
        self._job, self._goal = job, goal

    def expand(self, units: beam.PCollection) -> beam.PCollection:
        job, goal, training = self._job, self._goal, self._goal.training
        units |= "OwnTasks" >> beam.Filter(lambda unit: unit.task in goal.features)
        if not isinstance(training, SentencePieceTraining):
            from seqmill.transforms.token_list import ChooseTokens  # imports TFT

            return _count_words(job, goal, units) | "Choose" >> ChooseTokens(job, goal)
        if training.model_type == "bpe":
            return _learn_bpe(job, goal, training, units)
        return _learn_unigram(job, goal, units)


def _count_words(
    job: Job, goal: TrainingRequest, units: beam.PCollection
) -> tuple[beam.PCollection, beam.PCollection]:
    """The census, and the whole corpus's `WordCounts` in parts that share no word."""
    parts = count_parts(job, goal)
    counted = units | "Count" >> beam.FlatMap(lambda unit: count_unit(job, goal, parts, unit))
    reports = counted | "Reports" >> beam.Filter(lambda item: isinstance(item, TextReport))
    census = _census(goal, reports)
    counts = (
        counted
        | "Blocks" >> beam.Filter(lambda item: isinstance(item, CountBlock))
        | "KeyByPart" >> beam.Map(lambda block: (block.part, block))
        | "GroupByPart" >> beam.GroupByKey()
        | "DropKeys" >> beam.Values()
        | "AddUp" >> beam.Map(add_blocks, AsSingleton(census))
    )
    return census, counts


def _census(goal: TrainingRequest, reports: beam.PCollection) -> beam.PCollection:
    return (
        reports
        | "AllReports" >> beam.combiners.ToList()
        | "TakeCensus" >> beam.Map(lambda each: take_census(goal, each))
    )


def _learn_bpe(
    job: Job, goal: TrainingRequest, training: SentencePieceTraining, units: beam.PCollection
) -> beam.PCollection:
    def train(census: TextSizes, samples: Iterable[WordCounts]) -> str | None:
        return write_vocabulary(job, goal, census, lambda: train_on_words(goal, samples))

    census, counts = _count_words(job, goal, units)
    budget = training.budget // count_parts(job, goal)
    samples = counts | "Sample" >> beam.Map(sample_words, budget, training.seed)
    return census | "Train" >> beam.Map(train, AsIter(samples))


def _learn_unigram(job: Job, goal: TrainingRequest, units: beam.PCollection) -> beam.PCollection:
    """Reads twice: the first pass tells what share of each task the second has to keep."""

    def train(census: TextSizes, samples: Iterable) -> str | None:
        return write_vocabulary(
            job, goal, census, lambda: train_on_sentences(goal, in_fixed_order(samples))
        )

    census = _census(
        goal, units | "Measure" >> beam.Map(lambda unit: measure_unit(job, goal, unit))
    )
    samples = units | "Sample" >> beam.FlatMap(
        lambda unit, census: sample_unit(job, goal, unit, census), AsSingleton(census)
    )
    return census | "Train" >> beam.Map(train, AsIter(samples))
