"""Masks from the source to the rows that a model sees."""

import collections
import itertools

import pytest

import seqmill
from seqmill import pipelines
from tests.small_models import END, TEMPLATES, chat, plain, records_task, save_model

pytestmark = pytest.mark.filterwarnings("ignore:long examples are trimmed")

ONCE = {"shuffle": False, "num_epochs": 1}
# Capitals are what is to be trained on, and small letters what is not.
CHATS = [chat("a", "B"), chat("c", "DD", "e", "F" * 40), chat("g" * 50, "H"), chat("i", "J" * 50)]


@pytest.fixture(scope="module")
def cache(tmp_path_factory):
    folder = tmp_path_factory.mktemp("masks")
    model = seqmill.HuggingFaceVocabulary(save_model(folder / "model", adds_bos=True))
    pairs = [{"p": "k", "c": "LL"}, {"p": "m" * 30, "c": "N" * 30}, {"p": "o" * 60, "c": "P"}]
    answered = seqmill.Feature(model, prompt="p", completion="c")
    chats = records_task(
        folder / "chats.jsonl", [{"m": m} for m in CHATS], seqmill.Feature(model, chat="m")
    )
    joined = seqmill.Task(
        "joined",
        chats.source,
        chats.output_features,
        token_preprocessors=[seqmill.ConcatenateAndSplit()],
    )
    sides = {side: seqmill.Feature(model, chat=side) for side in ("chosen", "rejected")}
    preferred = [
        {"chosen": chat("a", "B", "c", better), "rejected": chat("a", "B", "c", "E")}
        for better in ("D", "D" * 50)
    ]
    tasks = [
        records_task(folder / "preferred.jsonl", preferred, sides),
        chats,
        joined,
        records_task(folder / "pairs.jsonl", pairs, answered),
        records_task(folder / "text.jsonl", [{"targets": "Q" * 70}], seqmill.Feature(model)),
    ]
    mixture = seqmill.Mixture("all", ["text", "chats"], default_rate=1)
    pipelines.build([*tasks, mixture], folder / "cache")
    return seqmill.open_cache(folder / "cache")


def trained(cache, name, converter, length=48, **options):
    """The runs of text that have loss."""
    spell, runs = cache.vocabulary(name).spell, []
    for row in cache.get_dataset(
        name, {"targets": length}, feature_converter=converter, **ONCE, **options
    ):
        if "labels" in row:
            ids, weights = row["labels"], row["labels"] != -100
        elif converter:
            ids, weights = row["decoder_target_tokens"], row["decoder_loss_weights"]
        else:
            ids, weights = row["targets"], row["targets_loss_mask"]
        assert weights.any()
        grouped = itertools.groupby(zip(ids, weights, strict=True), lambda pair: pair[1])
        runs += [spell([id_ for id_, _ in run]) for weight, run in grouped if weight]
    return sorted(runs)


CONVERTERS = [
    None,
    seqmill.CausalLMFeatureConverter(),
    seqmill.CausalLMFeatureConverter(pack=False),
    seqmill.LMFeatureConverter(),
]


@pytest.mark.parametrize("converter", CONVERTERS)
def test_a_long_chat_keeps_whole_answers_or_is_dropped(cache, converter):
    assert trained(cache, "chats", converter) == ["B<|end|>", "DD<|end|>"]


@pytest.mark.parametrize("converter", CONVERTERS)
def test_a_cut_completion_gets_no_eos_and_a_prompt_alone_no_row(cache, converter):
    assert trained(cache, "pairs", converter) == ["LL</s>", "N" * 17]


def test_a_preference_pair_is_dropped_where_trimming_would_take_the_better_answer(cache):
    lengths, converter = {"chosen": 64, "rejected": 64}, seqmill.PreferenceFeatureConverter()
    with pytest.warns(seqmill.TrimmingWarning, match="task preferred loses"):
        (row,) = cache.get_dataset("preferred", lengths, feature_converter=converter, **ONCE)
    labels = row["chosen_labels"]
    assert cache.vocabulary("chats").spell(labels[labels != -100]) == "B<|end|>D<|end|>"


def test_a_chat_that_is_trimmed_at_its_start_keeps_the_bos_of_its_template(tmp_path):
    model = seqmill.HuggingFaceVocabulary(save_model(tmp_path / "model"))
    feature = seqmill.Feature(model, chat="m", chat_template=plain(TEMPLATES["instructions"]))
    pipelines.build(
        [records_task(tmp_path / "t.jsonl", [{"m": CHATS[2]}], feature)], tmp_path / "c"
    )
    (example,) = seqmill.open_cache(tmp_path / "c").get_dataset(
        "t", {"targets": 14}, too_long="trim_start", **ONCE
    )
    assert model.spell(example["targets"]) == "<s>g [/INST] H </s>"
    assert example["targets_loss_mask"].tolist() == [0] * 10 + [1] * 4


@pytest.mark.parametrize("length", [7, 16, 1000])
def test_the_mask_survives_joining_and_cutting(cache, length):
    text = "".join(trained(cache, "joined", seqmill.LMFeatureConverter(), length))
    assert set(text.replace("<|end|>", "")) == set("BDFHJ")
    if length == 1000:
        assert collections.Counter(text.replace("<|end|>", "$")) == dict(
            zip("BDFHJ$", [1, 2, 40, 1, 50, 5], strict=True)
        )


def test_plain_text_in_a_mixture_with_chats_is_trained_throughout(cache):
    text = "".join(trained(cache, "all", seqmill.LMFeatureConverter(), 200))
    assert set(text.replace("<|end|>", "").replace("</s>", "")) == set("BDFHJQ")
    assert (text.count("Q"), text.count("</s>")) == (70, 1)


def test_a_batch_has_the_lengths_that_flash_attention_takes(cache):
    converter = seqmill.CausalLMFeatureConverter(cumulative_lengths=True)
    (batch,) = cache.get_dataset(
        "chats", {"targets": 48}, feature_converter=converter, batch_size=2, **ONCE
    )
    assert batch["cu_seq_lens_q"].tolist() == [0, 23, 46, 48, 96]
    assert batch["input_ids"][0, 45] == END


def test_only_a_task_with_a_mask_has_format_2(cache):
    versions = {name: cache.manifest(name).format_version for name in ["text", "chats", "pairs"]}
    assert versions == {"text": 1, "chats": 2, "pairs": 2}
