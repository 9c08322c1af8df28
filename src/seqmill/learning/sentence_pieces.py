"""Trains a SentencePiece model on a sample that fits in memory."""

import io
import re
from collections.abc import Iterable, Sequence
from typing import Any

import sentencepiece

from seqmill.errors import DataError
from seqmill.learning.texts import no_text
from seqmill.learning.training_requests import TrainingRequest
from seqmill.learning.word_counts import WordCounts
from seqmill.vocabularies import SentencePieceTraining

# A unigram model depends on the number of threads, so that must not follow the machine.
_THREADS = 8
# The trainer's own mark for unknown characters. It skips any sentence that has one.
_MARK = "\N{LOWER FIVE EIGHTHS BLOCK}"
_TEXT_AS_IT_IS: dict[str, Any] = {
    "normalization_rule_name": "identity",
    "remove_extra_whitespaces": False,
    "allow_whitespace_only_pieces": True,
}

_TOO_LARGE = re.compile(r"set it to a value <= (\d+)")
_TOO_SMALL = re.compile(r"smaller than required_chars\. \d+ vs (\d+)")
_NO_TEXT = re.compile(r"!\w+\.empty\(\)")


def train_on_words(request: TrainingRequest, samples: Iterable[WordCounts]) -> bytes:
    counts = WordCounts.add_up(samples).most_frequent_first()
    rows = zip(counts.words.to_pylist(), counts.counts.tolist(), strict=True)
    return _train(request, [f"{word}\t{count}" for word, count in rows], "tsv")


def train_on_sentences(request: TrainingRequest, sentences: Sequence[str]) -> bytes:
    return _train(request, sentences, "text")


def _train(request: TrainingRequest, rows: Sequence[str], input_format: str) -> bytes:
    training = request.training
    assert isinstance(training, SentencePieceTraining)
    model = io.BytesIO()
    try:
        sentencepiece.SentencePieceTrainer.train(
            sentence_iterator=(row.replace(_MARK, " ") for row in rows),
            input_format=input_format,
            model_writer=model,
            model_type=training.model_type,
            vocab_size=training.size,
            user_defined_symbols=[*training.reserved, *"\n\t\r" * training.keeps_whitespace],
            byte_fallback=training.byte_fallback,
            character_coverage=training.character_coverage,
            pad_id=0,
            eos_id=1,
            unk_id=2,
            bos_id=-1,
            num_threads=_THREADS,
            minloglevel=2,
            **(_TEXT_AS_IT_IS if training.keeps_whitespace else {}),
        )
    except (RuntimeError, ValueError, OSError) as error:
        raise _explain(request, training, str(error)) from None
    return model.getvalue()


def _explain(
    request: TrainingRequest, training: SentencePieceTraining, complaint: str
) -> DataError:
    if found := _TOO_LARGE.search(complaint):
        return DataError(
            f"{request.title}: the text supports at most {found[1]} pieces, not {training.size}.\n"
            f"Set `size: {found[1]}` or less, or learn from more text."
        )
    if found := _TOO_SMALL.search(complaint):
        return DataError(
            f"{request.title}: the text's characters and the reserved tokens alone need {found[1]} "
            f"pieces, not {training.size}.\n"
            f"Set `size: {found[1]}` or more, or lower `character_coverage`."
        )
    if _NO_TEXT.search(complaint):
        return no_text(request)
    return DataError(f"{request.title}: SentencePiece could not train it: {complaint.strip()}")
