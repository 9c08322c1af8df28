import collections
from pathlib import Path

import pytest

from seqmill.errors import JobError
from seqmill.pipelines import train_vocabularies
from seqmill.vocabularies import TokenListVocabulary

pytestmark = [pytest.mark.full, pytest.mark.usefixtures("tft")]


def tokens(vocabulary):
    return Path(vocabulary.path).read_text("utf-8").splitlines()


def test_lists_follow_a_plain_counter_of_the_train_split(
    tmp_path, text_task, language, monkeypatch
):
    monkeypatch.setattr("seqmill.learning.word_counts._INPUT_BYTES_PER_PART", 5000)
    monkeypatch.setattr("seqmill.pipelines.full_pass.unit_bytes_for", lambda _: 4000)
    lines = [*language("abcé語"), "<pad> UNK 2<de>\t\u3000" * 500]
    counter = collections.Counter(" ".join(lines[:-1]).split())
    ranked = sorted(counter, key=lambda word: (counter[word], word.encode()), reverse=True)
    options = {"tasks": "a", "reserved": ["2<de>"]}
    top, frequent = (
        TokenListVocabulary(tmp_path / name, unknown_token="UNK", train=options | limit)
        for name, limit in {"top": {"top_k": 100}, "frequent": {"frequency_threshold": 3}}.items()
    )
    train_vocabularies(
        [text_task("a", top, lines, validation=["leak " * 999]), text_task("b", frequent, ["b"])]
    )

    first = ["<pad>", "<EOS>", "UNK", "2<de>"]
    assert counter[ranked[99]] == counter[ranked[100]]  # so the cut falls within a tie
    assert tokens(top) == first + ranked[:100]
    assert tokens(frequent) == first + [word for word in ranked if counter[word] >= 3]
    assert top.encode(f"{ranked[0]} leak") == [4, 2]


def test_a_temperature_weighs_each_task_by_its_bytes(tmp_path, text_task):
    own = TokenListVocabulary(tmp_path / "own", train={"tasks": ["a", "b"], "temperature": 2})
    large = text_task("a", own, ["x"] * 89 + ["y"] * 6 + ["z"] * 4 + ["v"])
    train_vocabularies([large, text_task("b", own, ["p", "p", "p", "q"])])

    # The small task has 1/25 of the text, so each of its words counts five times.
    assert tokens(own)[2:] == ["x", "p", "y", "q", "z", "v"]


def test_a_threshold_that_leaves_no_word_is_refused(tmp_path, text_task):
    own = TokenListVocabulary(tmp_path / "own", train={"tasks": "a", "frequency_threshold": 3})
    with pytest.raises(JobError, match="no word is frequent enough"):
        train_vocabularies([text_task("a", own, ["one two two"])])
    assert not Path(own.path).exists()
