"""A run that goes on with other hosts, rates, tasks, lengths or builds."""

import collections
import dataclasses
import functools
import itertools
import json
import pickle
import random
import runpy
import shutil

import numpy as np
import pytest

from seqmill import (
    CausalLMFeatureConverter,
    EncDecFeatureConverter,
    LMFeatureConverter,
    Mixture,
    ShardInfo,
    Spec,
    SpecError,
    open_cache,
    pipelines,
)
from tests.reading.documents import text_in

pytestmark = [
    pytest.mark.usefixtures("small_windows", "small_pools"),
    pytest.mark.filterwarnings("ignore::seqmill.TrimmingWarning"),
]

LENGTHS = {"inputs": 48, "targets": 32}
TEXT = {"targets": 64}
LIMITED = [{"name": "pages", "rate": 1, "max_epochs": 0.4}, ("chunks", 2), ("filtered", 1)]
PHASES = [{"after_tokens": 3000, "rates": {"chunks": 0, "filtered": 5}}]
READS = [
    ("uneven_spans", LENGTHS, {}),
    (
        Mixture("mix", ["uneven_spans", "lines"]),
        LENGTHS,
        {"feature_converter": EncDecFeatureConverter()},
    ),
    (
        Mixture("mix", ["uneven", "joined_lines"], {"by": "tokens"}),
        TEXT,
        {"feature_converter": LMFeatureConverter()},
    ),
    (Mixture("mix", LIMITED, phases=PHASES), TEXT, {"too_long": "drop"}),
    (Mixture("mix", LIMITED, phases=PHASES, shares_of="tokens"), TEXT, {"too_long": "split"}),
    (
        Mixture("mix", ["filtered_and_joined", "pages"]),
        {"targets": 100},
        {"feature_converter": CausalLMFeatureConverter(pack=False)},
    ),
    (
        Mixture("mix", LIMITED, phases=PHASES),
        TEXT,
        {"feature_converter": LMFeatureConverter(packing="in_order"), "shuffle": False},
    ),
]


def hosts_of(cache, hosts, states, name, lengths, *, newest=False, **options):
    """An iterator for each host, from the start or from these states."""
    dataset = cache.get_dataset(name, lengths, **options)
    parts = [dataset.with_settings(shard_info=ShardInfo(host, hosts)) for host in range(hosts)]
    return [each.continue_from(states, newest=newest) if states else iter(each) for each in parts]


def states_of(hosts):
    return [json.loads(json.dumps(each.get_state(), sort_keys=True)) for each in hosts][::-1]


def ids_of(batch):
    names = ("targets", "inputs", "decoder_target_tokens", "encoder_input_tokens", "input_ids")
    return np.hstack([batch[name] for name in names if name in batch])


def step_of(hosts):
    """The rows that all hosts get in one step, in any order."""
    batches = filter(None, (next(each, None) for each in hosts))
    return sorted(row.tobytes() for each in batches for row in ids_of(each) if row.any())


def rest_of(hosts, count=None):
    found = [text_in(ids_of(e)) for host in hosts for e in itertools.islice(host, count)]
    return np.concatenate([np.empty(0, int), *found])


@pytest.mark.parametrize(
    "seed", [pytest.param(n, marks=() if n in (1, 2, 4) else pytest.mark.full) for n in range(28)]
)
def test_any_hosts_and_batch_sizes_give_the_rows_that_would_have_come(texts, seed):
    rng, (name, lengths, options) = random.Random(seed), READS[seed % len(READS)]
    lanes, options = rng.randint(1, 8), options | {"seed": seed, "num_epochs": None}
    # A step of one row for each lane comes in the order of the lanes.
    whole = texts.get_dataset(name, lengths, lanes=lanes, batch_size=lanes, **options)
    expected = (row.tobytes() for batch in whole for row in ids_of(batch))
    states = None
    for _ in range(4):
        count, size = rng.choice([1, 2, 3, 7, lanes, 9]), rng.randint(1, 5)
        given = options | {"batch_size": size, "lanes": None if states else lanes}
        hosts = hosts_of(texts, count, states, name, lengths, **given)
        for _ in range(rng.randint(0, 6)):
            assert step_of(hosts) == sorted(itertools.islice(expected, count * size))
            host = rng.choice(hosts)
            host.set_state(host.get_state())
        states = states_of(hosts)


