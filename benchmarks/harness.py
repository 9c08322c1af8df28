"""What every benchmark needs: inputs of a given size, and a command's time and memory."""

import argparse
import atexit
import contextlib
import dataclasses
import itertools
import json
import os
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

import psutil
import yaml

SEQMILL = [sys.executable, "-m", "seqmill.cli"]
ENVIRONMENT = os.environ | {"NO_GCE_CHECK": "true", "TF_CPP_MIN_LOG_LEVEL": "3"}
ENVIRONMENT.pop("PYTHONDONTWRITEBYTECODE", None)
GPT2 = {"type": "huggingface", "path": "hf://openai-community/gpt2/tokenizer.json"}

_SAMPLE_SECONDS = 0.05


@dataclasses.dataclass(frozen=True)
class Measurement:
    wall: float
    cpu: float  # of all processes
    peak_mb: float  # the largest sum of their resident sizes, which counts shared pages repeatedly


def arguments(description: str | None = None, tables: Sequence[str] = ()) -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--corpus", type=Path, required=True, help="from benchmarks/corpus.py")
    parser.add_argument("--scratch", type=Path, help="where to make a temporary folder")
    parser.add_argument("--quick", action="store_true", help="small inputs, to try the script")
    if tables:
        parser.add_argument("tables", nargs="*", default=tables, help=f"of {', '.join(tables)}")
    parsed = parser.parse_args()
    if parsed.scratch:
        parsed.scratch.mkdir(parents=True, exist_ok=True)
    parsed.corpus = parsed.corpus.resolve()
    parsed.scratch = Path(tempfile.mkdtemp(prefix="seqmill-", dir=parsed.scratch)).resolve()
    atexit.register(shutil.rmtree, parsed.scratch, ignore_errors=True)
    return parsed


def t5_model() -> str:
    from huggingface_hub import hf_hub_download

    return hf_hub_download("google-t5/t5-small", "spiece.model")


def texts_of(path: Path) -> Iterator[str]:
    with path.open(encoding="utf-8", newline="\n") as file:
        for line in file:
            if path.suffix == ".jsonl":
                yield json.loads(line)["text"]
            else:
                yield from line.removesuffix("\n").split("\t")


def repeat_to(path: Path, megabytes: float, folder: Path) -> Path:
    """A file of about this size with the lines of `path`, repeated as often as it takes."""
    content, wanted = Path(path).read_bytes(), int(megabytes * 1e6)
    copy = Path(folder) / f"{megabytes:g}MB-{Path(path).name}"
    if not copy.exists():
        with copy.open("wb") as file:
            for _ in range(wanted // len(content)):
                file.write(content)
            file.write(content[: content.find(b"\n", wanted % len(content)) + 1])
    return copy


def measure(command: Sequence[object], **popen_options: object) -> Measurement:
    """Runs a command to its end, which must be a success."""
    os.sync()  # or it would pay for writing what came before
    cpu: dict[int, float] = {}
    peak = 0
    with tempfile.TemporaryFile() as output:
        started = time.perf_counter()
        options = {"env": ENVIRONMENT, "stdout": output, "stderr": output} | popen_options
        process = subprocess.Popen(list(map(str, command)), **options)
        root = psutil.Process(process.pid)
        next_sample = started
        while not os.waitid(os.P_PID, process.pid, os.WEXITED | os.WNOHANG | os.WNOWAIT):
            if time.perf_counter() >= next_sample:
                peak = max(peak, _sample(root, cpu))
                next_sample += _SAMPLE_SECONDS
            time.sleep(0.01)
        wall = time.perf_counter() - started
        _sample(root, cpu)
        if process.wait():
            output.seek(0)
            raise SystemExit(f"{command} failed:\n{output.read().decode()[-3000:]}")
    return Measurement(wall, sum(cpu.values()), peak / 1e6)


def _sample(root: psutil.Process, cpu: dict[int, float]) -> int:
    # Sampled, because the system does not add up the times of workers that end as orphans.
    resident = 0
    for process in [root, *root.children(recursive=True)]:
        with contextlib.suppress(psutil.Error), process.oneshot():
            cpu[process.pid] = sum(process.cpu_times()[:2])
            resident += process.memory_info().rss
    return resident


def measure_build(
    spec: dict, folder: Path, *options: object, env: dict = ENVIRONMENT
) -> Measurement:
    """Times `seqmill build` of a spec into a new cache, which stays as `folder / "cache"`."""
    (folder / "spec.yaml").write_text(yaml.safe_dump(spec))
    shutil.rmtree(folder / "cache", ignore_errors=True)
    return measure(
        [*SEQMILL, "build", folder / "spec.yaml", "--cache", folder / "cache", *options], env=env
    )


def print_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """As Markdown, each row as soon as it is measured."""
    print(f"\n| {' | '.join(header)} |\n|{'---|' * len(header)}", flush=True)
    for row in rows:
        cells = (f"{cell:.2f}" if isinstance(cell, float) else str(cell) for cell in row)
        print(f"| {' | '.join(cells)} |", flush=True)


def corpus_spec(path: Path, vocabulary: dict | None = None, **task_options: object) -> dict:
    """The task that benchmarks build from a file like lines.txt, pairs.tsv or docs.jsonl."""
    source: dict = {"type": "jsonl" if ".jsonl" in path.name else "text"}
    step: dict = {"rekey": {"targets": "text"}}
    if ".tsv" in path.name:
        source = {"type": "tsv", "columns": ["source", "target"], "quotes": "literal"}
        step = {"template": {"inputs": "translate: {source}", "targets": "{target}"}}
    task = {
        "source": source | {"splits": {"train": str(path)}},
        "preprocessors": [step],
        "output_features": dict.fromkeys(*step.values(), "main"),
    }
    vocabulary = vocabulary or {"type": "sentencepiece", "path": t5_model(), "extra_ids": 100}
    return {"vocabularies": {"main": vocabulary}, "tasks": {"task": task | task_options}}


def first_lines(path: Path, folder: Path, count: int = 100) -> Path:
    """A file so small that the time it takes is all start-up."""
    head = folder / f"first-{count}-{path.name}"
    with path.open("rb") as file:
        head.write_bytes(b"".join(itertools.islice(file, count)))
    return head


def measure_peer(script: str, *args: object, python: object = sys.executable) -> Measurement:
    return measure([python, Path(__file__).with_name("peers") / f"{script}.py", *args])


def python_with(pins: str, scratch: Path) -> Path:
    """The interpreter of a separate environment, with the packages of a file in peers/."""
    python, uv = scratch / pins / "bin/python", [sys.executable, "-m", "uv", "--quiet"]
    if not python.exists():
        subprocess.run([*uv, "venv", "--python", sys.executable, scratch / pins], check=True)
        install = ["pip", "install", "--compile-bytecode", "-p", python]
        subprocess.run([*uv, *install, "-r", Path(__file__).with_name("peers") / pins], check=True)
    return python
