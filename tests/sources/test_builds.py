"""Sources as a build sees them: what it stores, counts and refuses."""

import gzip
import json
import struct
from pathlib import Path

import pyarrow as pa
import pyarrow.feather
import pyarrow.parquet as pq
import pytest
import yaml

from seqmill import ByteVocabulary, Feature, Rekey, Task, Template, sources
from seqmill.cache.layout import Layout
from seqmill.errors import JobError
from seqmill.records.encoding import encode_records
from seqmill.records.field import Field

TEXTS = [f"línea {number}" for number in range(200)]
FEATURE = Feature(ByteVocabulary())


def task_of(source, **features):
    return Task("t", source, features or {"text": FEATURE})


def split_info(cache, split="train"):
    return Layout(str(cache)).read_manifest("t").splits[split]


def json_lines(records):
    return "".join(json.dumps(record) + "\n" for record in records)


def tfrecords(texts):
    column = pa.array(texts, pa.large_string())
    return encode_records({"text": column}, {"text": Field("string")}).values.tobytes()


def test_every_type_of_source_stores_the_same_examples_from_yaml(write, build, stored):
    lines = "".join(f"{text}\n" for text in TEXTS)
    write("a.txt", lines)
    write("a.txt.gz", gzip.compress(lines.encode()))
    write("a.tsv", "Text\tother\n" + lines.replace("\n", "\tx\n"))
    write("a.csv", "".join(f'"{text}";"x\ny"\n' for text in TEXTS))
    write("a.jsonl", json_lines({"body": {"text": text}} for text in TEXTS))
    write("a.tfrecord", tfrecords(TEXTS))
    write("rows.py", f"def rows(split):\n    return [{{'text': text}} for text in {TEXTS}]")
    pq.write_table(pa.table({"text": TEXTS}), "a.parquet")
    pyarrow.feather.write_feather(pa.table({"text": TEXTS}), "a.arrow")
    info = {"name": "a", "splits": [{"name": "test", "shardLengths": [len(TEXTS)]}]}
    write("a/1.0.0/dataset_info.json", json.dumps(info))
    write("a/1.0.0/features.json", '{"featuresDict": {"features": {"text": {"text": {}}}}}')
    write("a/1.0.0/a-test.tfrecord-00000-of-00001", tfrecords(TEXTS))
    for number, text in enumerate(TEXTS):
        write(f"books/{number:03}", text)
    by_type = {
        "text": {"splits": {"test": "a.txt.gz"}},
        "tsv": {"splits": {"test": "a.tsv"}},
        "csv": {"splits": {"test": "a.csv"}, "columns": ["text", "other"], "delimiter": ";"},
        "jsonl": {"splits": {"test": "a.jsonl"}, "fields": {"text": "body.text"}},
        "parquet": {"splits": {"test": "a.parquet"}},
        "tfexample": {"splits": {"test": "a.tfrecord"}, "feature_description": {"text": "string"}},
        "tfds": {"name": "a", "data_dir": "."},
        "huggingface": {"splits": {"test": "a.arrow"}},
        "parallel": {"splits": {"test": {"text": "a.txt", "other": "a.txt.gz"}}},
        "files": {"splits": {"test": "books/*"}},
        "function": {"dataset_fn": "rows.py:rows", "splits": ["test"], "version": 1},
    }
    assert by_type.keys() == sources.SOURCE_TYPES.keys()
    tasks = {
        kind: {"source": {"type": kind, **options}, "output_features": {"text": "bytes"}}
        for kind, options in by_type.items()
    }
    write("spec.yaml", yaml.dump({"vocabularies": {"bytes": {"type": "bytes"}}, "tasks": tasks}))

    cache = build("spec.yaml", unit_bytes=1000, workers=1)

    for kind in by_type:
        assert [each["text_pretokenized"] for each in stored(cache, kind, "test")] == TEXTS


@pytest.mark.parametrize(
    ("record", "problem"),
    [({}, "is missing"), ({"text": None}, "is null"), ({"text": {}}, "has a value of type dict")],
)
def test_a_missing_or_null_field_fails_with_task_file_and_line(write, build, record, problem):
    splits = write("a.jsonl", json_lines([{"text": "a"}, record]))
    with pytest.raises(JobError, match=f"task t, a.jsonl line 2: field 'text' {problem}"):
        build(task_of(sources.JsonLinesDataSource(splits)))


def test_a_misspelt_column_gets_the_near_name(write, build):
    pq.write_table(pa.table({"texts": ["a"]}), "a.parquet")
    for source in [
        sources.JsonLinesDataSource(write("a.jsonl", '{"texts": "a"}')),
        sources.CsvDataSource(write("a.csv", "texts,id\na,1")),
        sources.ParquetDataSource({"train": "a.parquet"}),
    ]:
        with pytest.raises(JobError, match=r"Did you mean 'texts'\?"):
            build(task_of(source))


