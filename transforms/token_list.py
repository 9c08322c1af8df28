"""From word counts to a token list, through `tft.vocabulary`. Importing this imports TFT."""

from typing import Any

import apache_beam as beam
import tensorflow_transform as tft
import tensorflow_transform.beam as tft_beam
from apache_beam.pvalue import AsSingleton

from seqmill.building.job import Job
from seqmill.learning import tft_inputs as tensors
from seqmill.learning import token_lists
from seqmill.learning.results import write_vocabulary
from seqmill.learning.texts import TextSizes
from seqmill.learning.training_requests import TrainingRequest
from seqmill.vocabularies import TokenListTraining


class ChooseTokens(beam.PTransform):
    """Takes the census and the counts, and writes the list. Gives why that failed, or None."""

    def __init__(self, job: Job, goal: TrainingRequest) -> None:
        super().__init__()
        self._job, self._goal = job, goal

    def expand(self, counted: Any) -> beam.PCollection:
        job, goal, training = self._job, self._goal, self._goal.training
        assert isinstance(training, TokenListTraining)
        fields = token_lists.CANDIDATE_FIELDS

        def choose(inputs: dict[str, Any]) -> dict[str, Any]:
            tft.vocabulary(
                inputs["word"],
                weights=inputs["weight"],
                top_k=training.top_k,
                frequency_threshold=token_lists.least_weight(training),
                vocab_filename=token_lists.ASSET,
            )
            return inputs

        def write(saved_model: str, census: TextSizes, words: int) -> str | None:
            return write_vocabulary(
                job, goal, census, lambda: token_lists.token_list(goal, saved_model, words)
            )

        census, counts = counted
        batches = (
            counts
            | "Candidates" >> beam.FlatMap(lambda part: token_lists.candidates(goal, part))
            | "ToLists" >> beam.Map(lambda columns: tensors.to_record_batch(fields, columns))
        )
        words = batches | "Lengths" >> beam.Map(len) | "Total" >> beam.CombineGlobally(sum)
        with tft_beam.Context(tensors.temp_folder(job, goal.title)):
            dataset = batches, tensors.adapter_config(fields)
            saved_model, _ = dataset | "Vocabulary" >> tft_beam.AnalyzeDataset(choose)
        return saved_model | "Write" >> beam.Map(write, AsSingleton(census), AsSingleton(words))
