"""Reads one cache with seqmill and its peers: speed, packing, first batch and memory."""

import atexit
import functools
import itertools
import json
import resource
import subprocess
import sys
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import harness

BATCH_SIZE = 64
SMALL_TASKS = 1000
OPEN_FILES = 256
LATENCY = 0.03
PAIR = {"inputs": 512, "targets": 512}
ROW_NAMES = {"inputs": "encoder_input_tokens", "targets": "decoder_target_tokens"}
# The task, the lengths, and whether rows are packed.
CASES = {
    "pairs, packed": ("pairs", PAIR, True),
    "pairs, unpacked": ("pairs", {"inputs": 128, "targets": 128}, False),
    "lines, packed": ("lines", {"targets": 512}, True),
    "documents, unpacked": ("documents", {"targets": 1024}, False),
    "span corruption": ("corrupted", {"inputs": 512, "targets": 114}, False),
}
MIXTURE_CASE = {"mixture": ("small", PAIR, True)}

Batches = Iterator[dict[str, Any]]


def seqmill_batches(cache: str, name: str, lengths: dict[str, int], pack: bool) -> Batches:
    import seqmill

    kind = seqmill.EncDecFeatureConverter if "inputs" in lengths else seqmill.LMFeatureConverter
    options = {"feature_converter": kind(pack=pack), "batch_size": BATCH_SIZE, "num_epochs": None}
    # The peers trim long examples. Splitting them would deliver more tokens for each record read.
    return iter(seqmill.open_cache(cache).get_dataset(name, lengths, too_long="trim", **options))


def store_batches(scheme: str, cache: str, *case: Any) -> Batches:
    return seqmill_batches(f"{scheme}://{Path(cache).name}", *case)


def seqio_batches(cache: str, name: str, lengths: dict[str, int], pack: bool) -> Batches:
    import seqio

    steps = [seqio.CacheDatasetPlaceholder(), seqio.preprocessors.append_eos_after_trim]
    if name == "corrupted":
        from t5.data.preprocessors import span_corruption

        steps.insert(1, span_corruption)
    model = next(Path(cache).glob("_seqmill/vocabularies/*"))
    feature = seqio.Feature(seqio.SentencePieceVocabulary(str(model), extra_ids=100))
    source = seqio.FunctionDataSource(lambda split, shuffle_files: None, ["train"])
    seqio.TaskRegistry.add(name, source, dict.fromkeys(lengths, feature), preprocessors=steps)
    seqio.set_global_cache_dirs([cache])
    kind = seqio.EncDecFeatureConverter if "inputs" in lengths else seqio.LMFeatureConverter
    options = {"use_cached": True, "shuffle": True, "seed": 0, "num_epochs": None}
    dataset = seqio.get_dataset(name, lengths, kind(pack=pack), verbose=False, **options)
    return dataset.batch(BATCH_SIZE).prefetch(4).as_numpy_iterator()


def save_arrays(cache: Path, name: str) -> None:
    """A task's ids, with EOS, as flat NumPy files beside the cache."""
    import numpy as np

    import seqmill

    examples = list(seqmill.open_cache(cache).random_access(name))
    for feature in examples[0].keys() & PAIR:
        ids = [example[feature] for example in examples]
        np.save(f"{cache}-{name}-{feature}-ids.npy", np.concatenate(ids))
        np.save(f"{cache}-{name}-{feature}-offsets.npy", np.cumsum([0, *map(len, ids)]))


def mapped(cache: str, name: str, feature: str, kind: str = "ids") -> Any:
    import numpy as np

    return np.asarray(np.load(f"{cache}-{name}-{feature}-{kind}.npy", mmap_mode="r"))


