"""Whole builds against datatrove's DocumentTokenizer, on the same files and two cores."""

import json
import shutil
from pathlib import Path

from harness import (
    arguments,
    corpus_spec,
    measure_build,
    measure_peer,
    print_table,
    python_with,
    repeat_to,
)
from huggingface_hub import hf_hub_download

GPT2 = {"type": "huggingface", "path": "hf://openai-community/gpt2/tokenizer.json"}
# For each vocabulary: our spec of it, then its repository and EOS for datatrove.
VOCABULARIES = {
    "T5": (None, "google-t5/t5-small", "</s>"),
    "GPT-2": (GPT2, "openai-community/gpt2", "<|endoftext|>"),
}

options = arguments(__doc__)
scratch, megabytes = options.scratch, 4 if options.quick else 200
python = python_with("datatrove.txt", scratch)


def two_files(records: Path) -> Path:
    """datatrove gives each worker whole files, so the input is two halves."""
    folder = scratch / records.stem
    folder.mkdir()
    half = repeat_to(records, megabytes / 2, scratch)
    for name in ("0.jsonl", "1.jsonl"):
        shutil.copy(half, folder / name)
    return folder


def compare(folder: Path, name: str) -> list:
    vocabulary, repository, eos = VOCABULARIES[name]
    ours = measure_build(corpus_spec(folder / "*.jsonl", vocabulary), scratch)
    tokenizer, output = hf_hub_download(repository, "tokenizer.json"), scratch / "output"
    theirs = measure_peer("datatrove_tokenize", tokenizer, eos, folder, output, python=python)
    shutil.rmtree(output)
    return [folder.name, name, ours.wall, theirs.wall, theirs.wall / ours.wall]


with (options.corpus / "lines.txt").open(encoding="utf-8") as lines:
    rows = (json.dumps({"text": line.rstrip("\n")}, ensure_ascii=False) + "\n" for line in lines)
    (scratch / "lines.jsonl").write_text("".join(rows), encoding="utf-8")
folders = map(two_files, [scratch / "lines.jsonl", options.corpus / "docs.jsonl"])
print_table(
    [f"{megabytes} MB", "vocabulary", "seconds", "datatrove", "ratio (≥ 4)"],
    (compare(folder, name) for folder in folders for name in VOCABULARIES),
)