@pytest.mark.parametrize(
    "seed", [pytest.param(n, marks=() if n == 1 else pytest.mark.full) for n in range(8)]
)
def test_a_finite_read_gives_everything_once_wherever_it_is_stopped(texts, seed):
    rng, mixture = random.Random(seed), Mixture("mix", ["joined_lines", "pages"], {"by": "tokens"})
    options = {"num_epochs": 1, "feature_converter": LMFeatureConverter(pack=seed % 3 > 0)}
    options |= {"equal_batches": seed % 2 == 1, "lanes": rng.randint(2, 7)}
    found, states = [], None
    for steps in (rng.randint(0, 9), rng.randint(0, 25), None):
        size = rng.randint(1, 4)
        hosts = hosts_of(
            texts, rng.randint(1, 5), states, mixture, {"targets": 150}, batch_size=size, **options
        )
        batches = [list(itertools.islice(each, steps)) for each in hosts]
        assert len(set(map(len, batches))) == 1 or not options["equal_batches"]
        found, states = [*found, rest_of(batches)], states_of(hosts)
    assert np.unique(np.concatenate(found), return_counts=True)[1].tolist() == [1] * 20_000


def rows_of(hosts, count=None):
    return [ids_of(row).tobytes() for host in hosts for row in itertools.islice(host, count)]


@pytest.fixture(scope="module")
def lopsided(make_task, tmp_path_factory):
    """Read in order by six lanes, of which the first ends long before the others."""
    ids = itertools.count(1000)
    sizes = [1 if n % 6 == 0 else 5 + n * n % 23 for n in range(240)]
    task = make_task("lopsided", [{"targets": list(itertools.islice(ids, n))} for n in sizes])
    pipelines.build([task], folder := tmp_path_factory.mktemp("lopsided"), workers=1)
    return functools.partial(
        hosts_of,
        open_cache(folder),
        name="lopsided",
        lengths={"targets": 40},
        feature_converter=LMFeatureConverter(),
        shuffle=False,
        num_epochs=1,
        lanes=6,
    )


@pytest.mark.parametrize(
    "legs",
    [[(2, 20), (3, 7), (5, None)], [(3, 9), (2, 11), (1, 5), (6, None)], [(3, 25), (2, None)]],
)
def test_hosts_that_passed_over_empty_turns_go_on_with_the_remaining_rows(lopsided, legs):
    found, states, drifted = [], None, False
    for count, steps in legs:
        hosts = lopsided(count, states)
        found += rows_of(hosts, steps)
        for each in hosts:
            each.set_state(each.get_state())
        states = states_of(hosts)
        drifted |= steps is not None and len({state["position"] for state in states}) > 1
    assert drifted
    assert sorted(found) == sorted(rows_of(lopsided(1, None)))


def test_hosts_that_drifted_are_refused_at_different_steps_or_in_shared_lanes(lopsided):
    apart, sharing = lopsided(2, None), lopsided(4, None)
    rows_of(apart + sharing, 15)
    next(apart[1])
    with pytest.raises(SpecError, match="different steps: host 0 is 1 behind host 1"):
        lopsided(1, states_of(apart))
    with pytest.raises(SpecError, match=r"(?s)4 hosts share 6 lanes.*set_state"):
        lopsided(1, states_of(sharing))


