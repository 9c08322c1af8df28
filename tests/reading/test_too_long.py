import warnings

import numpy as np
import pytest

from seqmill import (
    DataError,
    DecoderFeatureConverter,
    Feature,
    LMFeatureConverter,
    Mixture,
    PassThroughVocabulary,
    SpecError,
    TrimmingWarning,
    open_cache,
    pipelines,
)
from tests.reading.documents import DOCUMENT_IDS, DOCUMENTS, FIRST_ID, MODE_ID, text_in

pytestmark = pytest.mark.filterwarnings("error::seqmill.TrimmingWarning")

IDS = PassThroughVocabulary(100, eos_id=1, bos_id=2)
SPANS = {"inputs": 64, "targets": 32}


@pytest.fixture(scope="module")
def small(make_task, tmp_path_factory):
    texts = [{"targets": [5, 6, 7, 8, 9]}, {"targets": [4]}]
    pairs = [{"inputs": [3, 3, 3]} | texts[0], {"inputs": [3]} | texts[1]]
    weighted = [each | {"weights": each["targets"]} for each in texts]
    masked = [
        {"targets": [5, 6, 7, 8, 9], "labels": [-100, -100, -100, -100, 9]},
        {"targets": [4, 3], "labels": [-100, 3]},
    ]
    tasks = [
        make_task("text", texts, features={"targets": Feature(IDS)}),
        make_task("bos", texts, features={"targets": Feature(IDS, add_bos=True)}),
        make_task("pairs", pairs, features=dict.fromkeys(pairs[0], Feature(IDS))),
        make_task("weighted", weighted, passthrough={"weights": "list[int64]"}),
        make_task("masked", masked, features={"targets": Feature(IDS, False, labels="labels")}),
    ]
    folder = tmp_path_factory.mktemp("small")
    pipelines.build(tasks, folder, workers=1)
    return open_cache(folder)


@pytest.mark.parametrize(
    ("task", "too_long", "expected", "lost"),
    [
        ("text", "trim", [[5, 6, 7, 1], [4, 1]], {"targets": (1, 2)}),
        ("text", "trim_start", [[7, 8, 9, 1], [4, 1]], {"targets": (1, 2)}),
        ("bos", "trim_start", [[2, 8, 9, 1], [2, 4, 1]], {"targets": (1, 3)}),
        ("text", "drop", [[4, 1]], {"targets": (1, 6)}),
        ("text", "split", [[5, 6, 7, 8], [9, 1], [4, 1]], {}),
        ("pairs", {"targets": "drop"}, [[4, 1]], {"inputs": (1, 4), "targets": (1, 6)}),
        ("masked", "trim", [[4, 3]], {"targets": (1, 5)}),
        ("masked", "trim_start", [[6, 7, 8, 9], [4, 3]], {"targets": (1, 1)}),
    ],
)
def test_each_choice_gives_its_examples_and_counts_its_cost(small, task, too_long, expected, lost):
    examples = iter(small.get_dataset(task, {"targets": 4}, shuffle=False, too_long=too_long))
    assert [each["targets"].tolist() for each in examples] == expected
    assert examples.trimmed.get(task, {}) == lost


def test_a_mask_stays_with_its_ids(small, plain):
    options = {"shuffle": False, "too_long": "trim_start", "batch_size": 2}
    (batch,) = plain(small.get_dataset("masked", {"targets": 3}, **options))
    assert batch["targets"] == [[7, 8, 9], [4, 3, 0]]
    assert batch["targets_loss_mask"] == [[False, False, True], [False, True, False]]


def test_one_named_feature_is_split_and_the_others_are_repeated(small, plain):
    options = {"shuffle": False, "too_long": {"targets": "split", "inputs": "trim"}}
    examples = iter(small.get_dataset("pairs", {"inputs": 3, "targets": 4}, **options))
    assert [(each["inputs"], each["targets"]) for each in plain(examples)] == [
        ([3, 3, 1], [5, 6, 7, 8]),
        ([3, 3, 1], [9, 1]),
        ([3, 1], [4, 1]),
    ]
    assert examples.trimmed == {"pairs": {"inputs": (1, 1)}}


