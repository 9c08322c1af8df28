import gzip
import json
import random
import shutil

import pytest

import seqmill
from seqmill import pipelines
from seqmill.building import runs, shuffle
from seqmill.learning.duplicates import items
from seqmill.pipelines import full_pass
from seqmill.transforms import ReadTask
from tests.learning.duplicates.prose import dropped, passages, records_task
from tests.small_models import chat, save_model
from tests.small_tasks import numbered, shard_bytes, text_task, texts, write_lines


def lines_task(folder, name, lines, **options):
    return text_task(name, write_lines(folder / f"{name}.txt", lines), shuffle=False, **options)


def samples(cache, task):
    found = json.loads((cache / task / "dropped.json").read_text())
    return [(each["reason"], each["dropped"]["place"], each["matched"]["place"]) for each in found]


@pytest.fixture(scope="module")
def corpus(tmp_path_factory):
    """Three files, one of them compressed, in which most lines occur several times."""
    folder, lines = tmp_path_factory.mktemp("exact"), random.Random(0).choices(passages(8), k=6000)
    write_lines(folder / "a.txt", lines[:2000])
    (folder / "b.txt.gz").write_bytes(gzip.compress("\n".join(lines[2000:4000]).encode()))
    write_lines(folder / "c.txt", lines[4000:])
    splits = {"train": folder / "*.txt*", "validation": write_lines(folder / "dev", ["x", "x"])}
    task = text_task("t", splits, deduplicate="exact", shuffle=False)
    pipelines.build([task], folder / "cache")
    return task, lines, folder / "cache"


def test_the_first_of_each_text_stays_as_with_a_plain_set(corpus):
    _, lines, cache = corpus
    assert texts(cache, "t") == list(dict.fromkeys(lines))
    assert dropped(cache, "t") == {"duplicate": len(lines) - len(set(lines))}
    assert texts(cache, "t", "validation") == ["x", "x"]
    assert pipelines.verify(cache) == ["t"]


@pytest.mark.parametrize(("spill", "workers"), [(True, 1), (False, 1), (True, 2)])
@pytest.mark.full
def test_the_result_does_not_depend_on_how_work_is_divided(
    corpus, build, monkeypatch, spill, workers
):
    def small_job(*args, new_job=full_pass.new_job, **_):
        return new_job(*args, spill=spill, unit_bytes=20_000)

    monkeypatch.setattr(full_pass, "new_job", small_job)
    for module in (runs, shuffle, items):
        monkeypatch.setattr(module, "RUN_BYTES", 8000)
    monkeypatch.setattr(shuffle, "FAN_OUT", 3)  # so that both shuffles take two rounds
    task, _, expected = corpus
    cache = build(task, unit_bytes=7000, workers=workers)
    assert shard_bytes(cache) == shard_bytes(expected)
    assert samples(cache, "t") == samples(expected, "t")


def test_texts_are_compared_after_the_steps_and_outputs_of_one_record_apart(build, tmp_path):
    def words(example):
        return [{"text": word} for word in example["text"].lower().split()]

    task = lines_task(tmp_path, "t", ["b A b", "c a", "D d B"], steps=[words], deduplicate="exact")
    assert texts(build(task), "t") == ["b", "a", "c", "d"]


PAIRS = [("ab", "c"), ("a", "bc"), ("c", "ab"), ("ab", "d"), ("ab", "c")]


@pytest.mark.parametrize(("features", "kept"), [((), [0, 1, 2, 3]), ("inputs", [0, 1, 2])])
@pytest.mark.full
def test_all_features_count_unless_some_are_named(build, stored, tmp_path, features, kept):
    rows = [{"inputs": a, "targets": b, "n": n} for n, (a, b) in enumerate(PAIRS)]
    options = {"deduplicate": {"features": features}, "passthrough": {"n": "int64"}}
    cache = build(records_task(tmp_path, "t", {"train": rows}, **options))
    assert [each["n"] for each in stored(cache, "t")] == kept


@pytest.mark.full
def test_ready_ids_are_compared_too(build, stored, tmp_path):
    ids = {"ids": seqmill.Feature(seqmill.PassThroughVocabulary(100), add_eos=False)}
    rows = [{"ids": each} for each in ([1, 23], [12, 3], [1, 23])]
    task = records_task(tmp_path, "t", {"train": rows}, features=ids, deduplicate="exact")
    assert [each["ids"] for each in stored(build(task), "t")] == [[1, 23], [12, 3]]


