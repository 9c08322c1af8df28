"""Whole builds of chat data against `datasets.map` with `apply_chat_template`, in CPU-seconds.

transformers is taken from the folder that `make benchmark` fills, or from TRANSFORMERS_FOLDER.
"""

import itertools
import json
import os
import random
import shutil
import sys
from pathlib import Path

from harness import (
    ENVIRONMENT,
    SEQMILL,
    arguments,
    first_lines,
    measure,
    measure_build,
    print_table,
)

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
HERE = Path(__file__).parent

options = arguments(__doc__)
scratch, megabytes = options.scratch, 10 if options.quick else 60
folder = os.environ.get("TRANSFORMERS_FOLDER", HERE.parent / ".venv-transformers")
with_transformers = ENVIRONMENT | {"PYTHONPATH": str(folder), "TOKENIZERS_PARALLELISM": "false"}


def write_chats(name: str, most_exchanges: int, most_lines: int) -> Path:
    """Conversations whose messages are runs of the corpus's lines."""
    rng, path = random.Random(0), scratch / f"{name}.jsonl"
    lines = itertools.cycle((options.corpus / "lines.txt").read_text("utf-8").splitlines())
    with path.open("wb") as file:
        while file.tell() < megabytes * 1e6:
            messages = [
                {
                    "role": role,
                    "content": "\n".join(itertools.islice(lines, rng.randint(1, most_lines))),
                }
                for role in ["user", "assistant"] * rng.randint(1, most_exchanges)
            ]
            file.write(json.dumps({"messages": messages}, ensure_ascii=False).encode() + b"\n")
    return path


def cpu_seconds(chats: Path) -> tuple[float, float, float]:
    """Of a build with tokenizers 1.x, of one with 0.23, and of `datasets.map`."""
    feature = {"vocabulary": "model", "chat": "messages", "special_tokens": "ids"}
    source = {"type": "jsonl", "splits": {"train": str(chats)}}
    spec = {
        "vocabularies": {"model": {"type": "huggingface", "path": f"hf://{MODEL}"}},
        "tasks": {"chats": {"source": source, "output_features": {"targets": feature}}},
    }
    newer = measure_build(spec, scratch)
    build = [*SEQMILL, "build", scratch / "spec.yaml", "--cache", scratch / "output"]
    older = measure(build, env=with_transformers)
    shutil.rmtree(scratch / "output")
    peer = [sys.executable, HERE / "peers/datasets_chat.py", MODEL, chats, scratch / "output"]
    theirs = measure(peer, env=with_transformers)
    shutil.rmtree(scratch / "output")
    return newer.cpu, older.cpu, theirs.cpu


def row(name: str, chats: Path) -> list:
    newer, older, theirs = cpu_seconds(chats)
    return [name, theirs, newer, theirs / newer, older, theirs / older]


short, long = write_chats("short", 1, 2), write_chats("long", 5, 8)
cases = {
    f"{megabytes} MB, one short exchange each": short,
    f"{megabytes} MB, up to five long exchanges": long,
}
if not options.quick:
    cases["100 chats"] = first_lines(short, scratch)
print_table(
    ["CPU-seconds", "datasets.map", "tokenizers 1.x", "ratio (≥ 3)", "tokenizers 0.23", "ratio"],
    itertools.starmap(row, cases.items()),
)
