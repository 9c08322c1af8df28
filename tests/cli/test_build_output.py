import json
import os
import pty
import re
import sys
import time

from seqmill.cli import progress
from seqmill.cli.progress import BuildDisplay
from tests.small_tasks import write_lines

SPEC = """
vocabularies: {words: {type: token_list, tokens: ["?", a], unknown_token: "?"}}
tasks:
  t:
    source: {type: tsv, columns: [targets, x], splits: {train: "*.tsv"}, on_bad_record: skip}
    output_features: {targets: words}
"""


def test_the_closing_table_has_the_counts_and_no_data(cli, tmp_path):
    write_lines(tmp_path / "\x1b[2J.tsv", ["a secret\t1", "secret", "a a\t2"])
    result = cli("build", write_lines(tmp_path / "s.yaml", [SPEC]), "--cache", tmp_path / "c")
    assert result.exit_code == 0
    assert re.search(r"^t +train +3 +1 +2 +4 +1 +0.0$", result.output, re.MULTILINE)
    assert r"1 bad records were skipped. The first is " in result.output
    assert r"\x1b[2J.tsv line 2" in result.output
    assert "25.0% of the tokens of targets are unknown" in result.output
    assert "secret" not in result.output


def show_progress(monkeypatch):
    clock = iter([0, 10, 20])
    monkeypatch.setattr(progress, "time", type("Clock", (), {"monotonic": clock.__next__}))
    with BuildDisplay() as display:
        display.total = 400_000_000
        display.progressed(0)
        display.progressed(100_000_000)


def test_progress_is_plain_lines_when_not_on_a_terminal(monkeypatch, capsys):
    show_progress(monkeypatch)
    assert capsys.readouterr().err == "starting\n100 of 400 MB, 10.0 MB/s, 30 s left\n"


def test_progress_is_a_bar_on_a_terminal(monkeypatch):
    screen, terminal = pty.openpty()
    monkeypatch.setenv("TERM", "xterm")
    with open(terminal, "w", encoding="utf-8") as stderr:
        monkeypatch.setattr(sys, "stderr", stderr)
        show_progress(monkeypatch)
        time.sleep(0.1)
        shown = os.read(screen, 100_000).decode()
    os.close(screen)
    assert "━" in shown
    assert "10.0 MB/s, 30 s left" in shown


def test_a_task_that_gets_no_share_of_train_is_named(cli, tmp_path):
    (tmp_path / "a.txt").write_text("a\n")
    splits = {"good": "train", "slip": "training", "quiz": "test", "exam": "test"}
    tasks = {
        name: {
            "source": {"type": "text", "splits": {split: "a.txt"}},
            "output_features": {"text": "main"},
        }
        for name, split in splits.items()
    }
    mixtures = {"all": ["good", "quiz"], "outer": ["all"], "scores": ["quiz", "exam"]}
    spec = {
        "vocabularies": {"main": {"type": "bytes"}},
        "tasks": tasks,
        "mixtures": {name: {"tasks": each, "default_rate": 1} for name, each in mixtures.items()},
    }
    (tmp_path / "spec.yaml").write_text(json.dumps(spec))
    for _ in range(2):
        output = cli("build", tmp_path / "spec.yaml", "--cache", tmp_path / "cache").stdout
        assert {line for line in output.splitlines() if "no share" in line} == {
            "note: task slip gets no share of train: it has training. Rename training to train.",
            "note: task quiz gets no share of train in all, outer: it has test.",
        }
