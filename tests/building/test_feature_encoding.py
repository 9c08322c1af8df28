import json

import pytest

import seqmill
from seqmill.errors import DataError, SpecError
from tests.small_models import BOS, EOS, records_task, save_model, tokenized, trained_texts

WEB = "Was <s>$20</s> now $10."


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    folder = save_model(tmp_path_factory.mktemp("model"), adds_bos=True)
    return seqmill.HuggingFaceVocabulary(folder)


@pytest.fixture
def encode(tmp_path):
    def encode(vocabulary, records, steps=(), **options):
        records = [each if isinstance(each, dict) else {"targets": each} for each in records]
        feature = seqmill.Feature(vocabulary, **options)
        return tokenized(records_task(tmp_path / "t.jsonl", records, feature, steps))[0]

    return encode


def specials(batch):
    return [[id_ for id_ in row if id_ < 8] for row in batch.ids["targets"].to_lists()]


def test_text_that_spells_a_special_token_is_bad_until_the_feature_says_what_it_is(encode, model):
    with pytest.raises(DataError, match=r"(?s)line 2: .*<s>.*tokens: text.*tokens: ids"):
        encode(model, ["fine", WEB])
    as_text = encode(model, ["fine", WEB, "<s>a</s>"], special_tokens="text")
    assert specials(as_text) == [[BOS]] * 3
    assert list(map(model.decode, as_text.ids["targets"].to_lists())) == ["fine", WEB, "<s>a</s>"]
    assert specials(encode(model, [WEB], special_tokens="ids")) == [[BOS, BOS, EOS]]


def test_a_leading_bos_and_a_final_eos_are_taken_once(encode, model):
    ids = encode(model, ["a", "<s>a", "a</s>", "<s>a</s><pad><pad>"]).ids["targets"]
    assert ids.to_lists() == [[BOS, *model.encode("a")]] * 4


def test_tokens_that_a_step_writes_are_ids_and_those_of_the_data_are_not(encode, model):
    steps = [seqmill.Template({"targets": "{q}</s>{a.text}"})]
    clean = {"q": "a", "a": {"text": "b</s>"}, "unused": WEB}
    dirty = {"q": "a</s>b", "a": {"text": "c"}}
    assert specials(encode(model, [clean], steps)) == [[BOS, EOS]]
    with pytest.raises(DataError, match=r"line 2: .*spells the special token </s>"):
        encode(model, [clean, dirty], steps)
    as_text = encode(model, [dirty], steps, special_tokens="text")
    assert specials(as_text) == [[BOS, EOS]]
    assert model.decode(as_text.ids["targets"][0]) == "a</s>b"
    assert as_text.columns["targets_pretokenized"].to_pylist() == ["a</s>b</s>c"]
    assert specials(encode(model, [dirty], steps, special_tokens="ids")) == [[BOS, EOS, EOS]]


def test_as_text_a_token_is_not_found_among_a_unigram_models_pieces_either(encode, tmp_path):
    tokenizer = json.loads((save_model(tmp_path) / "tokenizer.json").read_text())
    pieces = [token["content"] for token in tokenizer["added_tokens"]] + ["<unk>", *"<>/sa"]
    model = {"type": "Unigram", "unk_id": 8, "vocab": [[piece, -1.0] for piece in pieces]}
    (tmp_path / "tokenizer.json").write_text(
        json.dumps({**tokenizer, "model": model, "pre_tokenizer": None})
    )
    batch = encode(seqmill.HuggingFaceVocabulary(tmp_path), ["a</s>a"], special_tokens="text")
    assert [pieces[id_] for id_ in batch.ids["targets"][0]] == list("a</s>a")


def test_a_vocabulary_that_spells_tokens_out_can_be_told_to_take_them_as_ids(encode):
    batch = encode(seqmill.ByteVocabulary(), ["a</s>b", "", "</s></s>c"], special_tokens="ids")
    assert batch.ids["targets"].to_lists() == [[100, 1, 101], [], [1, 1, 102]]


def test_padding_that_has_the_id_of_eos_is_removed(encode):
    ready = seqmill.PassThroughVocabulary(10, 9, pad_id=9)
    rows = [[5, 6, 9, 9, 9, 9], [5, 9, 6], [9, 9]]
    assert encode(ready, rows).ids["targets"].to_lists() == [[5, 6], [5, 9, 6], []]
    assert encode(ready, rows, add_eos=False).ids["targets"][0].tolist() == [5, 6, 9]


def test_a_completion_and_its_eos_are_trained_and_the_prompt_is_not(encode, model):
    pairs = [("say: ", "the end"), ("quiet", ""), ("", "a</s>")]
    records = [{"p": prompt, "c": completion} for prompt, completion in pairs]
    ids = encode(model, records, prompt="p", completion="c").ids["targets"]
    assert ids[0].tolist() == [BOS, *model.encode("say: the end"), EOS]
    assert trained_texts(model, ids) == [[" the end</s>"], ["</s>"], ["a</s>"]]


def test_ready_masks_and_labels_stay_with_their_ids(encode):
    ready = seqmill.PassThroughVocabulary(10, 9, pad_id=9, bos_id=1)
    records = [
        {"targets": [4, 5, 9, 9], "mask": [0, 1, 1, 0], "labels": [-100, 5, 9, -100]},
        {"targets": [1, 4, 5], "mask": [False, False, True], "labels": [-100, -100, 5]},
        {"targets": [4, 5, 9], "mask": [1, 1, 0], "labels": [4, 5, -100]},
    ]
    for option in [{"loss_mask": "mask"}, {"labels": "labels"}]:
        ids = encode(ready, records, add_bos=True, **option).ids["targets"]
        assert ids.to_lists() == [[1, 4, 5, 9]] * 3
        assert ids.loss_mask.to_lists() == [[0, 0, 1, 1], [0, 0, 1, 1], [0, 1, 1, 0]]


@pytest.mark.parametrize(
    ("option", "values", "complaint"),
    [
        ("labels", [5, -100], "label 1 of 'x' is neither its id nor -100"),
        ("loss_mask", [1], "has 1 items for 2 ids"),
        ("loss_mask", [-100, 5], "item 1 of 'x' is neither 0 nor 1"),
        ("loss_mask", None, "is missing"),
    ],
)
def test_a_ready_mask_that_does_not_fit_is_a_bad_record(encode, option, values, complaint):
    with pytest.raises(DataError, match=f"line 1: .*{complaint}"):
        encode(
            seqmill.PassThroughVocabulary(10, 9),
            [{"targets": [4, 5], "x": values}],
            **{option: "x"},
        )


def test_options_that_contradict_each_other_are_refused(model):
    with pytest.raises(SpecError, match="`completion` needs `prompt`"):
        seqmill.Feature(model, completion="c")
    with pytest.raises(SpecError, match="`chat` cannot be combined with `labels`"):
        seqmill.Feature(model, chat="c", labels="l")


def test_a_prompt_is_not_trained_where_it_is_split_otherwise_before_a_word(encode, model):
    records = [{"p": "a\n\n", "c": "b"}, {"p": "a th", "c": "e b"}]
    ids = encode(model, records, prompt="p", completion="c").ids["targets"]
    assert trained_texts(model, ids) == [["b</s>"], [" the b</s>"]]
