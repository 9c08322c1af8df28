"""Text in which every id occurs once, so that a test can tell where each token came from."""

import itertools

import numpy as np

import seqmill

FIRST_ID, LAST_ID = 10, 999_000
MODE_ID = 7
DOCUMENTS, DOCUMENT_IDS = 64, 8000
_LINES_FROM, _PAGES_FROM, _UNEVEN_FROM = 600_000, 620_000, 640_000


def document_of(token):
    return (token - FIRST_ID) // DOCUMENT_IDS


def text_in(ids):
    """Without padding, EOS and sentinels."""
    return ids[(ids >= FIRST_ID) & (ids < LAST_ID)]


def _texts(first, lengths):
    edges = first + np.cumsum([0, *lengths])
    return [{"targets": list(range(a, b))} for a, b in itertools.pairwise(edges)]


def in_pieces(example):
    return [{"targets": piece} for piece in np.array_split(example["targets"], 16)]


def unchanged(example):
    return {}


def every_third(example):
    return {} if example["targets"][0] % 3 == 0 else None


def with_mode(example):
    return {"inputs": np.append(MODE_ID, example["inputs"])}


def with_sentinel(example):
    return {"inputs": np.append(example["targets"], LAST_ID)}


def with_masked(example):
    return {"inputs": np.where(example["targets"] % 5, example["targets"], LAST_ID)}


def tasks(make_task, ids):
    documents = _texts(FIRST_ID, [DOCUMENT_IDS] * DOCUMENTS)
    lines, pages = _texts(_LINES_FROM, [20] * 500), _texts(_PAGES_FROM, [200] * 50)
    uneven = _texts(_UNEVEN_FROM, np.random.default_rng(0).lognormal(4.5, 1.3, 300).astype(int) + 1)
    join, spans = seqmill.ConcatenateAndSplit(), seqmill.SpanCorruption(sentinels=1000)
    feature, made = seqmill.Feature(ids), seqmill.Feature(ids, required=False)

    def task(name, examples, *steps, inputs=None):
        features = {"targets": feature} | ({"inputs": inputs} if inputs else {})
        return make_task(name, examples, features=features, token_preprocessors=steps)

    mode = seqmill.Feature(ids, prefix_token=str(MODE_ID))
    return [
        task("documents", documents),
        task("joined", documents, join),
        task("spans", documents, spans, inputs=made),
        task("prefixes", documents, seqmill.PrefixLM(), inputs=made),
        task("halved", documents, in_pieces),
        task("lines", lines),
        task("pages", pages),
        task("joined_lines", lines, join),
        task("joined_pages", pages, join),
        task("joined_then_mapped", lines, join, unchanged),
        task("uneven", uneven),
        task("filtered", uneven, every_third),
        task("filtered_and_joined", uneven, every_third, join),
        task("chunks", uneven, seqmill.ConcatenateAndSplit(random_chunk=100)),
        task("uneven_spans", uneven, spans, inputs=made),
        task("uneven_prefixes", uneven, seqmill.PrefixLM(), inputs=made),
        task(
            "uneven_noise",
            uneven,
            seqmill.IidDenoising(sentinels=1000, merge_examples_to_reduce_padding=False),
            inputs=made,
        ),
        task("own_sentinel", pages, seqmill.MapTokens(with_sentinel, makes="inputs"), inputs=made),
        task("own_mask", pages, seqmill.MapTokens(with_masked, makes="inputs"), inputs=made),
        task("mode_token", uneven, spans, inputs=mode),
        task("mode_mapped", uneven, spans, with_mode, inputs=made),
        task(
            "mode_room",
            uneven,
            spans,
            seqmill.MapTokens(with_mode, adds={"inputs": 1}),
            inputs=made,
        ),
    ]