def grain_batches(cache: str, name: str, lengths: dict[str, int], pack: bool) -> Batches:
    """Grain at its fastest: from memory maps, with nothing to decode and no threads."""
    import grain

    arrays = {f: (mapped(cache, name, f), mapped(cache, name, f, "offsets")) for f in lengths}

    def example(number: int) -> dict[str, Any]:
        return {
            ROW_NAMES[feature]: ids[offsets[number] : offsets[number + 1]][: lengths[feature]]
            for feature, (ids, offsets) in arrays.items()
        }

    examples = grain.MapDataset.range(len(arrays["targets"][1]) - 1).shuffle(0).repeat()
    rows = grain.experimental.FirstFitPackIterDataset(
        examples.map(example).to_iter_dataset(grain.ReadOptions(0, 0)),
        length_struct={ROW_NAMES[feature]: length for feature, length in lengths.items()},
        num_packing_bins=BATCH_SIZE,
        max_sequences_per_bin=None if pack else 1,
    )
    return iter(rows.batch(BATCH_SIZE))


def memory_map_batches(cache: str, name: str, lengths: dict[str, int], pack: bool) -> Batches:
    """The limit: slices from random places, with no examples, checksums, positions or weights."""
    import numpy as np
    from numpy.lib.stride_tricks import sliding_window_view

    rng = np.random.default_rng(0)
    rows = {
        ROW_NAMES[f]: sliding_window_view(mapped(cache, name, f), n) for f, n in lengths.items()
    }
    return (
        {key: each[rng.integers(len(each), size=BATCH_SIZE)] for key, each in rows.items()}
        for _ in itertools.count()
    )


STORES = {scheme: functools.partial(store_batches, scheme) for scheme in ("gs", "s3")}
READERS = {"seqmill": seqmill_batches, "seqio": seqio_batches, **STORES}
OF_ARRAYS = {"grain": grain_batches, "memory map": memory_map_batches}


def read_here(reader: str, cache: str, case: str, seconds: str, launched: str) -> None:
    import numpy as np

    resource.setrlimit(resource.RLIMIT_NOFILE, (OPEN_FILES, OPEN_FILES))
    batches = (READERS | OF_ARRAYS)[reader](cache, *(CASES | MIXTURE_CASE)[case])
    names = next(batches).keys() & ROW_NAMES.values()
    first_batch = time.time() - float(launched)
    tokens, slots = dict.fromkeys(names, 0), dict.fromkeys(names, 0)
    started = time.perf_counter()
    while (elapsed := time.perf_counter() - started) < float(seconds):
        batch = next(batches)
        for name in names:
            tokens[name] += int(np.count_nonzero(batch[name]))
            slots[name] += batch[name].size
    result = {
        "speed": sum(tokens.values()) / elapsed / 1e6,
        "fill": 100 * max(tokens[name] / slots[name] for name in names),
        "first": first_batch,
        "memory": resource.getrusage(resource.RUSAGE_SELF).ru_maxrss // 1000,
    }
    print(json.dumps(result))


def read(cache: Path, seconds: float, reader: str, case: str) -> dict[str, float]:
    """In a new process, so that imports count towards the first batch."""
    arguments = ["--read", reader, cache, case, seconds, time.time()]
    command = [sys.executable, __file__, *map(str, arguments)]
    done = subprocess.run(command, env=harness.ENVIRONMENT, capture_output=True, text=True)
    if done.returncode:
        raise SystemExit(done.stderr[-3000:])
    return json.loads(done.stdout.splitlines()[-1])


