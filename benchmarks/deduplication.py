"""De-duplication: against datatrove, against a plain build, and its memory."""

import json
import random
import shutil
from collections.abc import Iterator
from pathlib import Path

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import yaml
from harness import (
    SEQMILL,
    Measurement,
    arguments,
    corpus_spec,
    first_lines,
    measure,
    measure_build,
    measure_peer,
    print_table,
    python_with,
    repeat_to,
    texts_of,
)

import seqmill

options = arguments(__doc__, ["datatrove", "agreement", "builds", "memory"])
scratch, docs, lines = options.scratch, options.corpus / "docs.jsonl", options.corpus / "lines.txt"
MEGABYTES = 20 if options.quick else 200
PEER_MEGABYTES = 2 if options.quick else docs.stat().st_size / 1e6
REMOVE_OVERLAP = {"remove_overlap": "task"}


def write_texts(path: Path, texts: list[str], mode: str = "wb") -> Path:
    with path.open(mode) as file:
        if path.suffix == ".jsonl":
            file.write(msgspec.json.Encoder().encode_lines([{"text": text} for text in texts]))
        else:
            file.write("".join(f"{text}\n" for text in texts).encode())
    return path


def distinct(path: Path, megabytes: float) -> Path:
    """The file, followed by texts of the same lengths whose words are dealt out anew each time."""
    grown, texts = scratch / f"distinct-{megabytes}{path.suffix}", list(texts_of(path))
    if not grown.exists():
        words, rng = pc.split_pattern(pa.array(texts), " "), np.random.default_rng(0)
        while write_texts(grown, texts, "ab").stat().st_size < megabytes * 1e6:
            dealt = words.values.take(rng.permutation(len(words.values)))
            texts = pc.binary_join(pa.ListArray.from_arrays(words.offsets, dealt), " ").to_pylist()
        with grown.open("r+b") as file:
            file.seek(int(megabytes * 1e6))
            file.truncate(int(megabytes * 1e6) + len(file.readline()))
    return grown


def evaluation() -> Path:
    """2,000 passages of 40 words. One in 40 is from the documents."""
    rng, sources = random.Random(0), [list(texts_of(each)) for each in (docs, lines)]
    drawn = [*rng.sample(sources[0], 50), *rng.sample(sources[1], 1950)]
    return write_texts(scratch / "test.jsonl", [" ".join(text.split()[-40:]) for text in drawn])


def spec_of(path: Path, task_options: dict) -> dict:
    spec = corpus_spec(path, **task_options)
    if "remove_overlap" in task_options:
        spec["tasks"]["task"]["source"]["splits"]["test"] = str(evaluation())
    return spec


def measure_pass(path: Path, task_options: dict, *flags: object) -> Measurement:
    """`seqmill deduplicate`, from the start of the process to the saved list."""
    (spec := scratch / "spec.yaml").write_text(yaml.safe_dump(spec_of(path, task_options)))
    shutil.rmtree(scratch / "cache", ignore_errors=True)
    return measure([*SEQMILL, "deduplicate", spec, "--cache", scratch / "cache", *flags])


def measure_datatrove(path: Path, task_options: dict) -> Measurement:
    shutil.rmtree(output := scratch / "datatrove", ignore_errors=True)
    against = [evaluation()] if "remove_overlap" in task_options else []
    python = python_with("datatrove_dedup.txt", scratch)
    return measure_peer("datatrove_dedup", path, output, *against, python=python)


def against_datatrove() -> Iterator[list]:
    """datatrove would take many minutes on the large file, so its rate there is extrapolated."""
    same, large = repeat_to(docs, PEER_MEGABYTES, scratch), distinct(docs, MEGABYTES)
    for name, task_options, target in [
        ("near", {"deduplicate": "near"}, 50),
        ("overlap", REMOVE_OVERLAP, 20),
    ]:
        start_up = measure_datatrove(first_lines(docs, scratch, 1), task_options).cpu
        theirs = measure_datatrove(same, task_options).cpu
        theirs_on_large = start_up + (theirs - start_up) * MEGABYTES / PEER_MEGABYTES
        for label, path, size, peer in [
            (name, same, PEER_MEGABYTES, theirs),
            (f"{name}, datatrove extrapolated", large, MEGABYTES, theirs_on_large),
        ]:
            ours = measure_pass(path, task_options).cpu
            yield [label, round(size), size / ours, size / peer, peer / ours, target]


