"""What the model sees, beside seqio: documents in a batch and delivered shares; and peak memory.

Each document is its own number repeated, as long as a document of the corpus is with T5's
vocabulary, so that a row shows where it came from. seqio is given the same rules and numbers, which
it always takes as shares of examples.
"""

import functools
import itertools
import json
import subprocess
import sys
import warnings
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import harness
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

import seqmill

FIRST_ID, SENTINELS, BATCHES, BATCH_SIZE = 10, 1000, 60, 32
IDS = seqmill.PassThroughVocabulary(1 << 20, eos_id=1)
LINE_IDS, PAGE_IDS = 500_000, 600_000  # where the numbers of these tasks' documents start
SPANS = {"inputs": 512, "targets": 114}
MILLION = {"targets": 1 << 20}
# The task or mixture, its lengths, other arguments, how many batches, and the most MB allowed.
MEMORY = {
    "span corruption": ("documents_spans", SPANS, {"batch_size": 64}, 400, 500),
    "books, split": ("books", {"targets": 2048}, {"batch_size": 32}, 200, 500),
    "books, joined": ("books_joined", {"targets": 2048}, {"batch_size": 32}, 200, 500),
    "rows of 1,048,576, joined": ("lines_joined", MILLION, {"batch_size": 1}, 12, 1500),
    "rows of 1,048,576, packed": ("lines", MILLION, {"batch_size": 1}, 12, 1500),
    "many tasks at 32,768": ("many", {"targets": 32_768}, {"batch_size": 8}, 140, 1500),
    "64 lanes on one host": (
        "large",
        {"targets": 2048},
        {"batch_size": 512, "lanes": 64},
        40,
        2000,
    ),
}
Rows = Iterator[np.ndarray]


def document_lengths(corpus: Path) -> np.ndarray:
    with (corpus / "docs.jsonl").open() as file:
        texts = pa.array([json.loads(line)["text"] for line in file], pa.large_string())
    return seqmill.SentencePieceVocabulary(harness.t5_model()).encode_batch(texts).lengths


