"""The compiled SentencePiece tokenizer must give the library's ids, always."""

import concurrent.futures
import itertools
import random
import tracemalloc
from pathlib import Path

import numpy as np
import pyarrow as pa
import pytest
import sentencepiece
from huggingface_hub import hf_hub_download
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from sentencepiece.sentencepiece_model_pb2 import ModelProto

from seqmill import compiling, pipelines
from seqmill.errors import DataError
from seqmill.vocabularies import SentencePieceVocabulary, sentencepiece_model
from seqmill.vocabularies.sentencepiece_model import Model
from seqmill.vocabularies.wordwise import encoder, word_table
from seqmill.vocabularies.wordwise import rows as row_kernels
from tests.small_tasks import shard_bytes, text_task, write_lines

Piece = ModelProto.SentencePiece
CHECK_SAMPLE = Model._check_sample

AS_WRITTEN = {"normalization_rule_name": "identity", "remove_extra_whitespaces": False}
MODELS = {
    "default": {},
    "byte fallback": {"byte_fallback": True},
    "llama": AS_WRITTEN
    | {"byte_fallback": True, "split_digits": True, "allow_whitespace_only_pieces": True},
    "gemma": AS_WRITTEN
    | {"byte_fallback": True, "add_dummy_prefix": False, "user_defined_symbols": "\n,\n\n,▁▁,▁▁▁"},
    "identity": {"normalization_rule_name": "identity"},
    "case folding": {"normalization_rule_name": "nfkc_cf"},
    "pieces across words": {"split_by_whitespace": False, "split_by_unicode_script": False},
    "space as suffix": {"treat_whitespace_as_suffix": True},
    "symbols": {"user_defined_symbols": "2<de>,<d,a▁l,ka mi,☃!", "control_symbols": "<c>,§"},
    "symbols as written": AS_WRITTEN | {"user_defined_symbols": "a▁l,ka mi,▁Q"},
    "suffix as written": AS_WRITTEN | {"treat_whitespace_as_suffix": True},
    "unknown letters": AS_WRITTEN | {"character_coverage": 0.98},
}
AWKWARD = [
    *[" ", " ", "  ", "     ", "\t", "\n", "\n\n", "\r\n", "\0", "\xa0", "\u3000", "▁", "\ufeff"],
    *[
        "ka",
        "lo",
        "mi",
        "the",
        "a",
        "l",
        "e",
        "\u0301",
        "é",
        "日本",
        "語",
        "20",
        "1",
        "Q",
        "’",
        ", ",
    ],
    *["2<de>", "<d", "<c>", "§", "<s>", "<unk>", "<0x41>", "☃", "!", "😀", "\U0010ffff", "ﬁ", "¨"],
    *["\ufdfa", "\u1100", "\u1161", "\u200b", "\x01", "\ufffd", "\u0323", "<extra_id_1>", "=" * 70],
]
ROWS = st.lists(st.lists(st.sampled_from(AWKWARD) | st.characters(codec="utf-8")).map("".join))
TRIPLES = [a + b + c for a in AWKWARD[::3] for b in AWKWARD for c in AWKWARD[::2]]
EITHER_TYPE = pytest.mark.parametrize("model_type", ["unigram", "bpe"])


@pytest.fixture(autouse=True)
def by_library(monkeypatch):
    """Compiles for batches of any size, unchecked. Lists the rows that still reach the library."""
    seen, encode = [], Model._encode_by_library

    def spy(model, texts):
        seen.extend(texts.to_pylist())
        return encode(model, texts)

    monkeypatch.setattr(compiling, "_expected_bytes", 1 << 40)
    monkeypatch.setattr(sentencepiece_model, "SMALLEST_WORDWISE_BATCH", 0)
    monkeypatch.setattr(Model, "_check_sample", lambda *_: None)
    monkeypatch.setattr(Model, "_encode_by_library", spy)
    sentencepiece_model.load_model.cache_clear()
    yield seen
    sentencepiece_model.load_model.cache_clear()


