"""Several objectives over one stored copy of the text, as in UL2."""

import dataclasses
from collections.abc import Mapping
from typing import Annotated, Literal, Self

import numpy as np
import pydantic

from seqmill.cache.manifest import FeatureInfo
from seqmill.columns.examples import Examples
from seqmill.columns.tokens import Tokens
from seqmill.errors import SpecError, naming
from seqmill.options import options
from seqmill.ragged import Ragged
from seqmill.token_preprocessors.base import StepContext, bos_of
from seqmill.token_preprocessors.built_in import Objective
from seqmill.token_preprocessors.denoising import Denoising
from seqmill.token_preprocessors.iid_denoising import IidDenoising
from seqmill.token_preprocessors.prefix_lm import PrefixLM
from seqmill.token_preprocessors.span_corruption import SpanCorruption
from seqmill.vocabularies import Vocabulary

_OBJECTIVES: dict[str, type[Objective]] = {
    step.name: step for step in (SpanCorruption, IidDenoising, PrefixLM)
}
_DRAWN_AT_ONCE = 1024


@options
class Denoiser:
    """One objective of a mixture. An option that is left out has the objective's default."""

    objective: Literal["span_corruption", "iid_denoising", "prefix_lm"]
    _: dataclasses.KW_ONLY
    rate: Annotated[float, pydantic.Field(gt=0, allow_inf_nan=False)] = 1.0
    # Starts the inputs: a token of the vocabulary, other text to be tokenized, or ids.
    mode: str | tuple[pydantic.NonNegativeInt, ...] = ()
    noise_density: float | None = None
    mean_noise_span_length: float | None = None

    def step(self, sentinels: int | None) -> Objective:
        """The objective as a step that makes one example of each piece that it is given."""
        names = ("noise_density", "mean_noise_span_length")
        given = {name: value for name in names if (value := getattr(self, name)) is not None}
        if issubclass(_OBJECTIVES[self.objective], Denoising):
            given |= {"merge_examples_to_reduce_padding": False, "sentinels": sentinels}
        return _OBJECTIVES[self.objective](**given)


@options
class MixtureOfDenoisers(Objective):
    """Cuts the text into pieces, and draws an objective for each by the rates."""

    name = "mixture_of_denoisers"

    denoisers: Annotated[tuple[Denoiser, ...], pydantic.Field(min_length=1)]
    _: dataclasses.KW_ONLY
    sentinels: pydantic.PositiveInt | None = None

    def __post_init__(self) -> None:
        self._steps()

    def with_vocabularies(self, vocabularies: Mapping[str, Vocabulary]) -> Self:
        if "inputs" not in vocabularies:
            return self  # which `check_features` refuses
        resolved = [
            dataclasses.replace(each, mode=_ids_of(each.mode, vocabularies["inputs"]))
            for each in self.denoisers
        ]
        return dataclasses.replace(self, denoisers=tuple(resolved))

    def check_features(self, features: Mapping[str, FeatureInfo]) -> None:
        for step in self._steps():
            step.check_features(features)

    def check(self, context: StepContext) -> None:
        super().check(context)
        for number, (step, own) in enumerate(self._in_context(context), 1):
            with naming(f"denoiser {number}, beside its mode"):
                step.check(own)

    def apply(self, examples: Examples, context: StepContext, rng: np.random.Generator) -> Examples:
        text, steps = self._text(examples, context, rng), self._in_context(context)
        pieces, drawn = self._cut(text, steps, rng)
        bos, parts = bos_of(context.features["inputs"]), []
        for number, (step, own) in enumerate(steps):
            given = pieces.take(drawn == number).with_bos(bos_of(context.features["targets"]))
            made = step.apply(Examples({"targets": given}), own, rng)
            modes = Ragged.from_rows([self.denoisers[number].mode] * len(made))  # type: ignore[list-item]
            inputs = Tokens.of(modes).followed_by(made.ids("inputs").without_bos(bos))
            parts.append(made.with_columns({"inputs": inputs.with_bos(bos)}))
        in_text_order = np.argsort(np.argsort(drawn, kind="stable"))
        return Examples.concatenate(parts).take(in_text_order)

    def _cut(
        self, text: Tokens, steps: list[tuple[Objective, StepContext]], rng: np.random.Generator
    ) -> tuple[Tokens, np.ndarray]:
        """The pieces, and each one's objective. A prefix LM's piece ends with its document."""
        lengths = [step.piece_length(own) for step, own in steps]
        rates = np.array([each.rate for each in self.denoisers])
        offsets, drawn, end = [0], [], len(text.values)
        while offsets[-1] < end:
            for number in rng.choice(len(rates), _DRAWN_AT_ONCE, p=rates / rates.sum()).tolist():
                if (start := offsets[-1]) == end:
                    break
                limit = end
                if isinstance(steps[number][0], PrefixLM):
                    limit = int(text.offsets[text.offsets.searchsorted(start, "right")])
                offsets.append(min(start + lengths[number], limit))
                drawn.append(number)
        return Tokens(text.values, np.array(offsets)), np.array(drawn, np.int64)

    def _steps(self) -> list[Objective]:
        return [each.step(self.sentinels) for each in self.denoisers]

    def _in_context(self, context: StepContext) -> list[tuple[Objective, StepContext]]:
        """Each objective, with lengths that leave room for its mode."""
        inputs = self._length(context, "inputs")
        return [
            (
                step,
                StepContext(
                    {**context.lengths, "inputs": inputs - len(each.mode)}, context.features
                ),
            )
            for step, each in zip(self._steps(), self.denoisers, strict=True)
        ]


def _ids_of(mode: str | tuple[int, ...], vocabulary: Vocabulary) -> tuple[int, ...]:
    if isinstance(mode, str):
        token = vocabulary.token_to_id(mode)
        ids = tuple(vocabulary.encode(mode)) if token is None else (token,)
    else:
        ids = mode
    if any(id_ == vocabulary.unk_id or id_ >= vocabulary.vocab_size for id_ in ids):
        raise SpecError(
            f"the vocabulary cannot spell the mode {mode!r}, so the model could not tell it from "
            "others. Add it to the vocabulary's reserved tokens, or choose another."
        )
    return ids
