"""T5's pre-training objective."""

from typing import Annotated

import numpy as np
import pydantic

from seqmill.errors import SpecError
from seqmill.options import options
from seqmill.ragged import Ragged, alternating, offsets_of
from seqmill.token_preprocessors.base import StepContext
from seqmill.token_preprocessors.denoising import Denoising


@options
class SpanCorruption(Denoising):
    """Joins documents, cuts them into pieces that fill the inputs, and hides random spans.

    `a b c d e f g h` becomes inputs `a b <0> e f g <1>` and targets `<0> c d <1> h`.
    """

    name = "span_corruption"

    mean_noise_span_length: Annotated[float, pydantic.Field(ge=1, allow_inf_nan=False)] = 3.0

    def check(self, context: StepContext) -> None:
        super().check(context)
        noise, spans = self._counts(np.array(self.piece_length(context)))
        if (missing := noise + spans - self._room(context, "targets")) > 0:
            raise SpecError(
                f"{self.name} makes targets of length {context.lengths['targets'] + missing} for "
                f"inputs of length {context.lengths['inputs']}, and {context.lengths['targets']} "
                "would cut them short. Ask for longer targets or shorter inputs."
            )

    def _counts(self, lengths: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The noise tokens and the spans in pieces of these lengths. T5 rounds in float32."""
        noise = np.rint(lengths.astype(np.float32) * np.float32(self.noise_density))
        noise = np.minimum(np.maximum(noise, 1), lengths - 1).astype(np.int64)
        spans = np.rint(noise.astype(np.float32) / np.float32(self.mean_noise_span_length))
        return noise, np.clip(spans.astype(np.int64), 1, lengths - noise)

    def piece_length(self, context: StepContext) -> int:
        room = self._room(context, "inputs")
        lengths = np.arange(2, int((room + 1) / (1 - self.noise_density)) + 2)
        noise, spans = self._counts(lengths)
        inputs = lengths - noise + spans
        longest = np.flatnonzero(inputs <= room)[-1]
        # At half noise T5 gives up a token, so that targets are no longer than inputs.
        uneven = self.noise_density == 0.5 and (noise + spans)[longest] > inputs[longest]
        return int(lengths[longest] - uneven)

    def _sentinels_needed(self, piece_length: int) -> int:
        return int(self._counts(np.arange(1, piece_length + 1))[1].max())

    def _expected_sentinels(self, piece_lengths: np.ndarray) -> np.ndarray:
        return 2 * self._counts(np.maximum(np.rint(piece_lengths), 1))[1]

    def _noise(self, pieces: Ragged, context: StepContext, rng: np.random.Generator) -> np.ndarray:
        noise, spans = self._counts(pieces.lengths)
        kept_runs = _random_parts(pieces.lengths - noise, spans, rng)
        return ~alternating(kept_runs, _random_parts(noise, spans, rng))


def _random_parts(totals: np.ndarray, parts: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Divides each total into that many positive lengths, every division being equally likely.

    This is Floyd's sampling of the cuts, run for all totals at once, so the work grows with the
    number of parts and not of tokens. A total of 0 gives one part of length 0.
    """
    sizes = np.maximum(totals, 1)
    offsets = offsets_of(sizes)
    is_cut = np.zeros(offsets[-1] + 1, bool)
    is_cut[offsets] = True
    for remaining in range(parts.max(initial=1) - 1, 0, -1):
        active = np.flatnonzero(parts > remaining)
        lowest, highest = offsets[active] + 1, offsets[active + 1] - remaining
        # Several times faster than `rng.integers` with a bound for each.
        drawn = lowest + (rng.random(len(active)) * (highest - lowest + 1)).astype(np.int64)
        is_cut[np.where(is_cut[drawn], highest, drawn)] = True
    return np.diff(np.flatnonzero(is_cut)) * np.repeat(totals > 0, parts)