@pytest.fixture
def compare(encode_all):
    """Makes a function that checks rows against the library under one model."""

    def compare(path, extra_ids=0):
        proto = ModelProto.FromString(Path(path).read_bytes())
        for number in reversed(range(extra_ids)):
            proto.pieces.add(piece=f"▁<extra_id_{number}>", type=Piece.USER_DEFINED)
        library = sentencepiece.SentencePieceProcessor(model_proto=proto.SerializeToString())
        vocabulary = SentencePieceVocabulary(path, extra_ids)

        def check(rows):
            found, expected = encode_all(vocabulary, rows), library.encode(rows, num_threads=1)
            pairs = zip(rows, found, expected, strict=True)
            assert [row[:200] for row, ours, theirs in pairs if ours != theirs][:3] == []
            return found

        return check

    return compare


@pytest.fixture
def edit(tmp_path):
    """Saves a model as a function has changed it."""

    def edit(path, change):
        change(proto := ModelProto.FromString(path.read_bytes()))
        (tmp_path / "edited.model").write_bytes(proto.SerializeToString())
        return tmp_path / "edited.model"

    return edit


def check_random_text(check, examples):
    def test(rows):
        check(rows)

    options = {"derandomize": True, "deadline": None, "suppress_health_check": HealthCheck}
    settings(max_examples=examples, **options)(given(ROWS)(test))()


@EITHER_TYPE
@pytest.mark.parametrize("options", MODELS.values(), ids=MODELS)
def test_awkward_text_gets_the_librarys_ids(
    train, sentences, compare, by_library, model_type, options
):
    check = compare(train(model_type, **options), extra_ids=2)
    check([*sentences, *AWKWARD, "", *TRIPLES, "".join(TRIPLES[::7])])
    assert by_library == []


@pytest.mark.parametrize("options", MODELS.values(), ids=MODELS)
def test_bpe_goes_word_by_word_without_compiled_code_too(
    train, sentences, compare, by_library, monkeypatch, options
):
    monkeypatch.setenv("NUMBA_DISABLE_JIT", "1")
    compare(train("bpe", **options), extra_ids=2)([*sentences, *AWKWARD, "", *TRIPLES[::5]])
    assert by_library == []


def made_up_model(rng):
    """Pieces, scores and options that no trainer would choose."""
    proto, letters = ModelProto(), "aabbc▁▁ é😀\U0010fffd語\ufffd"
    trainer, spec = proto.trainer_spec, proto.normalizer_spec
    trainer.model_type = rng.choice([trainer.UNIGRAM, trainer.BPE])
    trainer.byte_fallback, trainer.treat_whitespace_as_suffix = rng.choices([False, True], k=2)
    flags = rng.choices([False, True], k=3)
    spec.add_dummy_prefix, spec.remove_extra_whitespaces, spec.escape_whitespaces = flags
    names = {"".join(rng.choices(letters, k=rng.choice([1, 2, 2, 3, 7]))): 0 for _ in range(60)}
    kinds = rng.choices([Piece.NORMAL, Piece.USER_DEFINED, Piece.CONTROL], [10, 1, 1], k=60)
    scale = rng.choice([1, 100, 1e6])
    for name, kind in zip(names, [Piece.UNKNOWN, *kinds], strict=False):
        score = scale * rng.choice([-1.1 * len(name), -9 * rng.random(), rng.random(), 0])
        proto.pieces.add(piece=name, type=kind, score=score)
    for byte in range(256 * trainer.byte_fallback):
        proto.pieces.add(piece=f"<0x{byte:02X}>", type=Piece.BYTE)
    return proto, [*letters, *names, *"  x\0"]


@pytest.mark.parametrize("disable_jit", ["0", "1"])
def test_made_up_models(compare, monkeypatch, tmp_path, disable_jit):
    monkeypatch.setenv("NUMBA_DISABLE_JIT", disable_jit)
    for seed in range(40):
        proto, parts = made_up_model(rng := random.Random(seed))
        (path := tmp_path / f"{seed}.model").write_bytes(proto.SerializeToString())
        compare(path)(["".join(rng.choices(parts, k=k)) for k in [0, 1, 2, 3, 8, 40] * 5 + [999]])


@pytest.mark.full
@EITHER_TYPE
@pytest.mark.parametrize("options", MODELS.values(), ids=MODELS)
def test_any_text_gets_the_librarys_ids(train, compare, model_type, options):
    check_random_text(compare(train(model_type, **options), extra_ids=2), 30)


