"""The main job against seqio's cache job and a bare tokenizer loop, and its memory."""

import functools
import json
from pathlib import Path

from harness import (
    arguments,
    corpus_spec,
    first_lines,
    measure_build,
    measure_peer,
    print_table,
    repeat_to,
    t5_model,
)

# Megabytes for seqio, and the target: times seqio's speed.
CORPORA = {"lines.txt": (2, 150), "pairs.tsv": (5, 70), "docs.jsonl": (20, 10)}

options = arguments(__doc__, tables=["bare", "seqio", "memory"])
scratch, scale = options.scratch, 0.1 if options.quick else 1


def build(path: Path, *flags, **task_options):
    return measure_build(corpus_spec(path, **task_options), scratch, *flags)


@functools.cache
def large_build(name: str) -> tuple:
    """The input, its build, and the start-up of a build with as many workers."""
    large = repeat_to(options.corpus / name, 500 * scale, scratch)
    start_up = build(first_lines(options.corpus / name, scratch), "--workers", 2)
    return large, build(large, "--workers", 2), start_up


def seqio(path: Path):
    if path.suffix == ".jsonl":  # seqio has no JSON source, so it gets each document as a line
        with path.open("rb") as file:
            lines = [" ".join(json.loads(line)["text"].splitlines()) + "\n" for line in file]
        path = path.with_suffix(".txt")
        path.write_text("".join(lines), encoding="utf-8")
    return measure_peer("seqio_cache", t5_model(), path, scratch / "seqio")


def against_bare_loop(name: str) -> list:
    large, ours, our_start = large_build(name)
    small = first_lines(options.corpus / name, scratch)
    bare, bare_start = (measure_peer("bare_loop", t5_model(), each) for each in (large, small))
    wall, bare_wall = ours.wall - our_start.wall, bare.wall - bare_start.wall
    cpu_ratio = (ours.cpu - our_start.cpu) / (bare.cpu - bare_start.cpu)
    return [name, wall, bare_wall, wall / bare_wall, cpu_ratio, our_start.wall]


def against_seqio(name: str) -> list:
    megabytes, target = CORPORA[name]
    small = first_lines(options.corpus / name, scratch)
    medium = repeat_to(options.corpus / name, megabytes * scale, scratch)
    our_small, their_small = build(small), seqio(small)

    def rate(path, whole, start):
        return (path.stat().st_size - small.stat().st_size) / 1e6 / (whole.cpu - start.cpu)

    ours, theirs = rate(*large_build(name)), rate(medium, seqio(medium), their_small)
    return [
        *(name, ours, theirs, f"{ours / theirs:.1f} (≥ {target})"),
        *(our_small.wall, their_small.wall, our_small.wall / their_small.wall),
    ]


def growth(shards: dict) -> list:
    inputs = (repeat_to(options.corpus / "lines.txt", mb * scale, scratch) for mb in (200, 2000))
    small, large = (build(path, shards=shards) for path in inputs)
    return [
        *(shards.get("train", "default"), round(small.peak_mb), round(large.peak_mb)),
        *(f"{large.peak_mb / small.peak_mb - 1:.0%}", small.wall, large.wall),
        large.wall / small.wall,
    ]


build(repeat_to(options.corpus / "lines.txt", 25, scratch))  # compiles, if no build has done so yet
if "bare" in options.tables:
    print_table(
        ["input", "seconds for 500 MB", "bare loop", "ratio (≤ 0.4)", "in CPU time", "start-up"],
        map(against_bare_loop, CORPORA),
    )
if "seqio" in options.tables:
    print_table(
        [
            *("input", "MB per CPU-second", "seqio", "ratio"),
            *("seconds for 100 lines", "seqio", "ratio (≤ 0.33)"),
        ],
        map(against_seqio, CORPORA),
    )
if "memory" in options.tables:
    print_table(
        [
            *("shards", "peak MB at 200 MB", "at 2 GB (< 1,500)", "growth (< 25%)"),
            *("seconds for 200 MB", "for 2 GB", "ratio (≤ 11)"),
        ],
        map(growth, [{}, {"train": 1}]),
    )
