import re
from pathlib import Path

import pytest

from seqmill.building.staging import new_job
from seqmill.errors import JobError
from seqmill.pipelines import train_vocabularies
from seqmill.preprocessors import Map
from seqmill.vocabularies import SentencePieceVocabulary

GREEK = "αβγδεζηθικλμνξοπ"
HAN = "".join(map(chr, range(0x4E00, 0x4E28)))


@pytest.fixture(params=["unigram", "bpe"])
def untrained(request, tmp_path):
    def make(path="own.model", **options):
        training = {"tasks": ["a"], "size": 150, "model_type": request.param} | options
        return SentencePieceVocabulary(tmp_path / path, train=training)

    return make


def pieces(vocabulary):
    return [vocabulary.id_to_token(id_) for id_ in range(vocabulary.vocab_size)]


def pieces_in(alphabet, vocabulary):
    return sum(piece[-1] in alphabet for piece in pieces(vocabulary))


def test_a_model_has_its_size_its_special_ids_and_its_reserved_tokens(
    untrained, text_task, language
):
    own = untrained(size=400, reserved=["2<de>", '<a,"b>'], byte_fallback=True)
    train_vocabularies([text_task("a", own, language())])

    assert pieces(own)[:5] == ["<pad>", "</s>", "<unk>", "2<de>", '<a,"b>']
    assert (own.vocab_size, own.pad_id, own.eos_id, own.unk_id, own.bos_id) == (400, 0, 1, 2, None)
    assert own.encode("abc 2<de>")[-1] == 3
    assert own.decode(own.encode("abc ☃")) == "abc ☃"


def test_a_model_learns_from_train_alone_after_the_preprocessors(untrained, text_task, language):
    own = untrained()
    shout = Map(lambda example: {"text": example["text"].upper()})
    train_vocabularies([text_task("a", own, language(), [shout], validation=language(GREEK))])

    assert set("".join(pieces(own)[3:])) == set("▁ABCDEFGHIJKLMNOP")


def test_one_long_document_without_spaces_is_learnt_from(untrained, text_task, language):
    own = untrained()
    document = "\N{LOWER FIVE EIGHTHS BLOCK}".join(language(HAN, 600, 100, separator=""))
    train_vocabularies([text_task("a", own, [document.replace("▅", "", 500)])])

    unseen = "".join(language(HAN, 20, 100, separator="", seed=1))
    assert own.decode(own.encode(unseen)) == unseen
    assert len(own.encode(unseen)) < 0.45 * len(unseen)


def test_a_small_sample_is_drawn_from_the_whole_corpus(untrained, text_task, language):
    own = untrained(sample_bytes=3000, size=100)
    train_vocabularies([text_task("a", own, language(lines=1000) + language(GREEK, lines=1000))])

    assert 30 < pieces_in(GREEK, own) < 67


def test_a_temperature_gives_a_small_language_more_pieces(untrained, text_task, language):
    shares = []
    for temperature in (1, 100):
        own = untrained(f"{temperature}.model", tasks=["a", "b"], temperature=temperature)
        large, small = language(lines=1500), language(GREEK, lines=40)
        train_vocabularies([text_task("a", own, large), text_task("b", own, small)])
        shares.append(pieces_in(GREEK, own))

    assert shares[0] < 25
    assert shares[1] > 45


def test_a_size_out_of_reach_is_refused_with_one_that_works(untrained, text_task, language):
    for asked, remedy in ((50_000, "or less"), (5, "or more")):
        own = untrained(f"{asked}.model", size=asked)
        with pytest.raises(JobError, match=rf"{asked}\.model: the text") as refusal:
            train_vocabularies([text_task("a", own, language(lines=50))])
        assert not Path(own.path).exists()

        size = int(re.search(rf"Set `size: (\d+)` {remedy}", str(refusal.value))[1])
        own = untrained(f"{asked}.model", size=size)
        train_vocabularies([text_task("a", own, language(lines=50))])
        assert own.vocab_size == size


@pytest.mark.parametrize("text", ["", " \t "])
def test_a_corpus_without_text_is_refused(untrained, text_task, text):
    task = text_task("a", untrained(), ["x"], [Map(lambda _: {"text": text})])
    with pytest.raises(JobError, match="no text to learn from"):
        train_vocabularies([task])


@pytest.mark.full
def test_any_workers_and_units_give_the_same_bytes(untrained, text_task, language, monkeypatch):
    monkeypatch.setattr("seqmill.learning.word_counts._INPUT_BYTES_PER_PART", 1 << 17)
    lines, models = language(lines=10_000, words=20_000), []
    for workers, unit_bytes in ((1, 1 << 22), (2, 1 << 16)):
        monkeypatch.setattr("seqmill.pipelines.full_pass.unit_bytes_for", lambda _, n=unit_bytes: n)
        own = untrained(f"{workers}.model", tasks=["a", "b"], temperature=3, sample_bytes=30_000)
        tasks = [text_task("a", own, lines), text_task("b", own, language(GREEK))]
        train_vocabularies(tasks, workers=workers)
        models.append(own.content)

    assert models[0] == models[1]


def test_counts_sent_by_value_as_on_a_cluster_give_the_same_bytes(
    tmp_path, text_task, language, monkeypatch
):
    monkeypatch.setattr("seqmill.learning.word_counts._INPUT_BYTES_PER_PART", 5000)
    models = []
    for spill in (True, False):
        monkeypatch.setattr(
            "seqmill.pipelines.full_pass.new_job",
            lambda *args, choice=spill, **options: new_job(*args, **options | {"spill": choice}),
        )
        training = {"tasks": "a", "size": 100, "model_type": "bpe"}
        own = SentencePieceVocabulary(tmp_path / f"{spill}.model", train=training)
        train_vocabularies([text_task("a", own, language())])
        models.append(own.content)

    assert models[0] == models[1]


@pytest.mark.parametrize(
    "options", [{"byte_fallback": True, "size": 400}, {"keep_whitespace": True}]
)
def test_a_model_can_keep_newlines_and_indents(untrained, text_task, language, options):
    own = untrained(**options)
    indent = Map(lambda example: {"text": f"{example['text']}\n        {example['text']}\n"})
    train_vocabularies([text_task("a", own, language(), [indent])])

    code = " abc\r\n\n        def\tab  \n"
    assert own.decode(own.encode(code)) == code
    assert {"▁" * 7, "▁" * 8} & set(pieces(own))
