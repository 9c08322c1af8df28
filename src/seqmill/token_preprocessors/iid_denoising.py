"""Denoising in which each token is noise by its own draw."""

import math

import numpy as np

from seqmill.options import options
from seqmill.ragged import Ragged
from seqmill.token_preprocessors.base import StepContext
from seqmill.token_preprocessors.denoising import Denoising, count_in_each, run_starts

# Pieces leave this many standard deviations of room, so that few draws have to be repeated.
_MARGIN = 3


@options
class IidDenoising(Denoising):
    """Like SpanCorruption, but the number of hidden tokens and spans varies between examples."""

    name = "iid_denoising"

    def piece_length(self, context: StepContext) -> int:
        lengths = np.arange(1, self._room(context, "inputs") + 1)
        # After the first, a token adds to the targets unless it and the one before are both kept.
        kept = 1 - self.noise_density
        variance = kept**2 + 2 * kept**3 - 3 * kept**4
        targets = 1 + (lengths - 1) * (1 - kept**2) + _MARGIN * np.sqrt((lengths - 1) * variance)
        room = self._room(context, "targets")
        return int(lengths[np.minimum(targets, lengths) <= room][-1])

    def _sentinels_needed(self, piece_length: int) -> int:
        opens_run = self.noise_density * (1 - self.noise_density)
        deviation = math.sqrt(piece_length * opens_run * (1 - 3 * opens_run))
        return math.ceil(1 + piece_length * opens_run + _MARGIN * deviation)

    def _expected_sentinels(self, piece_lengths: np.ndarray) -> np.ndarray:
        return 1 + (piece_lengths - 1) * 2 * self.noise_density * (1 - self.noise_density)

    def _noise(self, pieces: Ragged, context: StepContext, rng: np.random.Generator) -> np.ndarray:
        noise = rng.random(len(pieces.values), np.float32) < self.noise_density
        noise_runs = count_in_each(pieces, run_starts(pieces, noise))
        kept_runs = count_in_each(pieces, run_starts(pieces, ~noise))
        too_many = np.maximum(noise_runs, kept_runs) > self._sentinels(context.features)
        too_long = count_in_each(pieces, noise) + kept_runs > self._room(context, "targets")
        if (again := too_many | too_long).any():
            noise[np.repeat(again, pieces.lengths)] = self._noise(pieces.take(again), context, rng)
        return noise
