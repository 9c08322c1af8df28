import json
import random

import pytest

import seqmill
from seqmill import pipelines
from tests.learning.duplicates.prose import dropped, passages, records_task
from tests.small_tasks import all_files, text_task, texts, write_lines

INSTRUCTION = "Read the question below with care, think about it step by step, and then answer it:"
CLOSING = "Give nothing but the answer itself."
LONG = passages(30)[0]
QUESTIONS = {
    LONG: "yes",
    "Which river runs through the old town of Bern?": "the Aare",
    "Which country has fifty states and a long border with Canada?": "the United States of America",
    "Who wrote Hamlet?": "William Shakespeare",
    "What is it?": "no",
    "地球から月までの距離はおよそ何キロメートルですか": "三十八万",
}
TEMPLATE = [seqmill.Template({"inputs": f"{INSTRUCTION} {{q}} {CLOSING}", "targets": "{a}"})]


def rows_of(questions):
    return [{"q": question, "a": answer} for question, answer in questions.items()]


def words(text, start, stop):
    return " ".join(text.split()[start:stop])


LEAKS = [
    f"First this: {words(LONG, 5, 18).upper()}!",
    "Quiz night. which river runs through the old town of bern",
    "He asked: Who wrote Hamlet? William Shakespeare, of course.",
    "問題、地球から月までの距離はおよそ何キロメートルですか。",
]
CLEAN = [
    f"First this: {words(LONG, 5, 17)}!",
    "Which river runs through the old town of Basel?",
    f"{INSTRUCTION} Which one? {CLOSING}",
    "Yes, no, the Aare is not in the United States of America. What is it? No.",
    "Who wrote Hamlet?",
    words(LONG, 0, 7),  # these two have a run of 14 words only when taken together
    words(LONG, 7, 14),
]


@pytest.fixture(scope="module")
def spec(tmp_path_factory):
    folder = tmp_path_factory.mktemp("overlap")
    train = rows_of({"Which sea is salty?": "all", "Who wrote Hamlet?": "William Shakespeare"})
    splits = {"train": train, "test": rows_of(QUESTIONS)}
    web = write_lines(folder / "web.txt", [*LEAKS, *CLEAN, CLEAN[1], LEAKS[0]])
    return [
        records_task(folder, "quiz", splits, TEMPLATE, remove_overlap="quiz"),
        text_task("web", web, shuffle=False, remove_overlap=["quiz"], deduplicate="exact"),
        text_task("copy", write_lines(folder / "copy.txt", [CLEAN[0], CLEAN[0].lower(), "x"])),
    ]


@pytest.fixture(scope="module")
def cache(spec, tmp_path_factory):
    pipelines.build(spec, cache := tmp_path_factory.mktemp("cache"))
    return cache


def test_leaks_go_and_boilerplate_and_short_answers_do_not_count(cache):
    assert texts(cache, "web") == CLEAN
    assert dropped(cache, "web") == {"overlap with quiz/test": 5, "duplicate": 1}


def test_a_task_can_name_itself_and_only_train_loses_examples(cache):
    assert texts(cache, "quiz") == ["all"]
    assert texts(cache, "quiz", "test") == list(QUESTIONS.values())


def test_show_and_the_report_put_drops_beside_what_they_matched(cache, cli, tmp_path):
    shown = cli("show", cache, "web").output
    (row,) = [line for line in shown.splitlines() if "web.txt line 2 " in line]
    assert "overlap with quiz/test" in row and "quiz.test.jsonl line 2" in row
    assert "Bern" not in shown

    shown = cli("show", cache, "web", "--samples", 1).output
    assert f"web.txt line 2: '{LEAKS[1]}'" in shown and "old town of Bern?" in shown
    for samples in (0, 1):
        cli("report", cache, "--out", tmp_path / "report.html", "--samples", samples)
        page = (tmp_path / "report.html").read_text()
        assert "web.txt line 2, which matches" in page and "overlap with quiz/test" in page
        assert (LEAKS[1] in page) == bool(samples)


