"""The main job against seqio's cache job and a bare tokenizer loop, and its memory."""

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

# Megabytes for seqio, then the targets: times seqio's speed, and times the bare loop's wall time.
CORPORA = {"lines.txt": (2, 150, 0.4), "pairs.tsv": (5, 70, 0.4), "docs.jsonl": (20, 10, 0.4)}

options = arguments(__doc__)
scratch, scale = options.scratch, 0.1 if options.quick else 1


def build(path: Path, **task_options):
    return measure_build(corpus_spec(path, **task_options), scratch)


def seqio(path: Path):
    if path.suffix == ".jsonl":  # seqio has no JSON source, so it gets each document as a line
        with path.open("rb") as file:
            lines = [" ".join(json.loads(line)["text"].splitlines()) + "\n" for line in file]
        path = path.with_suffix(".txt")
        path.write_text("".join(lines), encoding="utf-8")
    return measure_peer("seqio_cache", t5_model(), path, scratch / "seqio")


def compare(name: str) -> list:
    seqio_megabytes, times_seqio, times_bare = CORPORA[name]
    small = first_lines(options.corpus / name, scratch)
    large = repeat_to(options.corpus / name, 500 * scale, scratch)
    medium = repeat_to(options.corpus / name, seqio_megabytes * scale, scratch)
    ours, our_start = build(large), build(small)
    bare, bare_start = (measure_peer("bare_loop", t5_model(), each) for each in (large, small))
    theirs, their_start = seqio(medium), seqio(small)

    def rate(path, whole, start):
        return (path.stat().st_size - small.stat().st_size) / 1e6 / (whole.cpu - start.cpu)

    our_rate, their_rate = rate(large, ours, our_start), rate(medium, theirs, their_start)
    bare_rate = rate(large, bare, bare_start)
    our_wall, bare_wall = ours.wall - our_start.wall, bare.wall - bare_start.wall
    large.unlink()
    return [
        *(name, our_rate, their_rate, f"{our_rate / their_rate:.1f} (≥ {times_seqio})"),
        f"{bare_rate / their_rate:.1f}",
        *(our_wall, bare_wall, f"{our_wall / bare_wall:.2f} (≤ {times_bare})"),
        *(our_start.wall, their_start.wall, f"{our_start.wall / their_start.wall:.2f} (≤ 0.33)"),
    ]


def growth(shards: dict) -> list:
    inputs = (repeat_to(options.corpus / "lines.txt", mb * scale, scratch) for mb in (200, 2000))
    small, large = (build(path, shards=shards) for path in inputs)
    return [
        *(shards.get("train", "default"), round(small.peak_mb), round(large.peak_mb)),
        *(f"{large.peak_mb / small.peak_mb - 1:.0%}", small.wall, large.wall),
        large.wall / small.wall,
    ]


print_table(
    [
        *("input", "MB per CPU-second", "seqio", "ratio", "the bare loop's ratio"),
        *("seconds for 500 MB", "bare loop", "ratio"),
        *("seconds for 100 lines", "seqio", "ratio"),
    ],
    map(compare, CORPORA),
)
print_table(
    [
        *("shards", "peak MB at 200 MB", "at 2 GB (< 1,500)", "growth (< 25%)"),
        *("seconds for 200 MB", "for 2 GB", "ratio (≤ 11)"),
    ],
    map(growth, [{}, {"train": 1}]),
)
