import json
import re

import pytest

import seqmill
from tests.small_models import records_task
from tests.small_tasks import BYTES, numbered, text_task, write_lines


def rows(result):
    return [" ".join(line.split()) for line in result.stdout.splitlines()]


@pytest.fixture
def cache(build, tmp_path):
    short = write_lines(tmp_path / "short.txt", ["ab"] * 90 + [""] * 10)
    long = write_lines(tmp_path / "long.txt", ["abcdef"] * 10)
    return build(
        text_task("short", {"train": short, "validation": short}),
        text_task("long", long, count_by="text"),
        seqmill.Mixture("all", ["short", "long"], {"by": "examples", "temperature": 2}),
    )


def test_the_tables_give_counts_lengths_drops_groups_and_shares(cli, cache):
    result = cli("show", cache, "--lengths", "targets=4", "--budget", "1.3K")
    assert result.exit_code == 0
    assert any(row.startswith("short train 100 10 90 180 1 ") for row in rows(result))
    assert set(rows(result)) >= {
        "long train targets 6.0 6 6 6 6 0.0%",
        "long train targets 4 100.0% 50.0%",
        "short train blank line 10 10.0%",
        "long train abcdef 10 100.0%",
        "short 90 9.487 75.0% 69.2% 900 3.333",
        "long 10 3.162 25.0% 30.8% 400 10",
    }


def test_a_task_that_lacks_the_split_is_said_to_be_left_out(cli, cache):
    shown = rows(cli("show", cache, "all", "--split", "validation"))
    assert {"long no validation split: left out", "short 90 9.487 100.0% 100.0%"} <= set(shown)


def test_json_holds_the_same_figures(cli, cache):
    data = json.loads(cli("show", cache, "all", "--json", "--samples", 1).stdout)
    train = data["tasks"]["short"]["splits"]["train"]
    assert (train["examples"], train["dropped"]) == (90, {"blank line": 10})
    assert train["samples"] == [
        {"ids": {"targets": [100, 101, 1]}, "text": {"targets": "ab"}, "columns": {}}
    ]
    shares = [each["example_share"] for each in data["mixtures"]["all"]["tasks"]]
    assert shares == pytest.approx([0.75, 0.25])


@pytest.mark.parametrize(
    ("removed", "said"),
    [
        ("manifest.json", "task long is not built"),
        ("train.tfrecord-00000-of-00001", "train.tfrecord-00000-of-00001"),
    ],
)
def test_a_broken_task_is_named_and_fails_only_what_needs_it(cli, cache, removed, said):
    (cache / "long" / removed).unlink()
    overview = cli("show", cache)
    assert overview.exit_code == 0
    assert {"long (cannot be read)", "short train blank line 10 10.0%"} <= set(rows(overview))
    assert said in overview.stderr
    assert "mixture all has no shares without long" in overview.stderr
    assert [cli("show", cache, name).exit_code for name in ("short", "long", "all")] == [0, 1, 1]


def test_a_rate_function_comes_from_the_spec(cli, build, tmp_path):
    write_lines(tmp_path / "a.txt", numbered(3))
    spec = tmp_path / "spec.py"
    spec.write_text(f"""
import seqmill
source = seqmill.TextLineDataSource({{"train": {str(tmp_path / "a.txt")!r}}})
seqmill.TaskRegistry.add("a", source, {{"text": seqmill.Feature(seqmill.ByteVocabulary())}})
seqmill.MixtureRegistry.add("all", ["a"], default_rate=lambda task: 7 * task.num_examples())
""")
    cache = build(spec)
    assert "with --spec" in cli("show", cache).stderr
    assert "a 3 21 100.0% 100.0%" in rows(cli("show", cache, "all", "--spec", spec))


def test_data_cannot_steer_the_terminal_and_skipped_records_are_located(cli, build, tmp_path):
    path = tmp_path / "a.txt"
    path.write_bytes("\x1b[2J\x9b[red]\u202e\n".encode() + b"\xff\n")
    source = seqmill.TextLineDataSource({"train": path}, on_bad_record="skip", max_bad_share=1)
    features = {"text": seqmill.Feature(seqmill.ByteVocabulary())}
    cache = build(seqmill.Task("a", source, features, count_by="text"))
    output = cli("show", cache, "--samples", 1).stdout
    assert output.count(r"\x1b[2J\x9b[red]\u202e") == 2
    assert "a.txt line 2" in output
    assert not set("\x1b\x9b\u202e") & set(output + cli("show", cache, "--json").stdout)


def test_mistaken_arguments_are_explained(cli, cache):
    for arguments, said in {
        ("shrot",): "Did you mean 'short'?",
        ("--split", "trian"): "Did you mean 'train'?",
        ("--lengths", "target=5"): "Did you mean 'targets'?",
        ("--lengths", "targets=0"): "inputs=512,targets=114",
        ("--budget", "lots"): "5e8 or 34B",
    }.items():
        result = cli("show", cache, *arguments)
        assert (result.exit_code, said in result.stderr) == (2, True), arguments


