import gc
import itertools
import json
import multiprocessing
import pickle
import subprocess
import sys
import threading

import pytest

from seqmill import EncDecFeatureConverter, Mixture, ShardInfo, SpecError, open_cache

LENGTHS = {"inputs": 32, "targets": 16}
PACKED = {"feature_converter": EncDecFeatureConverter(), "batch_size": 3}
SHORT = Mixture("short", [("ten", 1), ("b", 2), ("noisy", 1)])


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("all", PACKED),
        ("all", {"shard_info": ShardInfo(1, 3)}),
        (SHORT, PACKED | {"num_epochs": 1, "shard_info": ShardInfo(2, 5), "equal_batches": True}),
        ("b", {"shuffle": False, "batch_size": 7, "num_epochs": 2}),
    ],
    ids=["packed", "plain", "finite", "stored-order"],
)
def test_restoring_at_every_step_gives_the_same_stream(
    cache, plain, small_windows, small_pools, name, options
):
    dataset = cache.get_dataset(name, LENGTHS, **options)
    iterator = iter(dataset)
    items, states = [], [json.dumps(iterator.get_state())]
    for item in itertools.islice(iterator, 60):
        items += plain([item])
        states.append(json.dumps(iterator.get_state()))
    items += plain(iterator, 4)
    for step, state in enumerate(states):
        iterator.set_state(json.loads(state))
        assert plain(iterator, 4) == items[step : step + 4]


def test_what_was_trimmed_is_restored_even_at_the_end(cache):
    dataset = cache.get_dataset("b", {"inputs": 2, "targets": 2})
    ended, restored = iter(dataset), iter(dataset)
    list(ended)
    restored.set_state(json.loads(json.dumps(ended.get_state())))
    assert list(restored) == []
    assert restored.trimmed == ended.trimmed
    too_long = sum(len(example["inputs"]) > 2 for example in cache.get_dataset("b"))
    assert restored.trimmed["b"]["inputs"].examples == too_long


@pytest.mark.parametrize("shuffle", [True, False])
def test_a_read_resumes_across_pools_and_epochs(cache, plain, small_pools, shuffle):
    dataset = cache.get_dataset(
        "large", shuffle=shuffle, num_epochs=None, shard_info=ShardInfo(1, 3)
    )
    whole, resumed = iter(dataset), iter(dataset)
    for _ in range(9):
        resumed.set_state(whole.get_state())
        assert plain(resumed, 1100) == plain(whole, 1100)


def test_a_new_process_continues_and_imports_nothing_heavy(cache, plain):
    batches = iter(cache.get_dataset("all", LENGTHS, **PACKED))
    plain(batches, 5)
    script = f"""
import json, sys, seqmill
converter = seqmill.EncDecFeatureConverter()
cache = seqmill.open_cache(sys.argv[1])
batches = iter(cache.get_dataset("all", {LENGTHS}, feature_converter=converter, batch_size=3))
batches.set_state(json.loads(sys.argv[2]))
print(json.dumps({{name: array.tolist() for name, array in next(batches).items()}}))
assert not sys.modules.keys() & {{"tensorflow", "apache_beam", "pandas", "torch"}}
"""
    command = [sys.executable, "-c", script, cache.layout.root, json.dumps(batches.get_state())]
    assert [json.loads(subprocess.check_output(command))] == plain(batches, 1)


def test_resuming_reads_no_more_late_than_early(cache, small_pools, small_windows, reads):
    dataset = cache.get_dataset("large", num_epochs=None)
    with iter(dataset) as examples:
        next(itertools.islice(examples, 15_000, None))
        state = examples.get_state()
        reads.clear()
        examples.set_state(state)
        next(examples)
    assert sum(reads) < 800_000
    assert len(json.dumps(state)) < 600


@pytest.mark.parametrize(
    ("change", "named"),
    [
        ({"seed": 1}, "seed"),
        ({"batch_size": 4}, "batch_size"),
        ({"rates": 1}, "rates"),
        ({"shard_info": ShardInfo(0, 2)}, "shard_info"),
        ({"feature_converter": EncDecFeatureConverter(pack=False)}, "feature_converter"),
        ({"sequence_length": {"inputs": 32, "targets": 17}}, "sequence_length"),
    ],
)
def test_a_state_from_other_settings_is_refused(cache, change, named):
    options = PACKED | {"sequence_length": LENGTHS}
    state = iter(cache.get_dataset("ab", **options)).get_state()
    with pytest.raises(SpecError, match=f"saved with other {named},"):
        iter(cache.get_dataset("ab", **options | change)).set_state(state)


@pytest.mark.parametrize("state", [{}, None, "state", {"version": 1, "read": {}, "progress": 3}])
def test_something_that_is_no_state_is_refused(cache, state):
    with pytest.raises(SpecError, match="not a state"):
        iter(cache.get_dataset("a")).set_state(state)


def test_a_state_outlives_every_rebuild(build, make_task, numbered, plain):
    examples = numbered("a", 20)
    cache = open_cache(build(make_task("a", examples)))
    before = iter(cache.get_dataset("a"))
    plain(before, 7)
    state, rest = before.get_state(), plain(before)

    build(make_task("a", examples), force=True)
    after = iter(cache.get_dataset("a"))
    after.set_state(state)
    assert plain(after) == rest

    build(make_task("a", examples[::-1]))
    after = iter(cache.get_dataset("a"))
    after.set_state(state)
    assert plain(after) == rest


def test_an_iterator_continues_in_a_fork_and_in_a_pickled_copy(cache, plain, small_pools):
    examples = iter(cache.get_dataset("large"))
    next(examples)
    copy = pickle.loads(pickle.dumps(examples))
    context = multiprocessing.get_context("fork")
    receiver, sender = context.Pipe()
    child = context.Process(target=lambda: sender.send(plain(examples)), daemon=True)
    child.start()
    assert receiver.poll(60)
    assert receiver.recv() == plain(examples) == plain(copy)
    child.join()


@pytest.mark.parametrize("ending", ["exhausted", "closed", "dropped"])
def test_no_thread_is_left_behind(cache, small_pools, ending):
    gc.collect()
    before = set(threading.enumerate())
    examples = iter(cache.get_dataset("large"))
    next(examples)
    assert set(threading.enumerate()) > before
    if ending == "exhausted":
        assert len(list(examples)) == 12_000
    elif ending == "closed":
        examples.close()
    else:
        del examples
    assert set(threading.enumerate()) <= before


@pytest.mark.full
def test_an_iterator_that_is_open_at_exit_is_silent_also_beside_torch(cache):
    script = (
        "import sys, torch, seqmill\n"
        "examples = iter(seqmill.open_cache(sys.argv[1]).get_dataset('large'))\n"
        "next(examples)"
    )
    done = subprocess.run([sys.executable, "-c", script, cache.layout.root], capture_output=True)
    assert (done.returncode, done.stderr) == (0, b"")
