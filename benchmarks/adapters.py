"""Every way to read one cached task, against iterating over the dataset itself."""

import itertools
import os
import time
from collections.abc import Callable, Iterable, Iterator

from harness import ENVIRONMENT, arguments, corpus_spec, measure_build, print_table, repeat_to

import seqmill

LENGTHS = {"inputs": 512, "targets": 512}
BATCH_SIZE = 64


def per_second(items: Iterable, seconds: float) -> float:
    iterator = iter(items)
    next(iterator)
    count, started = 0, time.perf_counter()
    while (elapsed := time.perf_counter() - started) < seconds:
        next(iterator)
        count += 1
    return count / elapsed


def streams(dataset: seqmill.Dataset) -> Iterator[tuple[str, Iterable]]:
    from torch.utils.data import DataLoader

    yield "Iterating", dataset
    for workers in range(3):
        loader = DataLoader(dataset.as_torch_dataset(), batch_size=None, num_workers=workers)
        yield f"PyTorch, {workers} workers", loader
    yield "tf.data", dataset.as_tf_dataset()


def limits(dataset: seqmill.Dataset) -> Iterator[tuple[str, Iterable]]:
    """What each library costs for an item when there is nothing to read."""
    import grain
    import tensorflow as tf
    from torch.utils.data import DataLoader

    yield "PyTorch, 1 worker, numbers", DataLoader(range(10**9), batch_size=None, num_workers=1)
    yield "tf.data, one example again", tf.data.Dataset.from_tensors(next(iter(dataset))).repeat()
    yield "grain, numbers", grain.MapDataset.range(10**9).shuffle(seed=0).to_iter_dataset()


def batched_by_library(dataset: seqmill.Dataset) -> Iterator[tuple[str, Iterable]]:
    from torch.utils.data import DataLoader

    yield (
        "PyTorch, 1 worker",
        DataLoader(dataset.as_torch_dataset(), BATCH_SIZE, collate_fn=list, num_workers=1),
    )
    yield "tf.data, padded_batch", dataset.as_tf_dataset().padded_batch(BATCH_SIZE)


def look_ups(cache: seqmill.Cache) -> Iterator[tuple[str, Iterable]]:
    import grain

    view = cache.random_access("task", LENGTHS)
    yield "By number, at random", (view[n * 7919 % len(view)] for n in itertools.count())
    shuffled = grain.MapDataset.source(view).shuffle(seed=0).repeat()
    yield "grain, shuffled", shuffled.to_iter_dataset()
    batches = (
        view.__getitems__([(n + k) * 7919 % len(view) for k in range(BATCH_SIZE)])
        for n in itertools.count(0, BATCH_SIZE)
    )
    yield f"{BATCH_SIZE} at a time", itertools.chain.from_iterable(batches)


def seconds_of(work: Callable[[], object]) -> float:
    started = time.perf_counter()
    work()
    return time.perf_counter() - started


def resume_after(dataset: seqmill.Dataset, count: int) -> float:
    with iter(dataset) as first, iter(dataset) as second:
        for _ in range(count):
            next(first)
        return seconds_of(lambda: (second.set_state(first.get_state()), next(second)))


def main() -> None:
    options = arguments(__doc__)
    os.environ.update(ENVIRONMENT)
    path = repeat_to(options.corpus / "pairs.tsv", 2 if options.quick else 30, options.scratch)
    measure_build(corpus_spec(path), options.scratch)
    cache, seconds = seqmill.open_cache(options.scratch / "cache"), 0.3 if options.quick else 2
    packing = {"feature_converter": seqmill.EncDecFeatureConverter(), "batch_size": BATCH_SIZE}
    batches = cache.get_dataset("task", LENGTHS, num_epochs=None, **packing)
    examples = cache.get_dataset("task", LENGTHS, num_epochs=None)
    print_table(
        ["Through", "Packed batches/s", "Single examples/s"],
        (
            [name, round(per_second(packed, seconds)), round(per_second(single, seconds))]
            for (name, packed), (_, single) in zip(streams(batches), streams(examples), strict=True)
        ),
    )
    print_table(
        [f"Single examples, in the library's batches of {BATCH_SIZE}", "Examples/s"],
        (
            [name, round(BATCH_SIZE * per_second(items, seconds))]
            for name, items in batched_by_library(examples)
        ),
    )
    print_table(
        ["The library alone", "Items/s"],
        ([name, round(per_second(items, seconds))] for name, items in limits(examples)),
    )
    print_table(
        ["Random access", "Examples/s"],
        ([name, round(per_second(items, seconds))] for name, items in look_ups(cache)),
    )
    task = seqmill.load_spec(options.scratch / "spec.yaml").get("task")
    print_table(
        ["Seconds to the first batch", ""],
        [
            ["Resuming after 10 batches", resume_after(batches, 10)],
            ["Resuming after 1,000 batches", resume_after(batches, 1000)],
            ["From the source", seconds_of(lambda: next(iter(task.get_dataset(LENGTHS))))],
        ],
    )


if __name__ == "__main__":
    main()
