"""The compiled tokenizer against the library: alone, in whole builds, and on awkward inputs.

Each file is used once, since repeating it would flatter a table of words. Only GPT-2 gets 200 MB,
as its library is through one file too soon to be timed. Name tables to run only those, as in
`tokenizer.py --corpus DIR alone memory`.
"""

import base64
import functools
import json
import multiprocessing
import random
import re
import time
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np
import pyarrow as pa
import sentencepiece
from harness import (
    ENVIRONMENT,
    GPT2,
    Measurement,
    arguments,
    corpus_spec,
    first_lines,
    measure_build,
    measure_peer,
    print_table,
    repeat_to,
    t5_model,
    texts_of,
)
from huggingface_hub import hf_hub_download

from seqmill import SentencePieceVocabulary, compiling
from seqmill.vocabularies.sentencepiece_model import load_model

options = arguments(__doc__, tables=["alone", "builds", "gpt2", "awkward", "memory"])
scratch, scale = options.scratch, 0.2 if options.quick else 1
inputs = [options.corpus / name for name in ("lines.txt", "pairs.tsv", "docs.jsonl")]
if options.quick:
    inputs = [repeat_to(path, 5, scratch) for path in inputs]
models = {
    "T5": t5_model(),
    "XLM-R": hf_hub_download("FacebookAI/xlm-roberta-base", "sentencepiece.bpe.model"),
}


def build(path: Path, vocabulary: dict | None) -> Measurement:
    """On two workers whatever the size, so that a tiny build has the start-up of a large one."""
    return measure_build(corpus_spec(path, vocabulary), scratch, "--workers", 2)


def least(measure: Callable[[], Measurement], runs: int = 2) -> Measurement:
    """These runs are short, and noise only ever adds."""
    found = [measure() for _ in range(runs)]
    return Measurement(*(min(getattr(each, name) for each in found) for name in vars(found[0])))


def cpu_seconds(encode: Callable, texts: object) -> tuple:
    started = time.process_time()
    result = encode(texts)
    return time.process_time() - started, result


def cold_vocabulary(model: str) -> tuple[float, SentencePieceVocabulary]:
    """One that knows no word yet, and the seconds that the compiled code adds to loading it."""
    load_model.cache_clear()
    vocabulary = SentencePieceVocabulary(model)
    vocabulary.encode("a")
    compiling.expect(1 << 40)
    return cpu_seconds(vocabulary.encode, "a " * 4096)[0], vocabulary


