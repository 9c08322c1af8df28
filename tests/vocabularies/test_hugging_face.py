import json
import sys

import pytest
import tokenizers

from seqmill.errors import SpecError
from seqmill.vocabularies import HuggingFaceVocabulary, UnencodableRows

TOKENS = ["a", "b", "ab", "[UNK]", "<s>", "</s>", "<pad>", "<lang>"]
IDS = {token: id_ for id_, token in enumerate(TOKENS)}
WORDS = {"type": "WordLevel", "vocab": IDS, "unk_token": "[UNK]"}
BPE = {"type": "BPE", "vocab": IDS, "merges": ["a b"]}
BYTE_LEVEL = {"type": "ByteLevel", "add_prefix_space": False, "trim_offsets": True}


def template(*parts):
    def item(part):
        return {"Sequence" if part in "AB" else "SpecialToken": {"id": part, "type_id": 0}}

    special = {each: {"id": each, "ids": [IDS[each]], "tokens": [each]} for each in TOKENS[4:]}
    return {
        "type": "TemplateProcessing",
        "single": list(map(item, parts)),
        "pair": [item("A"), item("B")],
        "special_tokens": special,
    }


@pytest.fixture
def save(tmp_path):
    def save(model=WORDS, added=(), **parts):
        flags = dict.fromkeys(["single_word", "lstrip", "rstrip", "normalized"], False)
        tokens = [{"id": IDS[each], "content": each, "special": True, **flags} for each in added]
        whole = {"version": "1.0", "added_tokens": tokens, "model": model}
        path = tmp_path / "tokenizer.json"
        path.write_text(
            json.dumps(whole | {"pre_tokenizer": {"type": "Whitespace"}} | parts, indent=1)
        )
        return path

    return save


def test_the_files_truncation_padding_and_post_processor_change_no_id(save, encode_all):
    path = save(
        post_processor=template("<s>", "A", "</s>"),
        truncation={"max_length": 3, "strategy": "LongestFirst", "stride": 0, "direction": "Right"},
        padding={
            "strategy": {"Fixed": 4},
            "direction": "Right",
            "pad_id": 6,
            "pad_type_id": 0,
            "pad_token": "<pad>",
        },
    )
    assert tokenizers.Tokenizer.from_file(path).compile().encode("b b b").ids == [4, 1, 5, 6]
    found = HuggingFaceVocabulary(path)
    assert encode_all(found, ["a b ab z a", "", "b"]) == [[0, 1, 2, 3, 0], [], [1]]
    assert (found.unk_id, found.bos_id, found.eos_id, found.pad_id) == (3, 4, 5, 6)
    assert found.decode([4, 0, 2, 5, 1]) == "a ab"


def test_special_tokens_are_found_by_their_usual_spelling_or_named(save):
    path = save(added=["</s>", "<pad>"])
    found = HuggingFaceVocabulary(path)
    assert (found.bos_id, found.eos_id, found.pad_id) == (None, 5, 6)
    named = HuggingFaceVocabulary(path, eos_token="<lang>", bos_token="<lang>")
    assert (named.bos_id, named.eos_id, named.decode([7, 0, 7, 1])) == (7, 7, "a")
    with pytest.raises(SpecError, match="does not have the `eos_token` '<end>'"):
        HuggingFaceVocabulary(path, eos_token="<end>").decode([0])


def test_a_post_processor_that_adds_two_tokens_on_one_side_needs_a_choice(save):
    path = save(post_processor=template("<s>", "<lang>", "A"))
    with pytest.raises(SpecError, match=r"(?s)adds <s> <lang> on one side.*`bos_token`"):
        HuggingFaceVocabulary(path).decode([0])
    assert HuggingFaceVocabulary(path, bos_token="<s>").bos_id == 4


@pytest.mark.parametrize(
    "parts",
    [
        {"model": BPE},
        {"model": BPE, "pre_tokenizer": BYTE_LEVEL},
        {"model": BPE | {"byte_fallback": True}},
        {"model": WORDS | {"unk_token": "absent"}},
    ],
    ids=["bpe", "byte level", "byte fallback", "words"],
)
def test_without_an_unknown_token_unknown_text_is_refused_and_not_dropped(save, encode_all, parts):
    vocabulary = HuggingFaceVocabulary(save(added=["</s>"], **parts))
    assert encode_all(vocabulary, ["ab</s>", "b"]) == [[2, 5], [1]]
    with pytest.raises(UnencodableRows) as raised:
        encode_all(vocabulary, ["ab", "abz", "b", "é"])
    assert list(raised.value.problems) == [1, 3]


def test_the_size_covers_the_highest_id(save):
    vocabulary = HuggingFaceVocabulary(save(WORDS | {"vocab": IDS | {"z": 20}}))
    assert (vocabulary.vocab_size, vocabulary.id_to_token(20)) == (21, "z")


def test_a_bom_and_crlf_change_no_id(save):
    path = save()
    path.write_text(path.read_text(), "utf-8-sig", newline="\r\n")
    assert HuggingFaceVocabulary(path).encode("b ab") == [1, 2]


def test_the_librarys_thread_limit_is_left_as_it_was(save):
    tokenizers.set_max_threads(3)
    HuggingFaceVocabulary(save()).encode("a")
    after = tokenizers.get_max_threads()
    tokenizers.set_max_threads(None)
    assert after == 3


@pytest.mark.parametrize("content", ["", '{"model_max_length": 512}', '{"model": {"type": "B'])
def test_another_file_is_refused_by_name(tmp_path, content):
    (tmp_path / "config.json").write_text(content)
    with pytest.raises(SpecError, match=r"config\.json: tokenizers cannot load it"):
        HuggingFaceVocabulary(tmp_path / "config.json").encode("a")


def test_without_the_library_the_error_names_the_extra(save, monkeypatch):
    monkeypatch.setitem(sys.modules, "tokenizers", None)
    for module in ("hugging_face_model", "tokenizers_library"):
        monkeypatch.delitem(sys.modules, f"seqmill.vocabularies.{module}", raising=False)
        monkeypatch.delattr(f"seqmill.vocabularies.{module}", raising=False)
    with pytest.raises(SpecError, match=r"pip install '\.\[huggingface\]'"):
        HuggingFaceVocabulary(save()).encode("a")


def test_a_hub_path_without_an_owner_is_refused_with_the_right_form():
    with pytest.raises(SpecError, match="hf://OWNER/REPOSITORY/FILE"):
        HuggingFaceVocabulary("hf://gpt2").encode("a")


def test_gpt2_from_the_hub_gives_the_librarys_ids_and_the_text_back(sentences, encode_all):
    found = HuggingFaceVocabulary("hf://openai-community/gpt2/tokenizer.json")
    library = tokenizers.Tokenizer.from_pretrained("openai-community/gpt2").compile()
    rows = [*sentences, "", "\0\x7f\xad 😀\n"]
    encoded = encode_all(found, rows)
    assert encoded == [library.encode(row).ids for row in rows]
    assert [found.decode(ids) for ids in encoded] == rows
    assert (found.vocab_size, found.eos_id, found.bos_id, found.pad_id) == (
        50257,
        50256,
        50256,
        None,
    )