@pytest.mark.full
def test_conversations_are_compared_by_their_messages(build, stored, tmp_path):
    vocabulary = seqmill.HuggingFaceVocabulary(save_model(tmp_path / "model"))
    features = {"targets": seqmill.Feature(vocabulary, chat="messages")}
    reordered = [dict(reversed(message.items())) for message in chat("a", "b")]
    system = {"role": "system", "content": "a"}
    chats = [chat("a", "b"), chat("a", "c"), reordered, [system, *chat("a", "b")]]
    rows = [{"messages": each, "n": n} for n, each in enumerate(chats)]
    options = {"deduplicate": "exact", "passthrough": {"n": "int64"}}
    task = records_task(tmp_path, "t", {"train": rows}, (), features, **options)
    assert [each["n"] for each in stored(build(task), "t")] == [0, 1, 3]


@pytest.mark.full
def test_a_bad_record_is_no_first_copy(build, tmp_path):
    rows = [{"targets": "a"}, {"targets": "a", "n": 1}, {"n": 2}, {"n": 3}]
    options = {"passthrough": {"n": "int64"}, "source": {"on_bad_record": "skip"}}
    task = records_task(
        tmp_path, "t", {"train": rows}, (), ["targets"], deduplicate="exact", **options
    )
    assert texts(cache := build(task), "t") == ["a"]
    assert dropped(cache, "t") == {"bad field n": 1, "bad field targets": 2}


def test_against_drops_what_other_tasks_hold_in_any_split(build, tmp_path):
    splits = {name: write_lines(tmp_path / name, [name, "both"]) for name in ("train", "test")}
    web = ["own", "test", "train", "own", "train"]
    cache = build(
        text_task("books", splits, shuffle=False),
        lines_task(tmp_path, "web", web, deduplicate={"against": "books"}),
    )
    assert (texts(cache, "web"), texts(cache, "books")) == (["own"], ["train", "both"])
    assert dropped(cache, "web") == {"duplicate": 2, "duplicate of books": 2}
    web_line = f"{tmp_path}/web.txt line"
    assert sorted(samples(cache, "web")) == [
        ("duplicate", f"{web_line} 4", f"{web_line} 1"),
        ("duplicate", f"{web_line} 5", f"{web_line} 3"),
        ("duplicate of books", f"{web_line} 2", f"{tmp_path}/test line 1"),
        ("duplicate of books", f"{web_line} 3", f"{tmp_path}/train line 1"),
    ]


FAMILY = """
vocabularies: {bytes: {type: bytes}}
tasks:
  web:
    for_each: {month: "crawl/*"}
    source: {type: text, splits: {train: "crawl/${month}"}}
    preprocessors: [{rekey: {targets: text}}]
    output_features: {targets: bytes}
    deduplicate: {against: web}
"""


@pytest.mark.full
def test_a_member_of_a_family_gives_way_to_earlier_members(tmp_path):
    spec, cache = write_lines(tmp_path / "spec.yaml", [FAMILY]), tmp_path / "cache"
    for month, lines in {"01": "ab", "02": "bc"}.items():
        write_lines(tmp_path / "crawl" / month / "a.txt", lines)
    pipelines.build(spec, cache)
    write_lines(tmp_path / "crawl/03/a.txt", "acd")
    assert pipelines.build(spec, cache).built == ["web_03"]
    assert [sorted(texts(cache, f"web_0{n}")) for n in "123"] == [["a", "b"], ["c"], ["d"]]


class Preparations(pipelines.BuildObserver):
    def __init__(self):
        self.work = []

    def preparing(self, work):
        self.work.append(work)


@pytest.mark.full
def test_a_change_to_a_named_task_rebuilds_those_that_depend_on_it(tmp_path):
    def rebuild(steps=(), cache="cache", **options):
        books, observer = text_task("books", tmp_path / "books.txt", steps), Preparations()
        result = pipelines.build([books, web], tmp_path / cache, observer=observer, **options)
        return result.built, len(observer.work), texts(tmp_path / cache, "web")

    web = lines_task(tmp_path, "web", "abc", deduplicate={"against": "books"})
    write_lines(tmp_path / "books.txt", "a")
    assert rebuild() == (["books", "web"], 1, ["b", "c"])
    write_lines(tmp_path / "books.txt", "a")
    assert rebuild() == ([], 0, ["b", "c"])
    write_lines(tmp_path / "books.txt", "B")
    assert rebuild(dry_run=True) == ([], 0, ["b", "c"])
    assert rebuild(only="web") == (["web"], 1, ["a", "b", "c"])
    lower = [lambda example: {"text": example["text"].lower()}]
    assert rebuild(lower) == (["books", "web"], 1, ["a", "c"])
    shutil.move(tmp_path / "cache", tmp_path / "moved")
    shutil.rmtree(tmp_path / "moved/web")
    assert rebuild(lower, "moved") == (["web"], 0, ["a", "c"])
    next(tmp_path.glob("moved/_seqmill/duplicates/*/*.run")).unlink()
    assert rebuild(lower, "moved") == ([], 1, ["a", "c"])
    # A reader that has the spec accepts the cache.
    assert seqmill.open_cache(
        tmp_path / "moved", [text_task("books", tmp_path / "books.txt", lower), web]
    ).get_dataset("web")


