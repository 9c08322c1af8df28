import sys

import pytest

from seqmill.errors import SpecError
from seqmill.vocabularies import TokenListVocabulary, UnencodableRows


@pytest.fixture
def from_file(tmp_path):
    def from_file(content, **options):
        (tmp_path / "tokens.txt").write_bytes(content)
        return TokenListVocabulary(tmp_path / "tokens.txt", **options)

    return from_file


def test_a_list_starts_at_2_after_pad_and_eos(encode_all):
    vocabulary = TokenListVocabulary(tokens=["a", "b", "ç"])
    assert (vocabulary.vocab_size, vocabulary.pad_id, vocabulary.eos_id) == (5, 0, 1)
    assert encode_all(vocabulary, [" ç  a\tb\n", "", "  ", "b"]) == [[4, 2, 3], [], [], [3]]
    assert vocabulary.decode([4, 2, 77, 1, 3]) == "ç a \ufffd"
    assert vocabulary.decode([2, 0, 0]) == "a"
    assert (vocabulary.id_to_token(1), vocabulary.token_to_id("z")) == ("<EOS>", None)


@pytest.mark.parametrize(
    "content",
    [
        b"<pad>\n<EOS>\na\nb\n",
        b"<pad>\n</s>\na\nb\n",
        b"a\nb\n",
        b"\xef\xbb\xbf<pad>\r\n<EOS>\r\na\r\nb\r\n",
        b"\xef\xbb\xbfa \n\tb",
        b"a\nb\n\n\n",
    ],
)
def test_files_as_people_save_them_give_the_same_ids(from_file, content):
    vocabulary = from_file(content)
    assert (vocabulary.vocab_size, vocabulary.encode("b a")) == (4, [3, 2])


def test_words_are_split_where_python_splits_them():
    spaces = [chr(point) for point in range(sys.maxunicode) if chr(point).isspace()]
    vocabulary = TokenListVocabulary(tokens=["a", "a\u200ba\ufeff"])
    assert vocabulary.encode("a".join(["", *spaces, ""])) == [2] * (len(spaces) + 1)
    assert vocabulary.encode("a\u200ba\ufeff") == [3]


def test_unknown_words_become_the_named_token():
    vocabulary = TokenListVocabulary(
        tokens=["<s>", "UNK", "a"], unknown_token="UNK", bos_token="<s>"
    )
    assert (vocabulary.encode("a z a"), vocabulary.unk_id, vocabulary.bos_id) == ([4, 3, 4], 3, 2)


def test_without_that_token_each_row_with_an_unknown_word_is_named_and_not_quoted(encode_all):
    with pytest.raises(UnencodableRows) as raised:
        encode_all(TokenListVocabulary(tokens=["a"]), ["a", "a a secret secret", "", "secret"])
    assert raised.value.problems == {
        1: "word 3 is not in the vocabulary",
        3: "word 1 is not in the vocabulary",
    }
    assert "`unknown_token`" in raised.value.remedy


@pytest.mark.parametrize(
    ("content", "options", "message"),
    [
        (b"", {}, "it is empty"),
        (b"a\nb\na\n", {}, "line 3 repeats line 1"),
        (b"a\n\nb\n", {}, "line 2 is blank"),
        (b"the 5012\n", {}, "line 1 has whitespace in it"),
        (b"a\n<EOS>\n", {}, "line 2 is the reserved token <EOS>"),
        (b"a\n\xe9\n", {}, "line 2 is not UTF-8"),
        (b"a\n", {"unknown_token": "UNK"}, "the `unknown_token` 'UNK' is not among"),
        (b"a\n", {"unknown_token": "<pad>"}, "the `unknown_token` '<pad>' is not among"),
    ],
)
def test_a_faulty_file_is_refused_with_its_line(from_file, content, options, message):
    with pytest.raises(SpecError, match=f"tokens.txt: {message}"):
        from_file(content, **options).encode("a")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({}, "either `path` or `tokens`"),
        ({"path": "a.txt", "tokens": ["a"]}, "either `path` or `tokens`"),
        ({"tokens": ["a", "b\nc"]}, "entry 2 has whitespace"),
        ({"tokens": ["a"], "train": {"tasks": ["t"]}}, "`train` needs a `path`"),
    ],
)
def test_contradictory_options_are_refused(options, message):
    with pytest.raises(SpecError, match=message):
        TokenListVocabulary(**options)


def test_a_list_that_is_still_to_be_trained_says_how(tmp_path):
    with pytest.raises(SpecError, match="Run `seqmill vocab"):
        TokenListVocabulary(tmp_path / "own.txt", train={"tasks": ["t"], "top_k": 9}).encode("a")


def test_a_list_can_be_numbered_as_tensor2tensor_does(from_file):
    tokens = ["<pad>", "</s>", "the", "cat", "<UNK>"]
    options = {"unknown_token": "<UNK>", "numbering": "tensor2tensor"}
    listed = TokenListVocabulary(tokens=tokens, **options)
    assert listed.encode("the cat sat") == [3, 4, 5]
    assert from_file("\n".join(tokens).encode(), **options).content == listed.content
    # A cache keeps only the content and the settings.
    assert from_file(listed.content, **listed.settings).encode("the cat sat") == [3, 4, 5]
    assert TokenListVocabulary(tokens=["a", "<EOS>", "<UNK>"], **options).encode("a b") == [2, 3]
