"""What comes before and after `tft.vocabulary` when a token list is trained."""

from collections.abc import Iterator

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from seqmill import storage
from seqmill.columns.casting import TEXT
from seqmill.errors import DataError
from seqmill.learning.training_requests import TrainingRequest
from seqmill.learning.word_counts import ONCE, WordCounts
from seqmill.records.field import Field
from seqmill.vocabularies import TokenListTraining

CANDIDATE_FIELDS = {"word": Field("string"), "weight": Field("int64")}
ASSET = "tokens"


def least_weight(training: TokenListTraining) -> int:
    return (training.frequency_threshold or 0) * ONCE


def candidates(request: TrainingRequest, counts: WordCounts) -> Iterator[dict[str, pa.Array]]:
    """The words of one part that might be chosen. TFT makes a Beam element of each that it gets."""
    training = request.training
    assert isinstance(training, TokenListTraining)
    is_taken = np.asarray(pc.is_in(counts.words, pa.array(request.first_tokens, TEXT)))
    counts = counts.take(np.flatnonzero(~is_taken & (counts.counts >= least_weight(training))))
    if training.top_k and len(counts) > training.top_k:
        counts = counts.most_frequent_first().take(np.arange(training.top_k))
    if counts:
        yield {"word": counts.words, "weight": pa.array(counts.counts)}


def token_list(request: TrainingRequest, saved_model: str, candidate_count: int) -> bytes:
    if not candidate_count:  # TFT would give a made-up token
        raise DataError(
            f"{request.title}: no word is frequent enough to be learnt.\n"
            "Lower `frequency_threshold`, or learn from more text."
        )
    first = "".join(f"{token}\n" for token in request.first_tokens).encode()
    return first + storage.read(storage.join(saved_model, "assets", ASSET))
