"""Times each step on real text, in one process, beside tokenizing the same text."""

import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from harness import arguments, print_table, repeat_to, t5_model

import seqmill
from seqmill import preprocessors as steps
from seqmill.building.unit_runner import UnitRunner, all_pieces, list_split
from seqmill.columns.batch import Batch
from seqmill.columns.ledger import Ledger

Layout = Callable[[Any, int], dict[str, Any]]  # from a batch's texts and their number


def _copy(example: dict[str, Any]) -> dict[str, Any]:
    return {"targets": example["text"]}


def _sample(example: dict[str, Any], rng: np.random.Generator) -> bool:
    return rng.random() < 0.9


def _plain(texts: Any, rows: int) -> dict[str, Any]:
    return {"text": texts}


def _with(column: str, **constants: Any) -> Layout:
    """Columns as a JSON source gives them, with the corpus in one and the others constant."""
    return lambda texts, rows: {column: texts} | {k: [v] * rows for k, v in constants.items()}


_SPANS = {"span1_text": "The", "span1_index": 0, "span2_text": "", "span2_index": 0, "label": 1}

CASES: dict[str, tuple[steps.Preprocessor, Layout]] = {
    "rekey": (steps.Rekey({"targets": "text"}), _plain),
    "template": (steps.Template({"inputs": "say: {text}"}), _plain),
    "template, a float": (steps.Template({"inputs": "{n} {text}"}), _with("text", n=0.25)),
    "strip": (steps.Strip("text"), _plain),
    "strip, collapse": (steps.Strip("text", collapse=True), _plain),
    "normalize, NFC": (steps.Normalize("text"), _plain),
    "normalize, NFKC": (steps.Normalize("text", form="NFKC"), _plain),
    "filter_length": (steps.FilterLength("text", minimum=20), _plain),
    "filter_length, words": (steps.FilterLength("text", minimum=5, unit="words"), _plain),
    "filter_length_ratio": (steps.FilterLengthRatio(["a", "b"], 50), _with("a", b="ten bytes.")),
    "filter_pattern": (steps.FilterPattern("text", drop=r"(?i)https?://|\d{6}"), _plain),
    "map_labels": (steps.MapLabels(["no", "yes"]), _with("text", label=1)),
    "split_documents": (steps.SplitDocuments(500), _plain),
    "map": (steps.Map(_copy), _plain),
    "map, a generator": (steps.Map(lambda example: iter([example])), _plain),
    "filter": (steps.Filter(lambda example: len(example["text"]) > 20), _plain),
    "filter, with rng": (steps.Filter(_sample), _plain),
    "map_batches": (steps.MapBatches(lambda b: {"size": pc.binary_length(b["text"])}), _plain),
    "translate": (steps.Translate("en", "de"), _with("en", de="Ja.")),
    "summarize": (steps.Summarize(), _with("article", highlights="Short.")),
    "glue: cola": (steps.Glue("cola"), _with("sentence", label=1)),
    "glue: stsb": (steps.Glue("stsb"), _with("sentence1", sentence2="Yes.", label=2.75)),
    "super_glue: multirc": (
        steps.SuperGlue("multirc"),
        _with("paragraph", question="Why?", answer="So.", label=0),
    ),
    "super_glue: record": (
        steps.SuperGlue("record"),
        _with("passage", query="@placeholder", entities=["A", "B"], answers=["A"]),
    ),
    "super_glue: wsc": (steps.SuperGlue("wsc"), _with("text", **_SPANS)),
    "squad": (steps.Squad(), _with("context", question="Why?", answers={"text": ["So."]})),
}


def read(path: Path) -> list[Batch]:
    kind = seqmill.JsonLinesDataSource if path.suffix == ".jsonl" else seqmill.TextLineDataSource
    features = {"text": seqmill.Feature(seqmill.ByteVocabulary())}
    task = seqmill.Task("corpus", kind({"train": path}), features)
    split = list_split(task, "train")
    return list(UnitRunner(task, split, 0).records(all_pieces(task, split)))


def cpu_seconds(work: Callable[[Any], object], items: list[Any]) -> float:
    work(items[0])  # imports and compiled patterns are not what is measured
    started = time.process_time()
    for item in items:
        work(item)
    return time.process_time() - started


def step_seconds(step: steps.Preprocessor, layout: Layout, batches: list[Batch]) -> float:
    laid_out = [each.with_columns(layout(each.columns["text"], len(each))) for each in batches]
    return cpu_seconds(lambda batch: step.apply(batch, Ledger(), 0), laid_out)


def rows(corpora: list[list[Batch]]) -> Iterator[list[object]]:
    texts = [[pa.array(each.columns["text"], pa.large_string()) for each in c] for c in corpora]
    megabytes = [sum(pc.sum(pc.binary_length(each)).as_py() for each in c) / 1e6 for c in texts]
    encode = seqmill.SentencePieceVocabulary(t5_model()).encode_batch

    def row(name: str, seconds: list[float]) -> list[object]:
        return [name, *(round(size / time) for size, time in zip(megabytes, seconds, strict=True))]

    yield row("(tokenizing with T5's vocabulary)", [cpu_seconds(encode, each) for each in texts])
    for name, (step, layout) in CASES.items():
        yield row(name, [step_seconds(step, layout, batches) for batches in corpora])


def main() -> None:
    given = arguments(__doc__)
    names = ["lines.txt", "pairs.tsv", "docs.jsonl"]
    paths = [repeat_to(given.corpus / n, 4 if given.quick else 24, given.scratch) for n in names]
    print_table(["MB of text per CPU-second", *names], rows([read(path) for path in paths]))


if __name__ == "__main__":
    main()