def build(corpus: Path, scratch: Path, megabytes: float) -> Path:
    def task(kind: str, file: str, size: float, steps: list, **source: Any) -> dict[str, Any]:
        splits = {"train": str(harness.repeat_to(corpus / file, size, scratch))}
        return {
            "source": {"type": kind, "splits": splits, **source},
            "preprocessors": steps,
            "output_features": dict.fromkeys(source.get("columns", ["targets"]), "t5"),
        }

    rekey = [{"rekey": {"targets": "text"}}]
    documents = task("jsonl", "docs.jsonl", megabytes, rekey)
    corruption = {
        "token_preprocessors": [{"span_corruption": {}}],
        "output_features": dict.fromkeys(PAIR, "t5"),
    }
    small = task("tsv", "pairs.tsv", 0.01, [], columns=list(PAIR), quotes="literal")
    small_tasks = {f"small{number}": small for number in range(SMALL_TASKS)}
    spec = {
        "vocabularies": {
            "t5": {"type": "sentencepiece", "path": harness.t5_model(), "extra_ids": 100}
        },
        "tasks": {
            "pairs": task("tsv", "pairs.tsv", megabytes, [], columns=list(PAIR), quotes="literal"),
            "lines": task("text", "lines.txt", megabytes, rekey),
            "documents": documents,
            "corrupted": documents | corruption,
            **small_tasks,
        },
        "mixtures": {"small": {"tasks": list(small_tasks), "default_rate": {"by": "examples"}}},
    }
    harness.measure_build(spec, scratch)
    return scratch / "cache"


def serve(folder: Path) -> None:
    """Has gcsfs and s3fs find the folder's caches on loopback, behind a delay."""
    script = Path(__file__).with_name("peers") / "slow_store.py"
    server = subprocess.Popen(
        [sys.executable, script, folder, str(LATENCY)], stdout=subprocess.PIPE
    )
    atexit.register(server.kill)
    address = server.stdout.readline().decode().strip()
    harness.ENVIRONMENT.update(
        STORAGE_EMULATOR_HOST=address,
        AWS_ENDPOINT_URL=address,
        AWS_ACCESS_KEY_ID="unused",
        AWS_SECRET_ACCESS_KEY="unused",
        AWS_DEFAULT_REGION="us-east-1",
        AWS_EC2_METADATA_DISABLED="true",
    )


def main() -> None:
    options = harness.arguments(__doc__)
    cache = build(options.corpus, options.scratch, 2 if options.quick else 30)
    serve(cache.parent)
    run = functools.partial(read, cache, 0.5 if options.quick else 2)

    def row(case: str) -> list[object]:
        ours, theirs, *stores = (run(reader, case) for reader in READERS)
        speeds = [ours["speed"], theirs["speed"], ours["speed"] / theirs["speed"]]
        speeds += [each["speed"] for each in stores]
        pairs = [
            f"{ours[key]:.{digits}f} / {theirs[key]:.{digits}f}"
            for key, digits in (("fill", 1), ("first", 2), ("memory", 0))
        ]
        return [case, *speeds, *pairs]

    speeds = ["M tokens/s", "seqio", "Ratio", *(f"{s}, {LATENCY * 1000:g} ms" for s in STORES)]
    pairs = [f"{name}, seqmill / seqio" for name in ("% full", "First batch s", "Peak MB")]
    harness.print_table(["Case", *speeds, *pairs], map(row, CASES))

    def against_arrays(case: str) -> list[object]:
        save_arrays(cache, CASES[case][0])
        ours, grain, limit = (run(reader, case) for reader in ("seqmill", *OF_ARRAYS))
        fills = f"{ours['fill']:.1f} / {grain['fill']:.1f}"
        ratio = ours["speed"] / grain["speed"]
        return [case, ours["speed"], grain["speed"], ratio, limit["speed"], fills]

    harness.print_table(
        ["Case", "M tokens/s", "grain", "Ratio", "Memory map", "% full, seqmill / grain"],
        (against_arrays(case) for case in CASES if case != "span corruption"),
    )
    mixed = {reader: run(reader, "mixture") for reader in ("seqmill", *STORES)}
    harness.print_table(
        [
            f"{SMALL_TASKS:,} tasks, {OPEN_FILES} open files",
            "M tokens/s",
            "First batch s",
            "Peak MB",
        ],
        ([reader, each["speed"], each["first"], each["memory"]] for reader, each in mixed.items()),
    )


if __name__ == "__main__":
    if sys.argv[1:2] == ["--read"]:
        read_here(*sys.argv[2:])
    else:
        main()