@pytest.mark.parametrize(
    ("task", "too_long", "message"),
    [
        ("text", "truncate", "'truncate' is no choice"),
        ("text", {"target": "drop"}, "Did you mean 'targets'"),
        ("pairs", "split", "only one feature can be split"),
        ("weighted", "split", "the list 'weights' has a length"),
    ],
)
def test_a_choice_that_cannot_work_is_refused(small, task, too_long, message):
    with pytest.raises(SpecError, match=message):
        small.get_dataset(task, {"inputs": 4, "targets": 4, "weights": 4}, too_long=too_long)


@pytest.mark.parametrize("converter", [LMFeatureConverter(), DecoderFeatureConverter(pack=False)])
def test_a_language_model_gets_every_token_of_long_documents(texts, converter):
    rows = iter(texts.get_dataset("documents", {"targets": 2048}, feature_converter=converter))
    tokens = np.concatenate([each["decoder_target_tokens"] for each in rows])
    assert np.array_equal(np.sort(text_in(tokens)), FIRST_ID + np.arange(DOCUMENTS * DOCUMENT_IDS))
    assert (np.count_nonzero(tokens == 1), rows.trimmed) == (DOCUMENTS, {})


def test_a_loss_of_over_one_percent_is_announced_once_unless_it_was_chosen(texts):
    with pytest.warns(TrimmingWarning, match="documents loses 74% of .* 'targets' at length 2048"):
        dataset = texts.get_dataset("documents", {"targets": 2048})
    with pytest.warns(TrimmingWarning, match="task filtered loses"):
        texts.get_dataset("filtered", {"targets": 100})
    with warnings.catch_warnings(action="error"):
        assert len(list(dataset)) == DOCUMENTS
        texts.get_dataset("documents", {"targets": 7950})
        options = {"feature_converter": LMFeatureConverter(), "too_long": "trim"}
        assert len(list(texts.get_dataset("documents", {"targets": 2048}, **options))) == DOCUMENTS


@pytest.mark.parametrize("task", ["mode_token", "mode_room"])
def test_room_is_left_for_a_mode_token(texts, task):
    cache = open_cache(texts.layout.root) if task == "mode_token" else texts
    examples = iter(cache.get_dataset(task, SPANS))
    found = list(examples)
    assert {each["inputs"][0] for each in found} == {MODE_ID}
    assert max(len(each["inputs"]) for each in found) == 64
    assert all(
        each["inputs"][-2] == each["targets"][each["targets"] > 999_000][-1] for each in found
    )
    assert examples.trimmed == {}


@pytest.mark.parametrize("too_long", [None, "trim"])
def test_what_a_step_made_to_fit_is_never_trimmed(texts, too_long):
    with pytest.raises(DataError, match=r"(?s)made it 1 longer.*prefix_token.*adds: \{inputs: 1\}"):
        next(iter(texts.get_dataset("mode_mapped", SPANS, too_long=too_long)))


def test_what_a_users_step_makes_is_refused_unless_trimming_was_chosen(texts):
    lengths = {"inputs": 201, "targets": 201}
    with pytest.raises(DataError, match=r"(?s)own_sentinel.*'inputs' 1 too long.*too_long="):
        next(iter(texts.get_dataset("own_sentinel", lengths)))
    for too_long in ("trim", {"inputs": "trim"}):
        examples = texts.get_dataset("own_sentinel", lengths, too_long=too_long)
        assert [len(each["inputs"]) for each in examples] == [201] * 50
    assert len(list(texts.get_dataset("own_sentinel", {"inputs": 202}))) == 50


def test_a_made_feature_that_runs_beside_another_is_trimmed_with_it(texts):
    with pytest.warns(TrimmingWarning):
        example = next(iter(texts.get_dataset("own_mask", {"inputs": 64, "targets": 64})))
    assert len(example["inputs"]) == len(example["targets"]) == 64
    with pytest.raises(DataError, match="too long"):
        next(iter(texts.get_dataset("own_mask", {"inputs": 64})))


def test_shares_refuse_nothing_for_a_length_that_they_assumed(texts, monkeypatch):
    monkeypatch.setattr("seqmill.reading.forecast._ASSUMED_LENGTHS", (128,))
    own, _ = texts.shares(Mixture("mix", ["own_sentinel", "uneven_spans"]))
    assert own.delivered_tokens == 50 * 2 * 128