@pytest.mark.parametrize("run", [4, 13])
@pytest.mark.full
def test_long_examples_overlap_as_a_set_of_word_runs_says(build, tmp_path, run):
    def runs(text):
        return {words(text, at, at + run) for at in range(len(text.split()) - run + 1)}

    rng, (*evaluation, filler) = random.Random(0), passages(40)[:31]
    train = [
        f"{words(filler, 0, 3)} {words(rng.choice(evaluation), at, at + rng.randrange(1, 18))} {n}"
        for n in range(400)
        for at in [rng.randrange(35)]
    ]
    splits = {
        name: write_lines(tmp_path / name, lines)
        for name, lines in [("train", train), ("test", evaluation)]
    }
    task = text_task("t", splits, shuffle=False, remove_overlap={"tasks": "t", "words": run})
    forbidden = set().union(*map(runs, evaluation))
    expected = [each for each in train if not runs(each) & forbidden]
    assert 0 < len(expected) < 350
    assert texts(build(task), "t") == expected


@pytest.mark.full
def test_a_long_text_is_shown_where_it_overlaps(build, tmp_path):
    before, leak = passages(200)[5:7]
    lines = {"train": [f"{before} {words(leak, 150, 170)}", "x"], "test": [leak]}
    splits = {name: write_lines(tmp_path / name, each) for name, each in lines.items()}
    cache = build(text_task("t", splits, remove_overlap="t"))
    (sample,) = json.loads((cache / "t/dropped.json").read_text())
    assert sample["dropped"]["text"] == "…" + words(leak, 150, 170)
    assert sample["matched"]["text"].startswith(sample["dropped"]["text"])


def test_evaluation_data_must_exist_and_fit(build, spec, monkeypatch):
    web = text_task("more", __file__, remove_overlap="copy")
    with pytest.raises(seqmill.SpecError, match="names copy, which has no split but train"):
        build(spec[2], web)
    monkeypatch.setattr("seqmill.learning.duplicates.search.MOST_EVALUATION_BYTES", 100)
    with pytest.raises(seqmill.SpecError, match="MiB of evaluation data"):
        build(*spec)


@pytest.mark.parametrize("near", [False, pytest.param(True, marks=pytest.mark.full)])
def test_the_survey_counts_repeats_shared_examples_and_leaks(spec, near):
    figures = {(e.task, e.split): e for e in pipelines.measure_overlap(spec, near=near)}
    assert {key: (each.examples, each.repeats) for key, each in figures.items()} == {
        ("copy", "train"): (3, int(near)),
        ("quiz", "test"): (6, 0),
        ("quiz", "train"): (2, 0),
        ("web", "train"): (13, 2 + near),  # the first clean line is nearly the first leak
    }
    assert figures["copy", "train"].shared == {"web/train": 1}
    # Without its template, the Japanese question is nearly its leak.
    assert figures["quiz", "test"].shared == {"quiz/train": 1} | ({"web/train": 1} if near else {})
    leaks = figures["quiz", "test"]
    assert (leaks.in_training, leaks.in_training_by_task) == (4, {"quiz": 1, "web": 4})


SPEC = """
vocabularies: {bytes: {type: bytes}}
tasks:
  t:
    source: {type: text, splits: {train: train.txt, test: test.txt}}
    output_features: {text: bytes}
    deduplicate: exact
"""


@pytest.mark.full
def test_the_commands(cli, tmp_path):
    write_lines(tmp_path / "train.txt", [LONG, "a", "a", "a"])
    write_lines(tmp_path / "test.txt", [LONG, "b"])
    spec = write_lines(tmp_path / "spec.yaml", [SPEC])
    rows = [line.split() for line in cli("overlap", spec).output.splitlines()]
    assert ["t", "train", "4", "2", "50.0%"] in rows
    assert ["t", "test", "t/train", "1", "50.0%"] in rows
    assert ["t", "test", "1", "50.0%", "t", "1"] in rows
    test, _ = json.loads(cli("overlap", spec, "--json").output)["splits"]
    assert (test["split"], test["in_training"]) == ("test", 1)
    assert all_files(tmp_path) == {"train.txt", "test.txt", "spec.yaml"}

    for said in ("are listed", "are known already"):
        assert said in cli("deduplicate", spec, "--cache", tmp_path / "cache").output
    assert "Finding" not in cli("build", spec, "--cache", tmp_path / "cache").output
    assert dropped(tmp_path / "cache", "t") == {"duplicate": 2}