def test_a_group_from_the_data_takes_one_short_row(cli, build, tmp_path):
    lines = [json.dumps({"text": text}) for text in ("a\nb", "z" * 3000)]
    source = seqmill.JsonLinesDataSource({"train": write_lines(tmp_path / "a.jsonl", lines)})
    features = {"text": seqmill.Feature(seqmill.ByteVocabulary())}
    shown = rows(cli("show", build(seqmill.Task("a", source, features, count_by="text"))))
    assert r"a train a\nb 1 50.0%" in shown
    assert f"a train {'z' * 200}… (3,000 characters) 1 50.0%" in shown


def test_without_mixtures_a_budget_is_spent_on_each_task_alone(cli, build, tmp_path):
    cache = build(text_task("a", write_lines(tmp_path / "a.txt", ["abc"] * 5)))
    assert "a 5 1 100.0% 100.0% 60 3" in rows(cli("show", cache, "--budget", 60))


def views(cli, tmp_path, *arguments):
    """The rows that `show` prints, and the text of the report."""
    cli("report", *arguments, "--out", tmp_path / "page.html")
    page = re.sub(r"<[^>]*>", " ", (tmp_path / "page.html").read_text("utf-8"))
    return rows(cli("show", *arguments)), " ".join(page.split())


@pytest.mark.parametrize(
    ("too_long", "option"),
    [("split", "--language-model"), *((n, f"--too-long={n}") for n in ("trim", "split", "drop"))],
)
def test_shares_are_those_that_the_reader_delivers(cli, build, tmp_path, too_long, option):
    cache = build(
        text_task("lines", write_lines(tmp_path / "a.txt", ["ab"] * 60)),
        text_task("books", write_lines(tmp_path / "b.txt", ["b" * 199, "b" * 9] * 5)),
        seqmill.Mixture("all", ["lines", "books"], {"by": "examples"}),
    )
    options = {"too_long": too_long, "task_ids": True}
    dataset = seqmill.open_cache(cache).get_dataset("all", {"targets": 20}, num_epochs=1, **options)
    books = dataset.task_names.index("books")
    lengths = [(each["task_id"] == books, len(each["targets"])) for each in dataset]
    of_examples = sum(is_book for is_book, _ in lengths) / len(lengths)
    of_tokens = sum(is_book * n for is_book, n in lengths) / sum(n for _, n in lengths)
    delivered = f" {of_examples:.1%} {of_tokens:.1%}"

    shown, page = views(cli, tmp_path, cache, "--lengths", "targets=20", option)
    assert any(row.startswith("books") and row.endswith(delivered) for row in shown)
    assert delivered in page and "As delivered at targets=20" in page


def test_lengths_that_were_assumed_are_named(cli, build, tmp_path):
    path, steps = write_lines(tmp_path / "a.txt", ["a" * 999]), [seqmill.ConcatenateAndSplit()]
    cache = build(text_task("a", path, token_preprocessors=steps), seqmill.Mixture("all", ["a"]))
    note = "The lengths targets=512 are assumed. Give yours with --lengths."
    assert [note in each for each in views(cli, tmp_path, cache)] == [True, True]
    assert "assumed" not in cli("show", cache, "--lengths", "targets=100").stdout


def test_a_budget_gives_each_phase_and_the_epochs_of_the_whole_run(cli, build, tmp_path):
    path = write_lines(tmp_path / "a.txt", ["abc"] * 25)  # 100 tokens an epoch
    entries = [{"name": "a", "rate": 3}, {"name": "b", "rate": 1, "max_epochs": 6}]
    phases = [{"after_tokens": 1000, "rates": {"a": 1, "b": 1}}]
    mixture = seqmill.Mixture("all", entries, shares_of="tokens", phases=phases)
    cache = build(text_task("a", path), text_task("b", path), mixture)
    shown, page = views(cli, tmp_path, cache, "--budget", 2000)
    assert set(shown) >= {
        "a 25 3 75.0% 75.0% 1,400 14",
        "b 25 1 25.0% 25.0% 600 6",
        "b stops at 6 epochs; others share its part.",
        "Shares of all, split train, after 1,000 tokens",
        "b 25 1 50.0% 50.0%",
    }
    assert re.search("75.0% 75.0% 14 .* After 1,000 tokens .* 50.0% 50.0%", page)


def test_the_tokens_that_a_loss_mask_trains_on_are_counted(cli, build, tmp_path):
    feature = seqmill.Feature(BYTES, prompt="q", completion="a")
    cache = build(records_task(tmp_path / "t.jsonl", [{"q": "123456", "a": "7"}], feature))
    shown, page = views(cli, tmp_path, cache)
    assert "t, split train: the loss mask of targets trains on 2 tokens, 25.0%." in shown
    assert "trained on 25.0%" in page
