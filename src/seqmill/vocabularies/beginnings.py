"""Finds where the beginning of a text ends among the text's ids, without character offsets."""

import functools

import numpy as np

from seqmill.ragged import Ragged
from seqmill.vocabularies.base import Vocabulary


def tokens_within(
    vocabulary: Vocabulary,
    beginnings: Ragged,
    ids: np.ndarray,
    starts: np.ndarray,
    stops: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    """How many ids lie wholly within each beginning, and whether the next lies across its end.

    `ids[starts[i]:stops[i]]` encodes a text, and `beginnings[i]` is its beginning, encoded alone.
    The last few tokens may differ: GPT-2 has one token for two newlines at the end of a text, and
    two before a word. Those are compared by their spelling.
    """
    counts = beginnings.shared_start(ids, starts, stops)
    is_across = counts < beginnings.lengths
    spelling = functools.cache(vocabulary.id_to_token)
    for row in np.flatnonzero(is_across).tolist():
        rest = "".join(map(spelling, beginnings[row][counts[row] :].tolist()))
        for id_ in ids[starts[row] + counts[row] : stops[row]]:
            if not rest.startswith(token := spelling(int(id_))):
                break
            rest = rest.removeprefix(token)
            counts[row] += 1
        is_across[row] = bool(rest)
    return counts, is_across