def agreement() -> Iterator[list]:
    """Plants copies with one stretch of words replaced, and counts those that each tool finds."""
    rng, originals = random.Random(0), [text.split()[:300] for text in texts_of(docs)]
    originals = rng.sample([each for each in originals if len(each) == 300], 900)
    groups = {"originals": [" ".join(words) for words in originals]}
    for number, similarity in enumerate((1, 0.9, 0.4)):
        replaced = max(round(296 * (1 - similarity) / (1 + similarity)) - 4, 0)
        # Letters only, since datatrove takes all numbers as equal.
        groups[f"copies at {similarity}"] = [
            " ".join(
                [
                    *words[:50],
                    *("".join(rng.choices("bcdfghjk", k=9)) for _ in range(replaced)),
                    *words[50 + replaced :],
                ]
            )
            for words in originals[number::3]
        ]
    texts = [text for group in groups.values() for text in group]
    path = write_texts(scratch / "planted.jsonl", texts)
    measure_datatrove(path, {})
    theirs = json.loads((scratch / "datatrove/kept.json").read_text())
    measure_build(corpus_spec(path, deduplicate="near", shuffle=False), scratch)
    dataset = seqmill.open_cache(scratch / "cache").get_dataset("task", shuffle=False)
    # Each example is looked for after the last, so that an equal copy is told from its original.
    ours: list[int] = []
    for example in dataset:
        ours.append(texts.index(example["targets_pretokenized"], ours[-1] + 1 if ours else 0))
    # Which one of a group stays is each tool's choice, so a copy counts as found if either goes.
    for number, (name, group) in enumerate(list(groups.items())[1:]):
        pairs = [(3 * row + number, 900 + 300 * number + row) for row in range(len(group))]
        found = [{pair for pair in pairs if not set(pair) <= set(kept)} for kept in (ours, theirs)]
        yield [name, len(group), *map(len, found), len(found[0] ^ found[1])]


def builds() -> Iterator[list]:
    for path in (distinct(docs, MEGABYTES), distinct(lines, MEGABYTES)):
        plain = measure_build(corpus_spec(path), scratch)
        for method, most in [("exact", 1.5), ("near", 2.5)]:
            ours = measure_build(corpus_spec(path, deduplicate=method), scratch)
            yield [
                path.suffix,
                method,
                ours.wall,
                ours.wall / plain.wall,
                ours.cpu / plain.cpu,
                most,
            ]


def memory() -> Iterator[list]:
    for path in (docs, lines):
        files = [distinct(path, size) for size in (MEGABYTES, 10 * MEGABYTES)]
        for method in ("exact", "near"):
            small, large = (
                measure_pass(each, {"deduplicate": method}, "--workers", 2).peak_mb
                for each in files
            )
            yield [path.name, method, round(small), round(large), large / small]
        files[1].unlink()


TABLES = {
    "datatrove": (
        against_datatrove,
        ["pass", "MB", "MB per CPU-second", "datatrove", "ratio", "at least"],
    ),
    "agreement": (agreement, ["planted", "pairs", "found", "by datatrove", "by only one"]),
    "builds": (
        builds,
        [f"{MEGABYTES} MB", "method", "seconds", "against plain", "in CPU time", "at most"],
    ),
    "memory": (
        memory,
        ["pass over", "method", f"MB at {MEGABYTES} MB", "at ten times that", "ratio (< 1.25)"],
    ),
}

# Kernels are compiled once on each machine.
measure_build(corpus_spec(repeat_to(docs, 10, scratch), deduplicate="near"), scratch)
for table in options.tables:
    rows, header = TABLES[table]
    print_table(header, rows())