def alone(path: Path, name: str) -> list:
    rows = list(texts_of(path))
    step = max(1, len(rows) * (1 << 20) // path.stat().st_size)
    batches = [rows[first : first + step] for first in range(0, len(rows), step)]
    arrays = [pa.array(batch, pa.large_string()) for batch in batches]
    library = sentencepiece.SentencePieceProcessor(models[name])
    start_up, vocabulary = cold_vocabulary(models[name])
    ours = theirs = 0.0
    digests = []
    for array in arrays:
        seconds, ids = cpu_seconds(vocabulary.encode_batch, array)
        ours += seconds
        digests.append(hash((ids.values.tobytes(), *ids.lengths.tolist())))
    encode = functools.partial(library.encode, num_threads=1, return_type="numpy")
    for array, digest in zip(arrays, digests, strict=True):
        seconds, ids = cpu_seconds(encode, array.cast(pa.large_binary()).to_pylist())
        theirs += seconds
        assert digest == hash((np.concatenate(ids).tobytes(), *map(len, ids))), "the ids differ"
    return [path.name, name, ours, theirs, theirs / ours, start_up]


def against_bare_loop(
    path: Path, model: str, vocabulary: dict | None = None, loading: float = 0
) -> list:
    """`loading` is the start-up in each worker that a tiny input does not cause."""
    tiny = first_lines(path, scratch, 10)
    ours, our_start = (least(lambda each=each: build(each, vocabulary)) for each in (path, tiny))
    bare, bare_start = (measure_peer("bare_loop", model, each) for each in (path, tiny))
    our_start = Measurement(our_start.wall + loading, our_start.cpu + 2 * loading, 0)
    cpu, bare_cpu = ours.cpu - our_start.cpu, bare.cpu - bare_start.cpu
    wall_ratio = (ours.wall - our_start.wall) / (bare.wall - bare_start.wall)
    return [path.name, cpu, bare_cpu, cpu / bare_cpu, wall_ratio, our_start.cpu, bare_start.cpu]


def awkward_inputs() -> Iterator[tuple[str, Path, str]]:
    rng, size = random.Random(0), int(20e6 * scale)
    # Characters are drawn by their frequency in the corpus, so that no phrase repeats.
    letters = re.findall("[\u4e00-\u9fff，。]", (options.corpus / "pairs.tsv").read_text("utf-8"))
    lines = ("".join(rng.choices(letters, k=100)) + "\n" for _ in range(size // 300))
    (scratch / "chinese.txt").write_text("".join(lines), "utf-8")
    (scratch / "base64.txt").write_bytes(base64.encodebytes(rng.randbytes(size * 3 // 4)))
    for name in models:
        yield "Chinese", scratch / "chinese.txt", name
        yield "base64", scratch / "base64.txt", name
    yield "100 lines", first_lines(inputs[0], scratch), "T5"
    for megabytes in (5, 20):
        yield f"{megabytes} MB", repeat_to(options.corpus / "lines.txt", megabytes, scratch), "T5"


def against_library(label: str, path: Path, name: str) -> list:
    spec = corpus_spec(path, {"type": "sentencepiece", "path": models[name]})
    ours, library = (
        least(functools.partial(measure_build, spec, scratch, env=ENVIRONMENT | variables))
        for variables in ({}, {"NUMBA_DISABLE_JIT": "1"})
    )
    return [label, name, ours.wall, library.wall, ours.wall / library.wall]


def memory_cases() -> Iterator[tuple[str, dict]]:
    lines = options.corpus / "lines.txt"
    for megabytes in (4, 400 * scale):
        yield (
            f"a plain build of {megabytes:g} MB",
            corpus_spec(repeat_to(lines, megabytes, scratch)),
        )

    copies = round(100 * scale)
    (scratch / "copies.py").write_text(
        "def copies(row):\n"
        f"    return [{{'targets': str(n) + row['text']}} for n in range({copies})]\n"
    )
    spec = corpus_spec(repeat_to(lines, 4, scratch), preprocessors=[{"map": "copies.py:copies"}])
    yield f"4 MB through a `map` that makes {copies} examples of each row", spec

    text = "\n".join(texts_of(repeat_to(options.corpus / "docs.jsonl", 155 * scale, scratch)))
    document = scratch / "document.jsonl"
    document.write_text(json.dumps({"text": text}, ensure_ascii=False) + "\n", "utf-8")
    yield f"one document of {len(text.encode()) / 1e6:.0f} MB (≤ 1,500)", corpus_spec(document)


def peak_memory(label: str, spec: dict) -> list:
    choices = [(), ("--workers", 1), ("--workers", 2)]
    return [label, *(round(measure_build(spec, scratch, *flags).peak_mb) for flags in choices)]


BUILD_HEADER = ["CPU-seconds", "bare loop", "ratio", "in wall time", "start-up", "bare loop's"]

# Leaves the machine code for all that follows, in a process of its own so that this one loads it.
compiler = multiprocessing.get_context("fork").Process(target=cold_vocabulary, args=[models["T5"]])
compiler.start()
compiler.join()
loading, _ = cold_vocabulary(models["T5"])
print(f"Loading the compiled code and preparing T5's model: {loading:.2f} CPU-seconds a process")
if "alone" in options.tables:
    print_table(
        ["From cold", "model", "CPU-seconds", "library", "times as fast (≥ 3)", "start-up"],
        (alone(path, name) for name in models for path in inputs),
    )
if "builds" in options.tables:
    print_table(
        ["T5 (ratio ≤ 0.6)", *BUILD_HEADER],
        (against_bare_loop(path, models["T5"], None, loading) for path in inputs),
    )
if "gpt2" in options.tables:
    gpt2 = hf_hub_download("openai-community/gpt2", "tokenizer.json")
    print_table(
        ["GPT-2 (ratio ≤ 2)", *BUILD_HEADER],
        (against_bare_loop(repeat_to(path, 200 * scale, scratch), gpt2, GPT2) for path in inputs),
    )
if "awkward" in options.tables:
    print_table(
        ["Start-up included", "model", "seconds", "with the library alone", "ratio (≤ 1)"],
        (against_library(*case) for case in awkward_inputs()),
    )
if "memory" in options.tables:
    print_table(
        ["Peak MB", "by default", "one worker", "two workers"],
        (peak_memory(*case) for case in memory_cases()),
    )
