"""A wildcard never puts one split's files into another."""

import gzip
import os

import pytest

from seqmill.errors import SpecError
from seqmill.sources import ParallelDataSource, TextLineDataSource


@pytest.fixture
def split_texts(read, write):
    for name in ("a", "b", "dev", "test"):
        write(f"data/{name}.txt", name)

    def split_texts(**splits):
        source = TextLineDataSource(splits)
        return [" ".join(read(source, split).column("text")) for split in splits], source.notes()

    return split_texts


@pytest.mark.parametrize("train", ["data/*.txt", "data", "**/*.txt", ["data/a.txt", "data/[b-z]*"]])
def test_train_leaves_out_the_files_of_other_splits(split_texts, train):
    texts, notes = split_texts(train=train, validation="./data/dev.txt", final="data/te*")
    assert texts == ["a b", "dev", "test"]
    assert notes == ["split train: left out because another split has it: data/dev.txt and 1 more."]


def test_a_link_and_a_compressed_copy_are_the_same_file(split_texts, write):
    os.symlink("data/dev.txt", "link")
    assert split_texts(train="data", validation="link")[0] == ["a b test", "dev"]
    write("data/a.txt.gz", gzip.compress(b"a"))
    assert split_texts(train="data/*.txt", validation="data/a.txt.gz")[0] == ["b dev test", "a"]


def test_an_evaluation_split_leaves_out_the_files_of_train(split_texts):
    texts, notes = split_texts(train="data/[ab].txt", validation="data/*")
    assert texts == ["a b", "dev test"]
    assert notes[0].startswith("split validation: left out")


@pytest.mark.parametrize(
    ("splits", "expected"),
    [
        ({"train": "data/a.txt", "validation": "data/a.txt"}, ["a", "a"]),
        ({"train": "data/[ab]*", "validation": "data/[ab]*"}, ["a b", "a b"]),
        ({"train": ["data/[ab]*", "data/dev.txt"], "validation": "data/d*"}, ["a b dev", "dev"]),
        ({"train": "data/[ab]*", "all": "data"}, ["a b", "a b dev test"]),
    ],
)
def test_files_named_for_both_on_purpose_stay_in_both(split_texts, splits, expected):
    texts, (note,) = split_texts(**splits)
    assert texts == expected
    assert "also read for train" in note


def test_a_train_split_with_nothing_of_its_own_is_refused(split_texts):
    with pytest.raises(SpecError, match="every file that it matches belongs to another split"):
        split_texts(train="data/d*", validation="data/dev.txt")


def test_train_can_be_read_while_another_split_is_missing(split_texts, read):
    assert len(read(TextLineDataSource({"train": "data", "validation": "missing"})).rows) == 4


def test_held_out_splits_get_no_file_of_another_split(split_texts, read):
    shares = {"train": 1, "validation": 1}
    source = TextLineDataSource({"train": "data", "test": "data/test.txt"}, hold_out=shares)
    texts = read(source).column("text") + read(source, "validation").column("text")
    assert sorted(texts) == ["a", "b", "dev"]


def test_parallel_files_of_another_split_are_left_out(read, write):
    for name in ("news.en", "news.de", "dev.en", "dev.de"):
        write(name, name)
    train, dev = {"inputs": "*.en", "targets": "*.de"}, {"inputs": "dev.de", "targets": "dev.en"}
    source = ParallelDataSource({"train": train, "validation": dev})
    assert read(source).rows == [{"inputs": "news.en", "targets": "news.de"}]


def test_the_build_says_what_it_left_out(split_texts, write):
    from typer.testing import CliRunner

    from seqmill.cli.main import app

    source = "{type: text, splits: {train: data, validation: data/dev.txt}}"
    task = f"{{source: {source}, output_features: {{text: b}}}}"
    write("spec.yaml", f"vocabularies: {{b: {{type: bytes}}}}\ntasks: {{t: {task}}}")
    result = CliRunner().invoke(app, ["build", "spec.yaml", "--cache", "cache", "--dry-run"])
    assert "t: note: split train: left out because another split has it" in result.output