@EITHER_TYPE
@pytest.mark.parametrize("flags", itertools.product([False, True], repeat=4), ids=str)
def test_every_combination_of_the_options_for_spaces(train, compare, edit, model_type, flags):
    def change(proto):
        spec = proto.normalizer_spec
        spec.add_dummy_prefix, spec.remove_extra_whitespaces, spec.escape_whitespaces = flags[:3]
        proto.trainer_spec.treat_whitespace_as_suffix = flags[3]
        proto.pieces.add(piece="a l", score=-1)
        proto.pieces.add(piece=" Q ", type=Piece.USER_DEFINED)
        next(piece for piece in proto.pieces if piece.piece == "▁").piece = "♞"

    parts = ["", " ", "▁", "\x01", "\u3000", "¨", "a", "l", "Q"]
    check = compare(edit(train(model_type, byte_fallback=True), change))
    check(list(map("".join, itertools.product(parts, repeat=3))))


@pytest.mark.parametrize("scale", [1, 30, 3000])
@pytest.mark.parametrize("byte_fallback", [False, True])
def test_ties_are_settled_as_the_running_score_settles_them(
    train, compare, edit, scale, byte_fallback
):
    """Scores in proportion to length make all paths tie, but for noise of every magnitude."""
    rng = random.Random(scale)

    def change(proto):
        for piece in proto.pieces:
            noise = rng.choice([0, 1, -1]) * 10 ** -rng.uniform(1, 6)
            piece.score = -1.7 * scale * len(piece.piece) + noise

    words = ["".join(rng.choices(["ka", "lo", "mi", "the", "an", "☃"], k=4)) for _ in range(50)]
    document = " ".join(rng.choices(words, k=20_000))  # its score is reset at least twice
    check = compare(edit(train("unigram", byte_fallback=byte_fallback), change), extra_ids=2)
    whole, *_ = check(
        [document, document.replace(" ", ""), document.replace(" ka", " <extra_id_1>")]
    )
    word_by_word = [id_ for ids in check(document.split()) for id_ in ids]
    assert whole != word_by_word  # or a plain cache of words would pass this test


def test_bpe_takes_the_leftmost_of_equal_merges_and_ranks_zero_above_minus_zero(
    train, sentences, compare, edit
):
    def change(proto):
        for number, piece in enumerate(proto.pieces):
            piece.score = [0.0, -0.0, -1.0, 2.0][number % 4]

    compare(edit(train(), change))(sentences)


@pytest.mark.full
@pytest.mark.parametrize(
    ("repository", "file"),
    [
        ("google-t5/t5-small", "spiece.model"),
        ("FacebookAI/xlm-roberta-base", "sentencepiece.bpe.model"),
    ],
)
def test_public_models(compare, by_library, repository, file):
    check = compare(hf_hub_download(repository, file), extra_ids=100)
    check_random_text(check, 100)
    check([f"e{chr(point)}\u0301" for point in range(0x20000) if not 0xD800 <= point < 0xE000])
    modules = sorted(Path(random.__file__).parent.glob("*.py"))
    documents = [path.read_text("utf-8") for path in modules]
    check([*TRIPLES, *documents, "".join(documents[:40])])
    assert by_library == []


@EITHER_TYPE
def test_the_kernels_stay_inside_their_arrays(train, compare, monkeypatch, model_type):
    monkeypatch.setattr(compiling.Kernel, "__call__", compiling.Kernel.interpreted)
    monkeypatch.setattr(word_table, "MEMORY_BYTES", 2048)
    check = compare(train(model_type, byte_fallback=True), extra_ids=2)
    check(["".join(AWKWARD), "ka" * 100, "ka " * 200, "", "\U0010ffff"])
    check(["\ufdfa" * 10])
    check([""])


@EITHER_TYPE
def test_unknown_characters_fuse_within_a_row_but_not_across_rows(train, compare, model_type):
    check = compare(train(model_type, add_dummy_prefix=False))
    assert check(["☃♞☃", "", "♞", "♞♞"]) == [[0], [], [0], [0]]


@EITHER_TYPE
def test_rows_that_are_not_utf8_go_to_the_library(train, by_library, model_type):
    broken = [b"ka\xff", b"\x80", b"\xe8\xaa", b"\xc0\x80", b"\xed\xa0\x80", b"\xf4\x90\x80\x80"]
    rows = [b"kalo", *broken, b"mi"]
    path = train(model_type, byte_fallback=True)
    ids = SentencePieceVocabulary(path).encode_batch(pa.array(rows, pa.large_binary()))
    assert ids.to_lists() == sentencepiece.SentencePieceProcessor(str(path)).encode(rows)
    assert by_library == broken