def with_bad_lines(write, total, bad, **options):
    lines = ["{" if number in bad else '{"text": "a"}' for number in range(1, total + 1)]
    splits = write("a.jsonl", "\n".join(lines))
    return task_of(sources.JsonLinesDataSource(splits, on_bad_record="skip", **options))


def test_skipped_records_are_counted_and_the_first_are_saved(write, build):
    bad = range(100, 1201, 100)
    split = split_info(build(with_bad_lines(write, 1200, bad), unit_bytes=4000))
    assert (split.counts.read, split.counts.examples) == (1200, 1188)
    assert split.counts.dropped == {"broken JSON": 12}
    assert [each.place for each in split.first_skipped] == [f"a.jsonl line {n}" for n in bad[:10]]


def test_more_than_one_bad_record_in_a_hundred_fails_from_a_thousand_records_on(write, build):
    assert split_info(build(with_bad_lines(write, 999, range(2, 13)))).counts.bad == 11
    with pytest.raises(JobError, match=r"11 of 1,000 records are bad, more than 1%\.\n.* line 2"):
        build(with_bad_lines(write, 1000, range(2, 13)))
    assert split_info(build(with_bad_lines(write, 1000, range(2, 13), max_bad_share=0.02)))


def test_a_split_that_comes_out_empty_gives_the_drop_counts(write, build):
    source = sources.TextLineDataSource(write("a.txt", b"\n\n\xff\n"), on_bad_record="skip")
    with pytest.raises(JobError, match="left of 3 records read; dropped: 2 blank line, 1 not text"):
        build(task_of(source))


@pytest.mark.parametrize("unit_bytes", [100, None])
def test_damage_fails_the_task_even_when_skipping(write, build, tmp_path, unit_bytes):
    cut = write("a.gz", gzip.compress("\n".join(TEXTS).encode())[:-4])
    flipped = write("a.tfrecord", tfrecords(TEXTS)[:-4] + struct.pack("<I", 0))
    for source, message in [
        (sources.TextLineDataSource(cut, on_bad_record="skip"), "a.gz is cut short"),
        (
            sources.TFExampleDataSource(flipped, {"text": "string"}, on_bad_record="skip"),
            "a.tfrecord record 200: the record does not match its checksum",
        ),
    ]:
        with pytest.raises(JobError, match=f"task t, .*{message}"):
            build(task_of(source), unit_bytes=unit_bytes)
        assert not (tmp_path / "cache/t/COMPLETED").exists()


def test_a_key_that_no_record_has_needs_an_optional_feature(write, build, stored):
    description = {"text": "string", "title": {"type": "string", "default": ""}}
    source = sources.TFExampleDataSource(write("a", tfrecords(["a"])), description)
    with pytest.raises(JobError, match="task t, split train: no record has the key 'title'"):
        build(task_of(source, text=FEATURE, title=FEATURE))
    optional = Feature(ByteVocabulary(), required=False)
    (example,) = stored(build(task_of(source, text=FEATURE, title=optional)), "t")
    assert (example["text_pretokenized"], example["title"]) == ("a", [])


@pytest.mark.parametrize(
    "step", [Rekey({"a": "text", "b": "title"}), Template({"a": "{text}", "b": "{title}"})]
)
def test_an_optional_feature_excuses_the_key_that_it_is_made_of(write, build, stored, step):
    description = {"text": "string", "title": {"type": "string", "default": ""}}
    source = sources.TFExampleDataSource(write("a", tfrecords(["a"])), description)
    with pytest.raises(JobError, match="no record has the key 'title'"):
        build(Task("t", source, {"a": FEATURE, "b": FEATURE}, [step]))
    optional = Feature(ByteVocabulary(), required=False)
    (example,) = stored(build(Task("t", source, {"a": FEATURE, "b": optional}, [step])), "t")
    assert (example["a_pretokenized"], example["b"]) == ("a", [])


def test_hold_out_ignores_the_seed_and_counts_each_record_once(write, build, stored):
    splits = write("a.txt", "\n".join(TEXTS))
    task = task_of(sources.TextLineDataSource(splits, hold_out={"train": 9, "validation": 1}))
    first, second = (build(task, cache=Path(f"cache{seed}"), seed=seed) for seed in (1, 2))
    assert stored(first, "t", "validation") == stored(second, "t", "validation")
    assert sum(split_info(first, split).counts.read for split in task.splits) == len(TEXTS)
