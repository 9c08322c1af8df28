import itertools
import json
import random

import pytest

import seqmill
from seqmill import Feature, JsonLinesDataSource, PassThroughVocabulary, Task, pipelines, storage
from tests.reading import documents

IDS = PassThroughVocabulary(1_000_000, eos_id=1)


@pytest.fixture(scope="session")
def make_task(tmp_path_factory):
    """A task over these examples, with ready ids, stored in the order given."""

    def make_task(name, train=None, *, features=None, splits=(), **options):
        folder = tmp_path_factory.mktemp("source")
        splits = dict(splits) | ({"train": train} if train else {})
        for split, examples in splits.items():
            (folder / f"{split}.jsonl").write_text("".join(json.dumps(e) + "\n" for e in examples))
        first = next(iter(splits.values()))[0]
        features = features or {f: Feature(IDS) for f in ("inputs", "targets") if f in first}
        if "task" in first:
            options["passthrough"] = {"task": "string", "n": "int64"}
        source = JsonLinesDataSource({split: folder / f"{split}.jsonl" for split in splits})
        return Task(name, source, features, **{"shuffle": False} | options)

    return make_task


@pytest.fixture(scope="session")
def numbered():
    """Examples that know their task and number, with up to `longest` ids in each feature."""

    def numbered(name, count, longest=8):
        rng = random.Random(name)

        def ids():
            return rng.choices(range(2, 40_000), k=rng.randint(1, longest))

        return [{"task": name, "n": n, "inputs": ids(), "targets": ids()} for n in range(count)]

    return numbered


@pytest.fixture(scope="session")
def cache(make_task, numbered, tmp_path_factory):
    """One cache for the tests that only read."""
    tasks = [
        make_task("a", numbered("a", 900), splits={"validation": numbered("a", 30)}),
        make_task("b", numbered("b", 100, 24), shards={"train": 4}),
        make_task("ten", numbered("ten", 10), splits={"validation": numbered("ten", 5)}),
        make_task("only_test", splits={"validation": numbered("only_test", 15)}),
        make_task("large", numbered("large", 12_001, 80), shards={"train": 5}),
        make_task(
            "noisy",
            numbered("noisy", 300, 60),
            token_preprocessors=[seqmill.SpanCorruption(sentinels=100)],
        ),
    ]
    mixtures = [
        seqmill.Mixture("ab", ["a", "b"], seqmill.rate_num_examples),
        seqmill.Mixture("all", ["a", "b", "ten", "large", "noisy"]),
    ]
    folder = tmp_path_factory.mktemp("cache")
    pipelines.build([*tasks, *mixtures], folder, workers=1)
    return seqmill.open_cache(folder)


@pytest.fixture(scope="session")
def texts(make_task, tmp_path_factory):
    """A cache of tasks that store only `targets`, opened with their spec."""
    tasks, folder = documents.tasks(make_task, IDS), tmp_path_factory.mktemp("texts")
    pipelines.build(tasks, folder, workers=1)
    return seqmill.open_cache(folder, seqmill.Spec(tasks))


@pytest.fixture(scope="session")
def plain():
    """The first `count` items, or all, with lists in place of arrays."""

    def plain(items, count=None):
        return [
            {name: v.tolist() if hasattr(v, "tolist") else v for name, v in item.items()}
            for item in itertools.islice(items, count)
        ]

    return plain


@pytest.fixture
def reads(monkeypatch):
    """The size of each request for a part of a shard."""
    sizes, read_range = [], storage.read_range

    def counted(path, start, stop):
        sizes.append(stop - start)
        return read_range(path, start, stop)

    monkeypatch.setattr(storage, "read_range", counted)
    return sizes


@pytest.fixture
def small_windows(monkeypatch):
    """Makes a short read cross the borders that a long one would."""
    monkeypatch.setattr("seqmill.reading.sizes._CHUNK_TOKENS", 256)
    monkeypatch.setattr("seqmill.reading.sizes._LEAST_PACKED_ROWS", 5)
    monkeypatch.setattr("seqmill.reading.sizes._WINDOW_BYTES", (2400, 2400))
    monkeypatch.setattr("seqmill.reading.mixer._SLOTS_PER_SCHEDULE", 50)


@pytest.fixture
def small_pools(monkeypatch):
    monkeypatch.setattr("seqmill.reading.sizes._POOL_BYTES", (1 << 17, 1 << 17))
