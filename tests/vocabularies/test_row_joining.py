"""Short rows are encoded as one text where that changes no id."""

import json
import random
from pathlib import Path

import pytest
from huggingface_hub import hf_hub_download

from seqmill.vocabularies import HuggingFaceVocabulary
from seqmill.vocabularies import tokenizers_library as library

PARTS = [" ", "  ", "\n", "a", "ab", "'s", "12", "e", "\u0301", "語", "<", "<|", "|>", ">", "."]
FLAGS = dict.fromkeys(["single_word", "lstrip", "rstrip", "normalized"], False)
BYTE_LEVEL = {"type": "ByteLevel", "add_prefix_space": True, "trim_offsets": True}
METASPACE = {"type": "Metaspace", "replacement": "▁", "prepend_scheme": "first", "split": True}


@pytest.fixture
def is_joined(monkeypatch, encode_all):
    """Checks a batch against its rows one by one, and says whether the library got it as one."""
    sizes, encode = [], library.encode
    monkeypatch.setattr(
        library, "encode", lambda by, rows: sizes.append(len(rows)) or encode(by, rows)
    )

    def is_joined(path, more_rows=(), count=300):
        rng, vocabulary = random.Random(0), HuggingFaceVocabulary(path)
        rows = ["".join(rng.choices(PARTS, k=rng.randrange(5))) for _ in range(count)]
        rows = ["", *rows, *more_rows, ""]
        assert encode_all(vocabulary, rows) == list(map(vocabulary.encode, rows))
        return max(sizes) == 1

    return is_joined


def save(folder, added, **parts):
    vocab = {token: id_ for id_, token in enumerate(["?", "▁", "Ġ", "a", "b", "ab", "é", *added])}
    tokens = [
        {"id": vocab[each], "content": each, "special": True} | FLAGS | added[each]
        for each in added
    ]
    model = {"type": "BPE", "vocab": vocab, "merges": ["a b"], "unk_token": "?"}
    whole = {"version": "1.0", "added_tokens": tokens, "model": model} | parts
    (folder / "tokenizer.json").write_text(json.dumps(whole))
    return folder / "tokenizer.json"


@pytest.mark.parametrize(
    ("added", "parts", "expected"),
    [
        ({"<s>": {}}, {"normalizer": {"type": "NFC"}}, True),
        ({"<s>": {}}, {"pre_tokenizer": {"type": "Whitespace"}}, True),
        ({"<s>": {}}, {"pre_tokenizer": METASPACE}, False),
        ({"<s>": {"lstrip": True}}, {}, False),
        ({"<s>": {}, "<s>a": {}, "a<": {"special": False}}, {}, False),
        ({}, {}, False),
    ],
)
def test_rows_are_joined_only_where_that_is_safe(is_joined, tmp_path, added, parts, expected):
    assert is_joined(save(tmp_path, added, **parts)) == expected


def test_a_row_that_holds_the_token_keeps_it(is_joined, tmp_path):
    assert not is_joined(save(tmp_path, {"<s>": {}}), ["a<s>b"])


@pytest.mark.full
@pytest.mark.parametrize(
    "repository", ["openai-community/gpt2", "HuggingFaceTB/SmolLM2-135M-Instruct"]
)
def test_public_tokenizers(is_joined, repository):
    assert is_joined(hf_hub_download(repository, "tokenizer.json"), count=5000)


@pytest.mark.full
def test_each_row_gets_its_own_prefix_space(is_joined, tmp_path):
    gpt2 = json.loads(Path(hf_hub_download("openai-community/gpt2", "tokenizer.json")).read_bytes())
    (tmp_path / "tokenizer.json").write_text(json.dumps(gpt2 | {"pre_tokenizer": BYTE_LEVEL}))
    assert is_joined(tmp_path / "tokenizer.json")
