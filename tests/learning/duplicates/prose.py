"""Real text for tests, from Python's own manual, and copies of it with a chosen similarity."""

import functools
import json
import re
from pydoc_data.topics import topics

import seqmill
from seqmill import storage
from tests.small_tasks import BYTES, write_lines


def shingles(words):
    return set(zip(*(words[start:] for start in range(5)), strict=False))


def similarity(first, second):
    first, second = shingles(first.split()), shingles(second.split())
    return len(first & second) / len(first | second)


@functools.cache
def passages(length):
    """Passages of this many plain words, of which no two have five words in a row in common."""
    words = re.findall(r"[a-z]+", " ".join(dict.fromkeys(topics.values())).lower())
    fresh, seen = [], set()
    for word in words:
        if (shingle := (*fresh[-4:], word)) not in seen:
            seen.add(shingle)
            fresh.append(word)
    return [" ".join(fresh[at : at + length]) for at in range(0, len(fresh) - length, length)]


def altered(text, wanted, rng):
    """A copy whose similarity is close to `wanted`, with one stretch of words replaced."""
    words = text.split()
    count = len(words) - 4
    replaced = round(count * (1 - wanted) / (1 + wanted)) - 4
    start = rng.randrange(4, count - replaced)
    words[start : start + replaced] = [f"w{rng.getrandbits(40)}" for _ in range(replaced)]
    return " ".join(words)


def records_task(folder, name, splits, steps=(), features=("inputs", "targets"), **options):
    """A task of JSON Lines, from a list of dicts for each split."""
    paths = {
        split: write_lines(folder / f"{name}.{split}.jsonl", map(json.dumps, rows))
        for split, rows in splits.items()
    }
    source = seqmill.JsonLinesDataSource(paths, **options.pop("source", {}))
    if not isinstance(features, dict):
        features = dict.fromkeys(features, seqmill.Feature(BYTES))
    return seqmill.Task(name, source, features, steps, shuffle=False, **options)


REPETITIVE_SPEC = """
vocabularies: {bytes: {type: bytes}}
tasks:
  books:
    source: {type: text, splits: {train: books.txt, test: test.txt}}
    output_features: {text: bytes}
  web:
    source: {type: text, splits: {train: "web-*.txt"}}
    output_features: {text: bytes}
    deduplicate: {method: near, against: books}
    remove_overlap: books
"""
REPETITIVE_DROPS = {
    "near duplicate": 50,
    "near duplicate of books": 20,
    "overlap with books/test": 10,
}


def write_repetitive_project(folder):
    """Returns the spec, whose task `web` has `REPETITIVE_DROPS`."""
    lines = passages(40)
    files = {
        "spec.yaml": [REPETITIVE_SPEC],
        "books.txt": lines[:20],
        "test.txt": lines[20:30],
        "web-0.txt": lines[:100],
        "web-1.txt": [line.upper() for line in lines[50:150]],
    }
    for name, content in files.items():
        storage.write(f"{folder}/{name}", "\n".join(content).encode())
    return f"{folder}/spec.yaml"


def dropped(cache, task, split="train"):
    return seqmill.open_cache(cache).manifest(task).splits[split].counts.dropped
