import numpy as np
import pytest

import seqmill
from seqmill import pipelines
from seqmill.errors import DataError, SpecError

SPEC = """
vocabularies: {bytes: {type: bytes}}
tasks:
  words:
    source: {type: text, splits: {validation: lines.txt}}
    output_features: {text: bytes}
    postprocess_fn: {function: "scoring.py:first", arguments: {letters: 2}}
    metric_fns: scoring.py:accuracy
  ranked:
    source: {type: text, splits: {validation: lines.txt}}
    output_features: {text: bytes}
    metric_fns: [scoring.py:accuracy, scoring.py:best]
  unscored:
    source: {type: text, splits: {validation: lines.txt}}
    output_features: {text: bytes}
  trained:
    source: {type: text, splits: {train: lines.txt}}
    output_features: {text: bytes}
    metric_fns: [scoring.py:best]
mixtures:
  all: {tasks: [words, ranked, unscored, trained]}
"""
SCORING = """
def first(output, letters):
    return output[:letters]

def accuracy(targets, predictions):
    return {"accuracy": sum(map(str.__eq__, targets, predictions)) / len(targets)}

def best(targets, scores):
    return {"best": max(zip(scores, targets))[1]}
"""
PREDICTIONS = {"words": ["yet", "yes"], "ranked": ["yes", "no"]}


@pytest.fixture(scope="module")
def spec(tmp_path_factory):
    folder = tmp_path_factory.mktemp("evaluation")
    for name, text in {"spec.yaml": SPEC, "scoring.py": SCORING, "lines.txt": "yes\nno\n"}.items():
        (folder / name).write_text(text)
    pipelines.build(folder / "spec.yaml", folder / "cache")
    return folder / "spec.yaml"


@pytest.fixture
def cache(spec):
    return seqmill.open_cache(spec.with_name("cache"), spec)


def test_a_mixture_scores_each_task_that_has_the_split_and_metrics(spec, cache):
    expected = {"words": {"accuracy": 0.5}, "ranked": {"accuracy": 1.0, "best": "no"}}
    given = {"scores": {"ranked": np.array([-2.0, -1.0])}, "feature": "text"}
    mixture = seqmill.load_spec(spec).get("all")
    for source in (cache, spec.with_name("cache"), None):
        assert mixture.evaluate(PREDICTIONS, cache=source, **given) == expected
    assert seqmill.evaluate("all", PREDICTIONS, cache=cache, **given) == expected


def test_scores_may_come_first_where_no_metric_takes_predictions(cache):
    first = next(iter(cache.get_dataset("trained", shuffle=False)))["text_pretokenized"]
    found = seqmill.evaluate("trained", [1, 0], "train", cache=cache, feature="text")
    assert found == {"best": first}


@pytest.mark.parametrize(
    ("predictions", "scores", "message"),
    [
        (["yes", "no"], None, "task by task"),
        ({"word": []}, None, "unknown task with split validation: 'word'. Did you mean 'words'"),
        ({"ranked": ["a", "b"]}, {"ranked": [0, 1]}, "task words: a metric takes `predictions`"),
        (PREDICTIONS, None, "task ranked: a metric takes `scores`, and none were given"),
        (PREDICTIONS, {"ranked": ["yes", "no"]}, "one number for each example"),
        (PREDICTIONS, {"ranked": list(enumerate([0.5, 0.1]))}, "one number for each example"),
        (PREDICTIONS, {"ranked": [0.5]}, "1 scores for 2 examples"),
    ],
)
def test_outputs_that_do_not_fit_are_explained(predictions, scores, message, cache):
    with pytest.raises((SpecError, DataError), match=message):
        seqmill.evaluate("all", predictions, scores=scores, cache=cache, feature="text")


def test_a_name_needs_the_spec_that_holds_the_metrics(spec):
    with pytest.raises(SpecError, match=r"open_cache\(path, spec\)"):
        seqmill.evaluate("words", ["a", "b"], cache=seqmill.open_cache(spec.with_name("cache")))