@pytest.mark.full
def test_a_bad_named_task_fails_only_those_that_depend_on_it(tmp_path):
    books = lines_task(tmp_path, "books", "a", steps=[lambda example: example["nothing"]])
    web = lines_task(tmp_path, "web", "ab", deduplicate={"against": "books"})
    news = lines_task(tmp_path, "news", "aab", deduplicate="exact")
    with pytest.raises(pipelines.TasksFailed) as raised:
        pipelines.build([books, web, news], tmp_path / "cache")
    assert raised.value.result.built == ["news"]
    assert "books.txt line 1" in raised.value.result.failed["web"]
    assert texts(tmp_path / "cache", "news") == ["a", "b"]


@pytest.mark.full
def test_steps_that_give_other_examples_the_second_time_fail_the_task(tmp_path):
    def keep_until_listed(example):
        is_listed = any((tmp_path / "cache").glob("_seqmill/duplicates/*/record.json"))
        return [] if is_listed and example["text"] == "a" else [example]

    task = lines_task(tmp_path, "t", "aab", steps=[keep_until_listed], deduplicate="exact")
    with pytest.raises(pipelines.TasksFailed, match="but the build met only 0 of them"):
        pipelines.build([task], tmp_path / "cache")


@pytest.mark.parametrize(
    ("against", "message"),
    [
        ({"a": "b", "b": "c", "c": "a"}, r"cycle: \w -> \w -> \w -> \w"),
        ({"a": "a"}, "cycle: a -> a"),
        ({"a": "nothing"}, "task a: unknown task or mixture 'nothing'"),
    ],
)
def test_cycles_and_unknown_names_are_refused(build, tmp_path, against, message):
    tasks = [lines_task(tmp_path, k, "x", deduplicate={"against": v}) for k, v in against.items()]
    with pytest.raises(seqmill.SpecError, match=message):
        build(*tasks)
    assert not (tmp_path / "cache").exists()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"deduplicate": True}, "'exact' or 'near'"),
        ({"deduplicate": {"threshold": 0.9}}, "is for `method: near`"),
        ({"deduplicate": {"method": "near", "threshold": 80}}, "threshold"),
        ({"deduplicate": {"features": "target"}}, "Did you mean 'targets'"),
        ({"deduplicate": {"agianst": "b"}}, "Did you mean 'against'"),
        ({"remove_overlap": {"words": 8}}, "'tasks' is required"),
    ],
)
def test_mistaken_options_are_explained(tmp_path, options, message):
    with pytest.raises(seqmill.SpecError, match=message):
        lines_task(tmp_path, "t", "x", **options)


def test_what_reads_a_source_directly_refuses_to_leave_duplicates_in(corpus):
    task = seqmill.current_spec().add(corpus[0])
    for read in (lambda: ReadTask(task), lambda: task.get_dataset(use_cached=False)):
        with pytest.raises(seqmill.SpecError, match="which only a build applies"):
            read()
    assert len(list(task.get_dataset(split="validation", use_cached=False, shuffle=False))) == 2


@pytest.mark.full
def test_a_million_copies_make_no_hot_key(build, tmp_path, monkeypatch):
    def counting(self, items_, add=items.Outbox.add):
        sent.extend(items_["key"].tolist() if items_.dtype == items.ENTRY else ())
        return add(self, items_)

    sent = []
    monkeypatch.setattr(items.Outbox, "add", counting)
    lines = ["the same text"] * 1_000_000 + numbered(3)
    cache = build(lines_task(tmp_path, "t", lines, deduplicate="exact"), workers=1)
    assert texts(cache, "t") == ["the same text", *numbered(3)]
    assert 4 <= len(sent) < 100  # one for each batch
