import functools
import math

import pytest

from seqmill import (
    CacheError,
    Mixture,
    Spec,
    SpecError,
    open_cache,
    rate_num_examples,
    rate_num_tokens,
    rate_unsupervised,
)


@pytest.mark.parametrize(
    ("rate", "share"),
    [
        (None, 0.5),
        (3, 0.5),
        (rate_unsupervised, 0.5),
        (rate_num_examples, 0.9),
        (functools.partial(rate_num_examples, maximum=300), 0.75),
        (rate_num_examples(temperature=2), 0.75),
        ({"by": "examples", "scale": 2, "maximum": 600}, 0.75),
        (lambda task: task.get_cached_stats("train")["examples"] + 500, 0.7),
        (lambda task: rate_num_examples(task, maximum=400), 0.8),
    ],
)
def test_sizes_900_and_100_give_the_stated_shares(cache, rate, share):
    shares = cache.get_dataset(Mixture("mix", ["a", "b"], rate)).shares
    assert shares == pytest.approx({"a": share, "b": 1 - share})


def test_rates_by_tokens_and_shares_of_tokens_count_every_feature(cache, numbered):
    a, b = (
        sum(len(each["inputs"]) + len(each["targets"]) for each in examples)
        for examples in (numbered("a", 900), numbered("b", 100, 24))
    )
    with_eos = [a + 2 * 900, b + 2 * 100]
    assert [each.rate for each in cache.shares("ab", rates=rate_num_tokens)] == with_eos
    assert [(each.examples, each.tokens) for each in cache.shares("ab")] == [(900, a), (100, b)]
    assert cache.shares("ab")[0].token_share == pytest.approx(with_eos[0] / sum(with_eos))


def test_a_nested_task_gets_its_parents_rate_times_its_share_over_all_paths(cache):
    inner = Mixture("inner", [("a", 1), ("b", 3)])
    outer = Mixture("outer", [("inner", 2), {"name": "ten", "rate": 1}, "a"], default_rate=1)
    shares = open_cache(cache.layout.root, Spec([inner, outer])).shares("outer")
    assert {each.task: each.rate for each in shares} == {"a": 1.5, "b": 1.5, "ten": 1}


def test_a_nested_mixture_counts_as_the_sum_of_its_tasks(cache):
    shares = cache.shares(Mixture("outer", ["ab", "ten"], rate_num_examples))
    assert [each.rate for each in shares] == pytest.approx([900, 100, 10])


def test_a_caller_can_pass_other_rates(cache):
    assert cache.get_dataset("ab", rates={"a": 300}).shares == {"a": 0.75, "b": 0.25}
    assert cache.get_dataset("ab", rates=1).shares == {"a": 0.5, "b": 0.5}
    assert cache.get_dataset("ab", rates={"by": "examples", "temperature": 2}).shares["a"] == 0.75
    with pytest.raises(SpecError, match=r"'larg'\. Did you mean 'large'"):
        cache.get_dataset("all", rates={"larg": 1})


def test_rate_zero_excludes_a_task_even_from_a_finite_read(cache):
    dataset = cache.get_dataset("ab", rates={"a": 0}, num_epochs=1)
    assert [example["task"] for example in dataset] == ["b"] * 100
    with pytest.raises(SpecError, match="has rate 0"):
        cache.get_dataset("ab", rates=0)


@pytest.mark.parametrize("rate", [-1, math.nan, math.inf, 1e308, "2", True])
def test_what_is_not_a_rate_is_refused_as_a_number_and_from_a_function(cache, rate):
    with pytest.raises(SpecError, match=r"mixture mix: .* is not a rate"):
        Mixture("mix", [("a", rate)])
    with pytest.raises(SpecError, match=r"member a: .* is not a rate"):
        cache.get_dataset(Mixture("mix", [("a", lambda task: rate)]))


@pytest.mark.parametrize(
    ("tasks", "default", "message"),
    [
        (["a", ("a", 2)], 1, "a is listed twice"),
        (["a", ("b", 2)], None, "a has no rate"),
        ([], 1, "is empty"),
        ("ab", 1, "must be a list"),
        ([{"name": "a", "rat": 1}], 1, "Did you mean 'rate'"),
        (["a"], {"temprature": 2}, "Did you mean 'temperature'"),
        (["a"], {"temperature": 0}, "temperature"),
    ],
)
def test_mistakes_in_a_mixture_are_named(tasks, default, message):
    with pytest.raises(SpecError, match=message):
        Mixture("mix", tasks, default)


def test_a_task_that_lacks_the_split_is_left_out_and_reported(cache):
    mixture = Mixture("mix", ["a", "b", "only_test"], rate_num_examples)
    shares = cache.shares(mixture, "validation")
    assert [(each.has_split, each.rate) for each in shares] == [
        (True, 900),
        (False, 100),
        (True, 15),
    ]
    read = [
        example["task"] for example in cache.get_dataset(mixture, None, "validation", num_epochs=1)
    ]
    assert sorted(read) == ["a"] * 30 + ["only_test"] * 15
    with pytest.raises(SpecError, match="Did you mean 'validation'"):
        cache.get_dataset(mixture, None, "valdation")


def test_rates_follow_the_cache_after_one_task_is_rebuilt(build, make_task, numbered):
    mixture = Mixture("mix", ["a", "b"], rate_num_examples)
    folder = build(make_task("a", numbered("a", 9)), make_task("b", numbered("b", 1)), mixture)
    cache = open_cache(folder)
    assert cache.get_dataset("mix").shares == {"a": 0.9, "b": 0.1}
    build(make_task("b", numbered("b", 3)))
    assert cache.get_dataset("mix").shares == {"a": 0.75, "b": 0.25}


def test_a_rate_function_needs_its_spec_and_an_unbuilt_task_is_never_left_out(
    build, make_task, numbered
):
    def by_features(task):
        return len(task.output_features)

    tasks = [make_task(name, numbered(name, 3)) for name in "ab"]
    spec = Spec([*tasks, Mixture("mix", [("a", by_features), ("b", 6)])])
    folder = build(*tasks, spec.get("mix"), only=["a"])
    with pytest.raises(CacheError, match=r"task b is not built.*\n.*seqmill build .* --only mix"):
        open_cache(folder).get_dataset("mix")
    build(*tasks)
    with pytest.raises(SpecError, match="by_features, and a cache holds no code"):
        open_cache(folder).get_dataset("mix")
    assert open_cache(folder, spec).get_dataset("mix").shares == {"a": 0.25, "b": 0.75}
    assert open_cache(folder).get_dataset("mix", rates={"a": 6}).shares == {"a": 0.5, "b": 0.5}


@pytest.mark.parametrize("function", [rate_num_examples, rate_num_tokens, rate_unsupervised])
def test_a_number_is_not_taken_for_the_task(function):
    with pytest.raises(SpecError, match="Give a number by name"):
        function(300)


def test_a_rate_cannot_count_a_split_that_no_task_has(cache):
    with pytest.raises(SpecError, match="Did you mean 'validation'"):
        cache.shares("ab", rates=rate_num_examples(split="validaton"))


def test_shares_of_a_split_that_no_task_has_are_refused(cache):
    with pytest.raises(SpecError, match="Did you mean 'train'"):
        cache.shares("ab", "trian")


def test_a_rate_function_that_raises_is_named(cache):
    def by_name(task):
        return {"a": 1}[task.name]

    with pytest.raises(SpecError, match="mixture ab, member b: by_name raised KeyError"):
        cache.shares("ab", rates=by_name)
