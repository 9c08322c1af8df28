"""Runs that are continued again and again, and that outlive builds."""

import collections
import itertools
import random

import numpy as np
import pytest

from seqmill import (
    ByteVocabulary,
    CacheError,
    LMFeatureConverter,
    Mixture,
    Rekey,
    Spec,
    open_cache,
)
from tests.reading.test_continuing import hosts_of, rest_of, states_of
from tests.small_tasks import numbered, text_task, write_lines

pytestmark = [
    pytest.mark.usefixtures("small_windows", "small_pools"),
    pytest.mark.filterwarnings("ignore::seqmill.TrimmingWarning"),
]


@pytest.mark.full
@pytest.mark.parametrize("seed", range(8))
def test_a_chain_of_changes_skips_nothing_and_only_other_lengths_repeat(texts, seed):
    rng, names = random.Random(seed), ["joined_lines", "pages", "uneven"]
    lengths = [150, 90, 260] if seed % 3 == 0 else [150]
    options = {"feature_converter": LMFeatureConverter(pack=seed % 4 > 0), "num_epochs": 1}
    options |= {"lanes": rng.randint(1, 5), "too_long": "split"}
    found, states = [], None
    for steps in [*rng.choices([0, 1, 2, 5, 12, 40], k=5), None]:
        chosen = rng.sample(names, rng.randint(1, 3) if steps is not None else 3)
        entries = [{"name": name, "rate": rng.randint(1, 9)} for name in chosen]
        if steps is not None and rng.random() < 0.4:
            entries[0]["max_epochs"] = rng.choice([0.1, 0.5])
        phases = [{"after_tokens": rng.randint(1, 9000), "rates": {chosen[-1]: 30}}]
        unit = rng.choice(["examples", "tokens"])
        mixture = Mixture("mix", entries, phases=phases[: rng.randint(0, 1)], shares_of=unit)
        options |= {"batch_size": rng.randint(1, 4), "equal_batches": rng.random() < 0.5}
        length = {"targets": rng.choice(lengths)}
        hosts = hosts_of(texts, rng.randint(1, 4), states, mixture, length, **options)
        found, states = [*found, rest_of(hosts, steps)], states_of(hosts)
    times = collections.Counter(np.unique(np.concatenate(found), return_counts=True)[1].tolist())
    assert times.total() == 20_000 + texts.shares("uneven")[0].tokens
    assert times.keys() == {1} or len(lengths) > 1


def lines_of(examples, count=None):
    return [each["targets_pretokenized"] for each in itertools.islice(examples, count)]


@pytest.mark.parametrize(
    "change", [{"vocabulary": ByteVocabulary()}, {"steps": [Rekey({"text": "text"})]}]
)
def test_the_spec_that_a_run_began_with_resumes_it_but_starts_none(build, tmp_path, cli, change):
    path = write_lines(tmp_path / "a.txt", numbered(20, "old"))
    old, new = text_task("t", path), text_task("t", path, **change)
    cache = open_cache(folder := build(old), Spec([old]))
    running = iter(cache.get_dataset("t"))
    first, state, rest = lines_of(running, 7), running.get_state(), lines_of(running)
    assert sorted(first + rest) == sorted(numbered(20, "old"))
    for count in (5, 6):
        write_lines(path, numbered(count, "new"))
        build(new)

    for spec in (None, Spec([new]), Spec([old])):
        dataset = open_cache(folder, spec).get_dataset("t")
        resumed = iter(dataset)
        resumed.set_state(state)
        assert lines_of(resumed) == lines_of(dataset.continue_from([state])) == rest
    assert cache.vocabulary("t") == old.output_features["targets"].vocabulary
    for new_reader in (
        lambda: next(iter(dataset)),
        lambda: next(dataset.chunks()),
        lambda: dataset.continue_from([state], newest=True),
        lambda: cache.random_access("t"),
    ):
        with pytest.raises(CacheError, match=r"(?s)another definition.*matches the earlier build"):
            new_reader()
    cli("prune", folder)
    with pytest.raises(CacheError, match="another definition"):
        cache.get_dataset("t")


def test_a_state_resumes_on_any_kept_build_with_the_same_split(build, tmp_path, cli):
    def rebuild(**sizes):
        splits = {s: write_lines(tmp_path / s, numbered(n)) for s, n in sizes.items()}
        return open_cache(build(text_task("t", splits))).get_dataset("t")

    running = iter(rebuild(train=20, validation=2))
    first = lines_of(running, 4)
    running = rebuild(train=20, validation=3).continue_from([running.get_state()])
    first += lines_of(running, 4)
    dataset = rebuild(train=30, validation=3)
    cli("prune", tmp_path / "cache", "--keep", 1)
    rest = lines_of(dataset.continue_from([running.get_state()]))
    assert sorted(first + rest) == sorted(numbered(20))


def test_a_limit_that_falls_in_an_open_window_and_is_raised_again_skips_nothing(texts):
    found, states = [], None
    for limit, count in [(1, 5), (0.001, None), (0.002, None), (1, None)]:
        mixture = Mixture("mix", [{"name": "joined_lines", "max_epochs": limit}])
        hosts = hosts_of(texts, 1, states, mixture, {"targets": 16})
        found, states = [*found, rest_of(hosts, count)], states_of(hosts)
    assert np.unique(np.concatenate(found), return_counts=True)[1].tolist() == [1] * 10_000
