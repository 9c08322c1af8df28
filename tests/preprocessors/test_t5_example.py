from pathlib import Path

import pytest

import seqmill
from seqmill import pipelines

SPEC = Path(__file__).parents[2] / "examples/t5/tasks.py"


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("t5")
    pipelines.build(SPEC, folder)
    return folder


def rates(folder, mixture, split="train"):
    shares = seqmill.open_cache(folder).shares(mixture, split)
    return {share.task: share.rate for share in shares if share.has_split}


def test_examples_are_stored_in_t5s_formats_with_their_indices(folder, stored):
    (similarity,) = stored(folder, "glue_stsb", "validation")
    assert (similarity["inputs_pretokenized"], similarity["targets_pretokenized"]) == (
        "stsb sentence1: A woman slices bread. sentence2: A woman cuts a cake.",
        "2.4",
    )
    (translation,) = stored(folder, "wmt_ende", "validation")
    assert translation["inputs_pretokenized"] == "translate English to German: The mill is old."
    answers = stored(folder, "super_glue_record")
    assert sorted((each["idx.query"], each["targets_pretokenized"]) for each in answers) == [
        (0, "Lenn"),
        (0, "River Lenn"),
        (1, "Northwick"),
    ]
    assert stored(folder, "squad", "validation")[0]["answers"] == ["two", "two pairs"]


def test_the_mixtures_take_their_rates_from_the_examples_after_preprocessing(folder):
    glue = {"cola": 3, "sst2": 5, "mrpc": 2, "qqp": 4, "stsb": 2, "qnli": 2, "rte": 2, "mnli": 5}
    glue = {f"glue_{task}": count for task, count in glue.items()}
    hard = {"boolq": 3, "record": 3} | dict.fromkeys(["cb", "copa", "rte", "wic", "multirc"], 2)
    hard = {f"super_glue_{task}": count for task, count in {**hard, "wsc_train": 2}.items()}
    others = dict.fromkeys(["squad", "cnn_dailymail", "wmt_ende", "wmt_enfr", "wmt_enro"], 2)
    everything = glue | hard | others | {"c4_span_corruption": 3}

    assert rates(folder, "glue_proportional") == glue
    assert rates(folder, "super_glue_proportional") == hard
    assert rates(folder, "co_training") == glue | hard | {"squad": 2, "c4_span_corruption": 1e6}
    assert rates(folder, "all_equal") == dict.fromkeys(everything, 1)
    proportional = rates(folder, "all_proportional")
    # A rate counts delivered examples, and the three short documents fill only part of one.
    assert 0 < proportional.pop("c4_span_corruption") < 1
    assert proportional == glue | hard | others | {"glue_rte": 1, "super_glue_rte": 1}
    assert rates(folder, "mnli_and_dev") == {"glue_mnli": 1}
    dev_sets = {"glue_mnli_matched": 1, "glue_mnli_mismatched": 1}
    assert rates(folder, "mnli_and_dev", "validation") == dev_sets


def test_supervised_and_corrupted_examples_are_read_together(folder):
    cache = seqmill.open_cache(folder)
    vocabulary = cache.vocabulary("all_equal")
    examples = iter(cache.get_dataset("all_equal", {"inputs": 64, "targets": 32}))
    sample = [next(examples) for _ in range(300)]
    assert "acceptable" in {vocabulary.decode(each["targets"]) for each in sample}
    assert any(vocabulary.decode(each["targets"]).startswith("<extra_id_0>") for each in sample)