@pytest.mark.full
@pytest.mark.parametrize("hosts", [1, 2, 7, 16])
def test_eight_hosts_go_on_as_any_number_also_without_batches(cache, hosts):
    def numbers(iterators, count):
        return sorted(e["n"] for each in iterators for e in itertools.islice(each, count))

    before = hosts_of(cache, 8, None, "large", None)
    numbers(before, 5)
    after = hosts_of(cache, hosts, states_of(before), "large", None)
    assert numbers(after, 112 // hosts) == numbers(before, 14)


@pytest.mark.parametrize(("hosts", "lanes"), [(2, 2), (2, 5)])
def test_chunks_hold_the_rows_that_an_iterator_gives(cache, hosts, lanes):
    dataset = cache.get_dataset("ab", num_epochs=1, shard_info=ShardInfo(1, hosts), lanes=lanes)
    assert [n for chunk in dataset.chunks() for n in chunk["n"]] == [e["n"] for e in dataset]


def test_a_state_allows_for_examples_to_which_the_converter_gives_no_row(texts, plain):
    converter = CausalLMFeatureConverter(pack=False)  # the lone EOS of each line has no label
    dataset = texts.get_dataset("lines", {"targets": 20}, feature_converter=converter)
    rows, resumed = iter(dataset), iter(dataset)
    first = plain(rows, 7)
    resumed.set_state(rows.get_state())
    assert first + plain(resumed) == plain(dataset)
    assert len(plain(dataset)) == 500


def test_a_host_that_cannot_keep_its_lanes_in_memory_gives_the_same(texts, plain, monkeypatch):
    name, lengths, options = READS[2]
    dataset = texts.get_dataset(name, lengths, lanes=3, **options)
    expected = plain(dataset, 60)
    monkeypatch.setattr("seqmill.reading.sizes._HOST_BYTES", 1)
    assert plain(dataset, 60) == expected


@pytest.mark.full
def test_continuing_reads_no_more_late_than_early(cache, reads, monkeypatch):
    # How much is fetched ahead before an iterator is closed depends on the threads' timing.
    monkeypatch.setattr("seqmill.reading.sizes.pools_ahead", lambda *_: 0)
    before, sizes = hosts_of(cache, 2, None, "large", None, num_epochs=None), []
    for count in (10, 7000):
        collections.deque(itertools.chain(*(itertools.islice(e, count) for e in before)), 0)
        states = states_of(before)
        for each in before:
            each.close()
        replaying_a_lane = sum(reads) / 2
        reads.clear()
        with hosts_of(cache, 1, states, "large", None, num_epochs=None)[0] as after:
            next(after)
        sizes.append(sum(reads))
    assert 0 < sizes[1] < 2 * sizes[0] < replaying_a_lane


def test_other_rates_hold_at_once_and_each_task_goes_on_in_its_own_order(cache):
    def order_of(task, examples):
        return [each["n"] for each in examples if each["task"] == task]

    before = iter(cache.get_dataset(Mixture("mix", [("large", 9), ("b", 1)])))
    first = list(itertools.islice(before, 123))
    mixture = Mixture("mix", [("a", 1), ("b", 3)])
    middle = cache.get_dataset(mixture).continue_from([before.get_state()])
    second = list(itertools.islice(middle, 100))
    assert [len(order_of(task, second[:20])) for task in "ab"] == [5, 15]
    again = cache.get_dataset("large").continue_from([middle.get_state()])
    everything = first + second + list(itertools.islice(again, 50))
    for task in ("a", "b", "large"):
        order = order_of(task, everything)
        assert order == order_of(task, itertools.islice(cache.get_dataset(task), len(order)))


@pytest.mark.parametrize("unit", ["examples", "tokens"])
def test_with_packing_a_changed_mixture_repeats_and_skips_nothing(texts, unit):
    options = {"feature_converter": LMFeatureConverter(), "batch_size": 2, "num_epochs": 1}
    found, states = [], None
    for count, steps, entries in [
        (3, 1, [("joined_lines", 1), ("pages", 5)]),
        (1, 1, [("uneven", 2), ("joined_lines", 1)]),
        (2, 9, [{"name": "uneven", "rate": 1, "max_epochs": 0.5}]),
        (2, None, [("pages", 1), ("joined_lines", 3), ("uneven", 9)]),
    ]:
        mixture = Mixture("mix", entries, shares_of=unit)
        hosts = hosts_of(texts, count, states, mixture, {"targets": 150}, **options)
        for each in hosts:
            each.set_state(each.get_state())
        found, states = [*found, rest_of(hosts, steps)], states_of(hosts)
    total = 20_000 + texts.shares("uneven")[0].tokens
    assert np.unique(np.concatenate(found), return_counts=True)[1].tolist() == [1] * total


@pytest.mark.parametrize("converter", [None, LMFeatureConverter()])
@pytest.mark.parametrize(("old", "new"), [(50, 300), (300, 50)])
def test_other_lengths_skip_nothing_and_repeat_only_open_windows(texts, converter, old, new):
    mixture = Mixture("mix", ["joined_lines", "pages"])
    options = {"feature_converter": converter, "too_long": "split", "num_epochs": 1}
    before = hosts_of(texts, 2, None, mixture, {"targets": old}, **options)
    first = rest_of(before, 13)
    rest = rest_of(hosts_of(texts, 3, states_of(before), mixture, {"targets": new}, **options))
    assert len(np.union1d(first, rest)) == 20_000
    assert len(first) + len(rest) - 20_000 <= 2 * (2 * 800 + (5 * old if converter else 0))


def test_a_limit_can_be_added_and_raised_in_mid_run(texts):
    def read(limit, states, count=None):
        mixture = Mixture("mix", [{"name": "joined_pages", "max_epochs": limit}])
        hosts = hosts_of(texts, 1, states, mixture, TEXT)
        return rest_of(hosts, count), states_of(hosts)

    first, states = read(None, None, 30)
    second, states = read(1, states)
    third, _ = read(3, states)
    assert len(first) + len(second) == 10_000
    assert set(np.unique(np.concatenate([first, second, third]), return_counts=True)[1]) == {3}


def test_states_that_do_not_belong_together_are_refused(cache):
    hosts, dataset = hosts_of(cache, 3, None, "ab", None), cache.get_dataset("ab")
    early = states_of(hosts)
    next(hosts[1])
    other = states_of(hosts_of(cache, 3, None, "ab", None, rates=1))
    for states, message in [
        (early[0], "takes a list"),
        ([], "takes a list"),
        (early[:2], "all 3 earlier hosts, and that of host 0 is missing"),
        ([*early, early[0]], "given twice"),
        (states_of(hosts), "different steps: host 2 is 1 behind host 1"),
        ([*early[:2], other[2]], "not of one run: they have other rates"),
        ([early[0] | {"lanes": "many"}], "not a state"),
        ([early[0] | {"version": 3}], "Resume with the release that saved it"),
    ]:
        with pytest.raises(SpecError, match=message):
            dataset.continue_from(states)
    for change, message in [({"seed": 5}, "seed, 0 then and 5"), ({"lanes": 4}, "lanes, 3 then")]:
        with pytest.raises(SpecError, match=message):
            cache.get_dataset("ab", **change).continue_from(early)


@pytest.mark.parametrize(
    ("change", "values"),
    [
        ({"batch_size": 4}, "batch_size, None then and 4 now"),
        ({"rates": {"b": 300}}, "'a': '0.9 of examples'.* then .*'a': '0.75 of examples'"),
        ({"num_epochs": 3}, "num_epochs, None then and 3 now"),
        ({"too_long": "drop", "rates": {"a": 9, "b": 1}}, "trim targets at 9 then and drop"),
    ],
)
def test_set_state_names_both_values_and_the_way_on(cache, change, values):
    state = iter(cache.get_dataset("ab", {"targets": 9})).get_state()
    with pytest.raises(SpecError, match=f"(?s){values}.*continue_from"):
        iter(cache.get_dataset("ab", {"targets": 9}, **change)).set_state(state)


def test_set_state_notices_an_edit_to_the_users_step(texts, tmp_path):
    def dataset(body):
        (tmp_path / "step.py").write_text(f"def every_third(example):\n    {body}\n")
        step = runpy.run_path(str(tmp_path / "step.py"))["every_third"]
        task = texts.catalog.task("filtered").definition
        spec = Spec([dataclasses.replace(task, token_preprocessors=[step])])
        return open_cache(texts.layout.root, spec).get_dataset("filtered")

    before = iter(dataset("return {}"))
    next(before)
    iter(dataset("return {}  # a comment")).set_state(before.get_state())
    edited = dataset("return [{}, {}]")
    with pytest.raises(SpecError, match="other read-time steps of filtered"):
        iter(edited).set_state(before.get_state())
    assert len(list(edited.continue_from([before.get_state()]))) == 600


def test_a_run_stays_on_its_build_until_it_is_moved(build, make_task, plain):
    def ids(rows):
        return collections.Counter(int(i) for row in rows for i in text_in(ids_of(row)))

    def task(name, first, count):
        return make_task(name, [{"targets": [first + n]} for n in range(count)])

    mixture = Mixture("mix", ["x", "y"], {"by": "examples"})
    cache = open_cache(build(task("x", 1000, 400), task("y", 200, 60), mixture))
    read = ("mix", {"targets": 8})
    options = {"feature_converter": LMFeatureConverter(), "num_epochs": 1}
    before = iter(cache.get_dataset(*read, **options))
    first, states = ids(itertools.islice(before, 7)), [before.get_state()]
    rest = plain(before)
    build(task("x", 300, 20))

    dataset = cache.get_dataset(*read, **options)
    assert plain(dataset.continue_from(states)) == rest
    assert plain(pickle.loads(pickle.dumps(dataset)).continue_from(states)) == rest
    moved, resumed = dataset.continue_from(states, newest=["x"]), iter(dataset)
    resumed.set_state(moved.get_state())
    seen = first + ids(moved)
    assert first + ids(resumed) == seen
    assert set(seen.values()) == {1} and seen.keys() > {*range(200, 260), *range(300, 320)}

    shutil.rmtree(cache.layout.own_path("builds"))
    with pytest.warns(UserWarning, match="read again"):
        seen = first + ids(dataset.continue_from(states, newest=True))
    assert seen.keys() > {*range(200, 260), *range(300, 320)}
