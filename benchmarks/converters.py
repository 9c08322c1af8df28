"""How full packed rows are, and how fast converters and token preprocessors run.

"Alone" times one part on a window that is already in memory. "Read" is the whole of
`get_dataset` for one epoch of the same task, from which the fill also comes.
"""

import time
import timeit
from collections.abc import Callable, Iterator

import numpy as np
from harness import arguments, measure_build, print_table, repeat_to, t5_model

import seqmill
from seqmill.cache.layout import Layout
from seqmill.columns.examples import Examples
from seqmill.ragged import Ragged

WINDOW_TOKENS = 1 << 19
T5_LENGTHS = {"inputs": 512, "targets": 114}
CONVERSIONS = [
    ("lines", seqmill.LMFeatureConverter, {"targets": 128}),
    ("lines", seqmill.LMFeatureConverter, {"targets": 512}),
    ("lines", seqmill.LMFeatureConverter, {"targets": 4096}),
    ("docs", seqmill.LMFeatureConverter, {"targets": 2048}),
    ("pairs", seqmill.EncDecFeatureConverter, {"inputs": 128, "targets": 128}),
    ("pairs", seqmill.EncDecFeatureConverter, {"inputs": 256, "targets": 256}),
    ("pairs", seqmill.EncDecFeatureConverter, T5_LENGTHS),
    ("pairs", seqmill.EncDecFeatureConverter, {"inputs": 400, "targets": 512}),
    ("pairs", seqmill.PrefixLMFeatureConverter, {"inputs": 256, "targets": 256}),
]
STEPS = [
    seqmill.SpanCorruption(),
    seqmill.IidDenoising(),
    seqmill.PrefixLM(),
    seqmill.ConcatenateAndSplit(),
]


def main() -> None:
    args = arguments(__doc__)

    def task(file: str, features: list[str], **source: object) -> dict:
        path = repeat_to(args.corpus / file, 2 if args.quick else 20, args.scratch)
        return {
            "source": {"splits": {"train": str(path)}, **source},
            "preprocessors": [] if "columns" in source else [{"rekey": {"targets": "text"}}],
            "output_features": dict.fromkeys(features, "t5"),
        }

    both = ["inputs", "targets"]
    spec = {
        "vocabularies": {"t5": {"type": "sentencepiece", "path": t5_model(), "extra_ids": 100}},
        "tasks": {
            "lines": task("lines.txt", ["targets"], type="text"),
            "docs": task("docs.jsonl", ["targets"], type="jsonl"),
            "pairs": task("pairs.tsv", both, type="tsv", columns=both, quotes="literal"),
        },
    }
    measure_build(spec, args.scratch)
    folder = str(args.scratch / "cache")
    features = Layout(folder).read_manifest("pairs").features
    cache = seqmill.open_cache(folder)
    header = ["Data", "Converter", "Lengths", "% full, in order", "% full, fit"]
    print_table([*header, "M tokens/s alone", "M tokens/s read"], conversions(cache, features))
    print_table(["Data", "Step", "M tokens/s alone"], steps(cache, features))


def conversions(cache: seqmill.Cache, features: dict) -> Iterator[list]:
    for name, kind, lengths in CONVERSIONS:
        in_order, _ = read(cache, name, lengths, kind(packing="in_order"))
        fit, read_speed = read(cache, name, lengths, kind())
        alone = speed(kind().convert, first_window(cache, name, lengths), lengths, features)
        label = kind.__name__.removesuffix("FeatureConverter")
        yield [name, label, "/".join(map(str, lengths.values())), in_order, fit, alone, read_speed]


def steps(cache: seqmill.Cache, features: dict) -> Iterator[list]:
    context = seqmill.StepContext(T5_LENGTHS, features)
    for name in ["lines", "docs"]:
        examples = first_window(cache, name, None)
        for step in STEPS:
            yield [name, step.name, speed(step.apply, examples, context, np.random.default_rng(0))]


def read(
    cache: seqmill.Cache, name: str, lengths: dict, converter: seqmill.FeatureConverter
) -> tuple[float, float]:
    """The fill of the fuller side in percent, and millions of tokens per second."""
    widths = converter.get_model_feature_lengths(lengths)
    tokens = {array: 0 for array in widths if array.endswith("segment_ids")}
    rows, started = 0, time.perf_counter()
    for batch in cache.get_dataset(name, lengths, feature_converter=converter, batch_size=64):
        rows += np.count_nonzero(batch["decoder_segment_ids"][:, 0])
        for array in tokens:
            tokens[array] += np.count_nonzero(batch[array])
    seconds = time.perf_counter() - started
    fill = max(count / rows / widths[array] for array, count in tokens.items())
    return 100 * fill, sum(tokens.values()) / seconds / 1e6


def first_window(cache: seqmill.Cache, name: str, lengths: dict | None) -> Examples:
    names, examples, tokens = lengths or ["targets"], [], 0
    for example in cache.get_dataset(name, lengths):
        examples.append(example)
        tokens += sum(len(example[each]) for each in names)
        if tokens >= WINDOW_TOKENS:
            break
    return Examples({each: Ragged.from_rows([e[each] for e in examples]) for each in names})


def speed(function: Callable, examples: Examples, *rest: object) -> float:
    seconds = np.median(timeit.repeat(lambda: function(examples, *rest), number=1, repeat=9))
    return sum(len(examples.ids(name).values) for name in examples.columns) / seconds / 1e6


if __name__ == "__main__":
    main()