def test_a_row_with_a_word_too_long_to_merge_goes_to_the_library(train, compare, by_library):
    compare(train())(["lo mi", "lo " + "ka" * 400, "the"])
    assert by_library == [b"lo " + b"ka" * 400]


@pytest.mark.parametrize(("model_type", "is_compiled"), [("unigram", True), ("bpe", False)])
def test_unused_pieces(train, sentences, compare, edit, by_library, model_type, is_compiled):
    def change(proto):
        for piece in proto.pieces[10::5]:
            piece.type = Piece.UNUSED

    compare(edit(train(model_type), change))(sentences)
    assert len(by_library) == (0 if is_compiled else len(sentences))


@pytest.mark.parametrize("model_type", ["word", "char"])
def test_other_types_of_model_stay_on_the_library(
    train, sentences, compare, by_library, model_type
):
    compare(train(model_type))(sentences)
    assert len(by_library) == len(sentences)


@EITHER_TYPE
def test_memory_is_bounded_and_forgetting_changes_no_id(train, compare, monkeypatch, model_type):
    monkeypatch.setattr(word_table, "MEMORY_BYTES", 20_000)
    check = compare(train(model_type))
    as_word = str.maketrans({"0": "ka", "1": "lo", "2": "mi", "3": "an"})
    check(["ka"])
    tracemalloc.start()
    for first in range(10_000, 20_000, 500):
        check([np.base_repr(n, 4).translate(as_word) for n in range(first, first + 500)])
    kept, _ = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert kept < 100_000  # all 10,000 words would take 500 kB


def test_threads_can_share_a_model(train, sentences, compare, monkeypatch):
    monkeypatch.setattr(word_table, "MEMORY_BYTES", 4096)
    check = compare(train("unigram"))
    with concurrent.futures.ThreadPoolExecutor(4) as pool:
        list(pool.map(check, [sentences * 3] * 16))


@pytest.mark.parametrize("longest_checked", [1 << 20, 20])
def test_a_difference_from_the_library_is_an_error(
    train, sentences, compare, monkeypatch, longest_checked
):
    monkeypatch.setattr(sentencepiece_model, "_SAMPLE_BYTES", 1000)
    monkeypatch.setattr(Model, "_check_sample", CHECK_SAMPLE)
    monkeypatch.setattr(sentencepiece_model, "_LONGEST_CHECKED_BYTES", longest_checked)
    compare(train())(sentences)
    monkeypatch.setattr(compiling.Kernel, "__call__", compiling.Kernel.interpreted)
    monkeypatch.setattr(row_kernels, "_fuse_unknowns", lambda unk_id, ids, first, stop: stop - 1)
    with pytest.raises(DataError, match=r"(?s)give different ids for the text.*NUMBA_DISABLE_JIT"):
        compare(train("unigram"))(sentences[:20])


def test_checks_go_on_and_stay_a_small_part_of_the_work(train, sentences, by_library, monkeypatch):
    monkeypatch.setattr(sentencepiece_model, "_SAMPLE_BYTES", 200)
    monkeypatch.setattr(Model, "_check_sample", CHECK_SAMPLE)
    vocabulary, texts = SentencePieceVocabulary(train()), pa.array(sentences, pa.large_string())
    for _ in range(100):
        vocabulary.encode_batch(texts)
    assert 0.001 < len(by_library) / (100 * len(sentences)) < 0.004


def test_a_build_writes_the_same_shards_either_way(
    train, sentences, by_library, monkeypatch, tmp_path
):
    source = write_lines(tmp_path / "t.txt", sentences)
    tasks = [text_task("t", source, vocabulary=SentencePieceVocabulary(train("unigram")))]
    pipelines.build(tasks, tmp_path / "small")
    assert len(by_library) == len(sentences)

    by_library.clear()
    monkeypatch.setattr(encoder, "_TO_LOAD", -(1 << 30))
    monkeypatch.setattr(encoder, "_TO_COMPILE", source.stat().st_size)
    sentencepiece_model.load_model.cache_clear()
    pipelines.build(tasks, tmp_path / "large")
    assert by_library == []
    assert shard_bytes(tmp_path / "large") == shard_bytes(tmp_path / "small") != {}
