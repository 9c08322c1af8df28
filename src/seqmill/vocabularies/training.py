"""How to learn a vocabulary from the train splits of some tasks."""

import dataclasses
from typing import Annotated, Literal

from pydantic import Field, NonNegativeInt, PositiveInt

from seqmill.errors import SpecError
from seqmill.options import OneOrMore, options

SENTENCEPIECE_SPECIAL = ("<pad>", "</s>", "<unk>")

# The trainer counts the characters of its input in 32 bits.
MAX_SAMPLE_BYTES = 1 << 30

# The default size of the sample: bytes for each piece of the vocabulary, a minimum and a maximum.
_SAMPLE_BYTES = {"text": (1000, 8_000_000, 128_000_000), "words": (250, 2_000_000, 64_000_000)}


@options
class Training:
    """What every kind of training takes."""

    tasks: Annotated[OneOrMore[str], Field(min_length=1)]  # a mixture stands for all of its tasks
    _: dataclasses.KW_ONLY
    features: OneOrMore[str] = ()  # by default, those that use the vocabulary
    reserved: OneOrMore[str] = ()
    temperature: Annotated[float, Field(ge=0.1)] = 1.0  # above 1, small tasks weigh more

    def __post_init__(self) -> None:
        for token in self.reserved:
            if token.split() != [token]:
                raise SpecError(f"the reserved token {token!r} must be one word with no spaces.")
            if self.reserved.count(token) > 1:
                raise SpecError(f"the reserved token {token!r} is listed twice. Keep one.")


@options
class SentencePieceTraining(Training):
    size: Annotated[int, Field(gt=len(SENTENCEPIECE_SPECIAL))] = 32_000
    model_type: Literal["unigram", "bpe"] = "unigram"
    byte_fallback: bool = False
    character_coverage: Annotated[float, Field(ge=0.98, le=1)] = 0.9995
    sample_bytes: Annotated[int, Field(gt=0, le=MAX_SAMPLE_BYTES)] | None = None
    seed: NonNegativeInt = 0
    keep_whitespace: bool | None = None  # by default, if there is `byte_fallback`

    def __post_init__(self) -> None:
        super().__post_init__()
        for token in set(self.reserved).intersection(SENTENCEPIECE_SPECIAL):
            raise SpecError(f"{token} is in every vocabulary. Remove it from `reserved`.")

    @property
    def keeps_whitespace(self) -> bool:
        return self.byte_fallback if self.keep_whitespace is None else self.keep_whitespace

    @property
    def learns_from_words(self) -> bool:
        """Counts of words are all that BPE needs, but they show no indents or starts of lines."""
        return self.model_type == "bpe" and not self.keeps_whitespace

    @property
    def budget(self) -> int:
        """The bytes of text, or of distinct words, that the trainer is given."""
        per_piece, least, most = _SAMPLE_BYTES["words" if self.learns_from_words else "text"]
        return self.sample_bytes or min(max(per_piece * self.size, least), most)


@options
class TokenListTraining(Training):
    top_k: PositiveInt | None = None
    frequency_threshold: PositiveInt | None = None
