"""Prompts, chats, scripts without spaces, numbers and code: what must go, and what must stay."""

import random

import numpy as np
import pyarrow as pa
import pytest

import seqmill
from seqmill import pipelines
from seqmill.columns.batch import Batch
from seqmill.learning.duplicates.texts import texts_of
from seqmill.learning.duplicates.words import split_words
from tests.learning.duplicates.prose import passages, records_task
from tests.small_tasks import BYTES, text_task, texts, write_lines

PROMPTS, OWN = passages(20)[:3], passages(9)[100:200]
ARTICLE = passages(100)[30]


def letters(first, last, count):
    return "".join(map(chr, random.Random(0).choices(range(first, last), k=count)))


HAN, THAI = letters(0x4E00, 0x6000, 80), letters(0xE01, 0xE2E, 160)

# The evaluation examples, the training examples that leak them, and those that do not.
OVERLAPS = {
    "mixed_prompts": (
        [f"{PROMPTS[n % 3]} {OWN[n]}" for n in range(36)],
        [OWN[0], f"{PROMPTS[2]} {OWN[1]}"],
        [f"{prompt} {OWN[50]}" for prompt in PROMPTS],
    ),
    "one_article": ([f"{ARTICLE} {each}" for each in OWN[:3]], [ARTICLE], [OWN[50]]),
    "article_among_others": (
        [*(f"{ARTICLE} {each}" for each in OWN[:12]), *OWN[12:30]],
        [ARTICLE],
        [OWN[50]],
    ),
    "han": ([HAN[:60], HAN[60:66]], [HAN[5:31]], [HAN[5:30], HAN[60:]]),
    "thai": ([THAI[:100], THAI[100:112]], [THAI[5:57]], [THAI[5:56], THAI[100:]]),
    "no_words": (["", "?!"], [], ["", "?!", OWN[0]]),
}
DISTINCT = ["1.5", "15", "12 + 3", "1 + 23", "x[:-1]", "x[::1]", "a <<= b;", "a >>= b;"]


@pytest.fixture(scope="module")
def cache(tmp_path_factory):
    folder = tmp_path_factory.mktemp("kinds")

    def task(name, splits, steps=(), **options):
        rows = {split: [{"targets": text} for text in each] for split, each in splits.items()}
        return records_task(folder, name, rows, steps, ["targets"], **options)

    tasks = [
        task(name, {"train": leaks + clean, "test": test}, remove_overlap=name)
        for name, (test, leaks, clean) in OVERLAPS.items()
    ]
    template = [seqmill.Template({"targets": f"{PROMPTS[0]} {{targets}}"})]
    tasks.append(task("one", {"train": OWN[:3], "test": OWN[:1]}, template, remove_overlap="one"))
    tasks.append(task("symbols", {"train": [*DISTINCT, "1,5", "x[:-1]"]}, deduplicate="near"))
    template = [seqmill.Template({"targets": f"{ARTICLE} {{targets}}"})]
    tasks.append(task("prompted", {"train": OWN[:5] * 2}, template, deduplicate="near"))
    pipelines.build(tasks, folder / "cache")
    return folder / "cache"


@pytest.mark.parametrize("name", OVERLAPS)
def test_only_the_leaks_go(cache, name):
    assert texts(cache, name) == OVERLAPS[name][2]


def test_the_template_of_a_single_example_is_boilerplate(cache):
    assert texts(cache, "one") == [f"{PROMPTS[0]} {each}" for each in OWN[1:3]]


def test_a_long_template_does_not_make_examples_near(cache):
    assert texts(cache, "prompted") == [f"{ARTICLE} {each}" for each in OWN[:5]]


@pytest.mark.parametrize("column", [list, pa.array])
def test_nor_does_a_system_prompt(column):
    chat = [{"role": "system", "content": ARTICLE}, {"role": "user", "content": "Hello"}]
    task = text_task("t", __file__)
    batch = Batch.at(0, np.arange(1), dict.fromkeys(task.stored_features, column([chat])))
    assert texts_of(task, batch, seqmill.Deduplicate("near"))[0].to_pylist() == ["Hello"]


def test_numbers_and_code_are_not_near_by_their_letters_alone(cache):
    assert texts(cache, "symbols") == DISTINCT


def test_a_chat_has_the_words_of_its_messages_and_only_exact_sees_roles():
    chats = [
        [{"role": "user", "content": "Who wrote Hamlet?"}, {"role": role, "content": "He did."}]
        for role in ("assistant", "user")
    ]
    task = text_task("t", __file__)
    batch = Batch.at(0, np.arange(2), dict.fromkeys(task.stored_features, chats))
    plain = split_words(pa.array(["Who wrote Hamlet? He did."] * 2, pa.large_string()))
    assert split_words(*texts_of(task, batch)).hashes.to_lists() == plain.hashes.to_lists()
    (exact,) = texts_of(task, batch, seqmill.Deduplicate("exact"))
    assert exact[0] != exact[1]


def test_a_prompt_comes_before_its_completion(tmp_path):
    features = {"targets": seqmill.Feature(BYTES, prompt="q", completion="a")}
    task = records_task(tmp_path, "t", {"train": []}, (), features)
    batch = Batch.at(0, np.arange(1), {"q": ["Who?"], "a": ["She."]})
    assert [each[0].as_py() for each in texts_of(task, batch)] == ["Who?", "She."]


@pytest.mark.full
def test_loss_masks_are_no_overlap(build, stored, tmp_path):
    rows = [{"targets": [*range(n, n + 80)], "mask": [0] * 40 + [1] * 40} for n in (5, 105, 205)]
    vocabulary = seqmill.PassThroughVocabulary(300)
    features = {"targets": seqmill.Feature(vocabulary, add_eos=False, loss_mask="mask")}
    splits = {"train": rows, "test": rows[:1]}
    task = records_task(tmp_path, "t", splits, (), features, remove_overlap="t")
    assert [each["targets"][0] for each in stored(build(task), "t")] == [105, 205]


def test_exact_against_a_task_that_could_never_match_is_refused(build, tmp_path):
    rows = {"train": [{"inputs": "a", "targets": "b"}]}
    pairs = records_task(tmp_path, "pairs", rows, deduplicate={"against": "lines"})
    with pytest.raises(seqmill.SpecError, match="no example can equal one of lines"):
        build(pairs, text_task("lines", write_lines(tmp_path / "a.txt", ["b"])))
    rows = {"train": [{"question": "a", "answer": "b"}]}
    with pytest.raises(seqmill.SpecError, match="do not pair up"):
        build(pairs, records_task(tmp_path, "lines", rows, (), ("question", "answer")))
