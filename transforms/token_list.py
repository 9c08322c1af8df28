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
    """Writes the list from text sizes and word counts. Gives why that failed, or None."""

    def __init__(self, job: Job, request: TrainingRequest) -> None:
        super().__init__()
        self._job, self._goal = job, request

    def expand(self, counted: Any) -> beam.PCollection:
        job, request, training = self._job, self._goal, self._goal.training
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

        def write(saved_model: str, text_sizes: TextSizes, words: int) -> str | None:
            return write_vocabulary(
                job,
                request,
                text_sizes,
                lambda: token_lists.token_list(request, saved_model, words),
            )

        text_sizes, counts = counted
        batches = (
            counts
            | "Candidates" >> beam.FlatMap(lambda part: token_lists.candidates(request, part))
            | "ToLists" >> beam.Map(lambda columns: tensors.to_record_batch(fields, columns))
        )
        words = batches | "Lengths" >> beam.Map(len) | "Total" >> beam.CombineGlobally(sum)
        with tft_beam.Context(tensors.temp_folder(job, request.title)):
            dataset = batches, tensors.adapter_config(fields)
            saved_model, _ = dataset | "Vocabulary" >> tft_beam.AnalyzeDataset(choose)
        return saved_model | "Write" >> beam.Map(write, AsSingleton(text_sizes), AsSingleton(words))