def build(corpus: Path, folder: Path, *, quick: bool) -> Path:
    from seqmill import pipelines

    def source(name: str, lengths: Any, first: int = FIRST_ID) -> seqmill.DataSource:
        ids = np.repeat(first + np.arange(len(lengths), dtype=np.int32), lengths)
        column = pa.ListArray.from_arrays(np.cumsum([0, *lengths]), ids)
        rows = max(1, len(lengths) * 10**6 // len(ids))
        pq.write_table(pa.table({"targets": column}), folder / name, row_group_size=rows)
        return seqmill.ParquetDataSource({"train": folder / name})

    def task(name: str, data: seqmill.DataSource, step: Any = None) -> seqmill.Task:
        names = ["targets", *(step.produces if step else ())]
        features = dict.fromkeys(names, seqmill.Feature(IDS))
        return seqmill.Task(name, data, features, token_preprocessors=[step] if step else [])

    join, spans = seqmill.ConcatenateAndSplit(), seqmill.SpanCorruption(sentinels=SENTINELS)
    lines = np.random.default_rng(0).integers(5, 36, 90_000)
    sources = {
        "documents": source("documents", document_lengths(corpus)),
        "books": source("books", [150_000] * (50 if quick else 200)),
        "lines": source("lines", lines, LINE_IDS),
        "pages": source("pages", [lines.sum() // 900] * 900, PAGE_IDS),
    }
    small = source("small", [200] * 100)
    many = [task(f"small{number}", small, join) for number in range(50 if quick else 1000)]
    spec = [task(name, data) for name, data in sources.items()]
    spec += [task(f"{name}_joined", data, join) for name, data in sources.items()]
    spec += [task("documents_spans", sources["documents"], spans), *many]
    mixtures = [
        seqmill.Mixture("many", many),
        seqmill.Mixture("large", ["books", "books_joined", "documents", "lines"], {"by": "tokens"}),
    ]
    pipelines.build([*spec, *mixtures], folder / "cache")
    return folder / "cache"


def seqmill_rows(cache: Path, name: Any, lengths: dict[str, int], **options: Any) -> Rows:
    dataset = seqmill.open_cache(cache).get_dataset(name, lengths, **{"num_epochs": None} | options)
    return (each.get("inputs", each["targets"]) for each in dataset)


@functools.cache
def seqio_task(cache: Path, name: str) -> str:
    import seqio
    from t5.data import preprocessors as t5

    steps, features = [], ["targets"]
    if name.endswith("_joined"):
        steps = [t5.reduce_concat_tokens, t5.split_tokens_to_targets_length]
    elif name.endswith("_spans"):
        steps, features = [t5.span_corruption], list(SPANS)
    seqio.set_global_cache_dirs([str(cache)])
    seqio.TaskRegistry.add(
        name,
        seqio.FunctionDataSource(lambda split, shuffle_files: None, ["train"]),
        dict.fromkeys(features, seqio.Feature(seqio.PassThroughVocabulary(1 << 20, eos_id=1))),
        preprocessors=[
            seqio.CacheDatasetPlaceholder(),
            *steps,
            seqio.preprocessors.append_eos_after_trim,
        ],
    )
    return name


def seqio_rows(name: str, lengths: dict[str, int]) -> Rows:
    import seqio

    options = {"use_cached": True, "shuffle": True, "seed": 0, "num_epochs": None}
    dataset = seqio.get_mixture_or_task(name).get_dataset(lengths, **options)
    return (each.get("inputs", each["targets"]) for each in dataset.as_numpy_iterator())


def first_documents(rows: Iterable[np.ndarray]) -> np.ndarray:
    """The document with which each row starts."""
    return np.array([row[row >= FIRST_ID][:1].sum() for row in rows])


def documents_per_batch(documents: np.ndarray) -> float:
    batches = documents[: BATCHES * BATCH_SIZE].reshape(-1, BATCH_SIZE)
    return float(np.mean([len(set(batch)) for batch in batches]))


def mixing(cache: Path, name: str, lengths: dict[str, int], least: Any) -> list[object]:
    epoch = first_documents(seqmill_rows(cache, name, lengths, num_epochs=1))
    rows = seqio_rows(seqio_task(cache, name), lengths)
    theirs = first_documents(itertools.islice(rows, BATCHES * BATCH_SIZE))
    shuffled = np.random.default_rng(0).permutation(epoch)
    ours, *others = map(documents_per_batch, (epoch, theirs, shuffled))
    return [name, ours, *others, "met" if ours >= least(others[1]) else "MISSED"]


def percent_of_lines(rows: Rows) -> float:
    """Of the first million tokens."""
    tokens = [0, 0]
    while sum(tokens) < 10**6:
        row = next(rows)
        tokens[bool(row.max() >= PAGE_IDS)] += len(row)
    return 100 * tokens[0] / sum(tokens)


def shares(cache: Path, case: str, suffix: str, ours: Any, theirs: Any) -> list[object]:
    """`ours` and `theirs` are the rates of the two tasks, which hold the same amount of text."""
    import seqio

    names, lengths = [seqio_task(cache, n + suffix) for n in ("lines", "pages")], {"targets": 2048}
    unit = "tokens" if case.startswith("60") else None
    mixture = seqmill.Mixture("mix", zip(names, ours, strict=True), shares_of=unit)
    seqio.MixtureRegistry.remove("mix")
    seqio.MixtureRegistry.add("mix", list(zip(names, theirs, strict=True)))
    shown = 100 * seqmill.open_cache(cache).shares(mixture, sequence_length=lengths)[0].token_share
    found = percent_of_lines(seqmill_rows(cache, mixture, lengths))
    verdict = "met" if abs(found - shown) < 1 else "MISSED"
    return [case, shown, found, percent_of_lines(seqio_rows("mix", lengths)), verdict]


def read_here(cache: str, case: str) -> None:
    name, lengths, options, count, _ = MEMORY[case]
    kind = seqmill.EncDecFeatureConverter if "inputs" in lengths else seqmill.LMFeatureConverter
    options = options | {"feature_converter": kind(), "num_epochs": None}
    batches = itertools.islice(
        seqmill.open_cache(cache).get_dataset(name, lengths, **options), count
    )
    full = np.mean([batch["decoder_loss_weights"].mean() for batch in batches])
    # ru_maxrss would start from the size of the parent, which has imported TensorFlow.
    status = Path("/proc/self/status").read_text()
    print(json.dumps([100 * full, int(status.split("VmHWM:")[1].split()[0]) // 1000]))


def memory(cache: Path, case: str) -> list[object]:
    command = [sys.executable, __file__, "--read", str(cache), case]
    full, peak = json.loads(subprocess.check_output(command, env=harness.ENVIRONMENT))
    most = MEMORY[case][-1]
    return [case, full, peak, f"{most}, {'met' if peak < most else 'MISSED'}"]


def compare(cache: Path) -> None:
    import seqio

    cases = [
        ("documents_joined", {"targets": 512}, lambda shuffled: 0.9 * shuffled),
        ("documents_spans", SPANS, lambda shuffled: 0.9 * shuffled),
        ("books_joined", {"targets": 2048}, lambda _: 16),
    ]
    header = [f"Documents in {BATCH_SIZE} rows", "seqmill", "seqio", "Full shuffle", "Target"]
    harness.print_table(header, (mixing(cache, *case) for case in cases))

    def by_tokens(task: Any) -> float:
        return task.get_cached_stats("train")["targets_tokens"]

    rules = [
        ("by tokens", "", [{"by": "tokens"}] * 2, [by_tokens] * 2),
        (
            "by examples, joined",
            "_joined",
            [{"by": "examples"}] * 2,
            [seqio.mixing_rate_num_examples] * 2,
        ),
        ("60 and 40", "", [60, 40], [60, 40]),
    ]
    header = ["% of tokens from lines, beside pages", "Shown", "seqmill", "seqio", "Target"]
    harness.print_table(header, (shares(cache, *rule) for rule in rules))


def main() -> None:
    options = harness.arguments(__doc__)
    warnings.simplefilter("ignore", seqmill.TrimmingWarning)
    cache = build(options.corpus, options.scratch, quick=options.quick)
    harness.print_table(["Read", "% full", "Peak MB", "Target"], (memory(cache, c) for c in MEMORY))
    compare(cache)


if __name__ == "__main__":
    if sys.argv[1:2] == ["--read"]:
        read_here(*sys.argv[2:])
    else:
        main()
