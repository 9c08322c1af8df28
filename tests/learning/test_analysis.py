import json
import re
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import seqmill
from seqmill import pipelines
from seqmill.errors import JobError, SpecError
from seqmill.preprocessors import Filter, TfTransform
from seqmill.records.field import Field
from seqmill.sources import ParquetDataSource, TFExampleDataSource
from seqmill.spec.task import Feature, Task
from seqmill.vocabularies import ByteVocabulary, SentencePieceVocabulary

pytestmark = [pytest.mark.full, pytest.mark.usefixtures("tft")]

EXAMPLE = Path(__file__).parents[2] / "examples/analyzers"


@pytest.fixture(scope="module")
def built(tmp_path_factory, tft):
    folder = shutil.copytree(EXAMPLE, tmp_path_factory.mktemp("analysed") / "project")
    pipelines.build(folder / "spec.yaml", folder / "cache")
    return folder


@pytest.fixture
def project(built, tmp_path):
    """A copy of the example, with its cache, that a test may change."""
    return shutil.copytree(built, tmp_path / "project")


def records(folder, split):
    return list(map(json.loads, (folder / f"{split}.jsonl").read_text().splitlines()))


def edit(path, old, new):
    assert old in path.read_text()
    path.write_text(path.read_text().replace(old, new))


def plan(cli, project):
    return cli("build", project / "spec.yaml", "--cache", project / "cache", "--dry-run").output


def test_every_split_is_scaled_by_the_train_split_alone(built, stored):
    train = np.array([record["quality"] for record in records(built, "train")])
    for split in ("train", "validation"):
        quality = {record["text"]: record["quality"] for record in records(built, split)}
        examples = stored(built / "cache", "reviews", split)
        assert {each["targets_pretokenized"]: each["quality_z"] for each in examples} == {
            text: pytest.approx((value - train.mean()) / train.std(), abs=1e-5)
            for text, value in quality.items()
        }
    by_length = sorted(stored(built / "cache", "reviews"), key=lambda each: len(each["targets"]))
    assert [each["length_bucket"] for each in by_length] == [0, 0, 1, 1, 2, 2, 3, 3]


def test_the_saved_transform_reproduces_the_cached_values(built, stored, tmp_path, tft, tf):
    folder = shutil.copytree(built / "cache/reviews/transform", tmp_path / "served")
    raw = records(built, "validation")
    served = tft.TFTransformOutput(str(folder)).transform_raw_features(
        {name: tf.constant([record[name] for record in raw]) for name in ("text", "quality")}
    )
    examples = stored(built / "cache", "reviews", "validation")
    for name in ("quality_z", "length_bucket"):
        assert served[name].numpy().tolist() == [each[name] for each in examples]


def test_the_cache_is_read_through_the_spec_without_sources_or_tft(project, monkeypatch):
    monkeypatch.setitem(sys.modules, "tensorflow_transform", None)
    (project / "train.jsonl").unlink()
    shutil.rmtree(project / "cache/_seqmill/analyses")
    cache = seqmill.open_cache(project / "cache", spec=project / "spec.yaml")
    examples = cache.get_dataset("reviews", None, split="validation", shuffle=False)
    assert [int(each["length_bucket"]) for each in examples] == [0, 3]


def test_a_moved_project_is_up_to_date(project):
    result = pipelines.build(project / "spec.yaml", project / "cache")
    assert (result.built, result.up_to_date) == ([], ["reviews"])


@pytest.mark.parametrize(
    ("file", "old", "new", "is_stale"),
    [
        ("train.jsonl", "0.1", "0.2", True),
        ("analyzers.py", "num_buckets=4", "num_buckets=2", True),
        ("spec.yaml", "- tf_transform:", "- strip: text\n      - tf_transform:", True),
        ("validation.jsonl", "Leaks", "Drips a lot", False),
        ("spec.yaml", "{type: bytes}", "{type: bytes, extra_ids: 5}", False),
        ("spec.yaml", "- rekey:", "- strip: text\n      - rekey:", False),
    ],
)
def test_only_what_it_saw_makes_an_analysis_stale(project, cli, file, old, new, is_stale):
    edit(project / file, old, new)
    output = plan(cli, project)
    assert "reviews: to build" in output
    assert ("its analysis has to be run first" in output) == is_stale


def test_a_damaged_analysis_is_stale(project, cli):
    model = next(project.glob("cache/_seqmill/analyses/**/saved_model.pb"))
    model.write_bytes(model.read_bytes()[::-1])
    assert "its analysis has to be run first" in plan(cli, project)
    model.unlink()
    assert "its analysis has to be run first" in plan(cli, project)


def test_files_that_were_only_moved_keep_their_analysis(project, cli):
    (project / "data").mkdir()
    (project / "train.jsonl").rename(project / "data/train.jsonl")
    edit(project / "spec.yaml", "train.jsonl", "data/train.jsonl")
    assert "reviews: up to date" in plan(cli, project)


def test_a_new_analysis_replaces_the_old_one_and_rebuilds_the_task(project, cli, stored):
    edit(project / "analyzers.py", "num_buckets=4", "num_buckets=2")
    command = project / "spec.yaml", "--cache", project / "cache"
    assert cli("analyze", *command).output == "reviews is analysed\n"
    assert cli("analyze", *command).output == "the analysis of reviews is up to date\n"
    assert "1 built" in cli("build", *command).output

    assert {each["length_bucket"] for each in stored(project / "cache", "reviews")} == {0, 1}
    assert len(list(project.glob("cache/_seqmill/analyses/**/saved_model.pb"))) == 1


def test_other_runners_are_refused_while_an_analysis_is_stale(project):
    edit(project / "train.jsonl", "0.1", "0.15")
    dask = ["--runner=DaskRunner", "--dask_client_address=tcp://127.0.0.1:1"]
    with pytest.raises(SpecError, match="Run `seqmill analyze SPEC --cache "):
        pipelines.build(project / "spec.yaml", project / "cache", beam_args=dask)
    with pytest.raises(SpecError, match=" --seed 0` first"):
        pipelines.build(project / "spec.yaml", project / "cache", beam_args=dask, seed=0)
    with pytest.raises(SpecError, match="Dask would run only part"):
        pipelines.analyze(project / "spec.yaml", project / "cache", beam_args=dask)


def test_a_bad_value_in_train_is_located(project):
    edit(project / "train.jsonl", "0.3", '"high"')
    with pytest.raises(JobError, match=r"train\.jsonl line 2: field 'quality'"):
        pipelines.analyze(project / "spec.yaml", project / "cache")


def test_a_mistake_in_the_function_is_located(project):
    edit(project / "analyzers.py", 'inputs["quality"]', 'inputs["qualty"]')
    with pytest.raises(SpecError, match=r"preprocessing_fn cannot be traced: KeyError: 'qualty'"):
        pipelines.analyze(project / "spec.yaml", project / "cache")


@pytest.mark.parametrize("train", [["1", "secret"], ["1", "2"]])
def test_a_failure_on_the_data_does_not_quote_it(text_task, build, tft, tf, train):
    step = TfTransform(
        lambda inputs: {"z": tft.scale_to_z_score(tf.strings.to_number(inputs["text"]))},
        {"text": "string"},
    )
    with pytest.raises(JobError, match=r"task a.* raised TensorFlow.s InvalidArgument") as failure:
        build(text_task("a", ByteVocabulary(), train, [step], validation=["secret"]))
    assert "secret" not in str(failure.value)


def test_records_without_an_optional_feature_are_analysed_too(tmp_path, build, stored, tft, tf):
    with tf.io.TFRecordWriter(str(tmp_path / "train.tfrecord")) as writer:
        for n, texts in {1: ["text", "title"], 5: ["text"]}.items():
            features = {name: {"bytes_list": {"value": [b"x"]}} for name in texts}
            features["n"] = {"int64_list": {"value": [n]}}
            writer.write(tf.train.Example(features={"feature": features}).SerializeToString())
    task = Task(
        "a",
        TFExampleDataSource(
            {"train": tmp_path / "train.tfrecord"},
            feature_description={"text": "string", "title": "string", "n": "int64"},
        ),
        {"text": Feature(ByteVocabulary()), "title": Feature(ByteVocabulary(), required=False)},
        [
            Filter(lambda example: True),  # may read any column
            TfTransform(
                lambda inputs: {"below": tft.max(inputs["n"]) - inputs["n"]}, {"n": "int64"}
            ),
        ],
        passthrough={"below": "int64"},
        shuffle=False,
    )
    assert [each["below"] for each in stored(build(task), "a")] == [4, 0]


def test_a_slice_of_a_list_column_reaches_tensorflow(tft):
    from tfx_bsl.tfxio.tensor_adapter import TensorAdapter

    from seqmill.learning import tft_inputs as tensors

    fields = {"ids": Field.parse("list[int64]")}
    column = pa.array([[1], [2, 3], [4]], fields["ids"].arrow_type)[1:]  # as large Parquet gives
    batch = tensors.to_record_batch(fields, {"ids": column})
    found = TensorAdapter(tensors.adapter_config(fields)).ToBatchTensors(batch)
    assert found["ids"].to_list() == [[2, 3], [4]]


def test_a_failed_analysis_costs_a_build_only_the_tasks_that_need_it(text_task, tmp_path, tft, tf):
    step = TfTransform(
        lambda inputs: {"z": tft.scale_to_z_score(tf.strings.to_number(inputs["text"]))},
        {"text": "string"},
    )
    own = SentencePieceVocabulary(tmp_path / "own.model", train={"tasks": "a", "size": 9})
    tasks = [
        text_task("a", ByteVocabulary(), ["word"], [step]),
        text_task("b", own, ["word"]),
        text_task("c", ByteVocabulary(), ["word"]),
    ]
    with pytest.raises(pipelines.TasksFailed, match="the analysis of task a") as failure:
        pipelines.build(tasks, tmp_path / "cache")
    assert (failure.value.result.built, list(failure.value.result.failed)) == (["c"], ["a", "b"])


def test_two_steps_in_one_task_are_refused(text_task, build):
    step = TfTransform(lambda inputs: inputs, {"text": "string"})
    with pytest.raises(SpecError, match="more than one `tf_transform`"):
        build(text_task("a", ByteVocabulary(), ["x"], [step, step]))


def test_lists_and_text_pass_both_ways_and_a_vocabulary_learns_from_the_result(
    tmp_path, language, build, stored, tft, tf
):
    def preprocessing_fn(inputs, top):
        return {
            "text": tf.strings.upper(inputs["text"]),
            "tag_ids": tft.compute_and_apply_vocabulary(inputs["tags"], top_k=top),
            "pair": tf.stack([inputs["n"], inputs["n"] - tft.min(inputs["n"])], axis=1),
            "late": tf.cast(inputs["n"], tf.float32) - tft.mean(inputs["n"]),
        }

    lines, tags = language(lines=90), [["x", "y", "x"], [], ["z", "y", "x"]] * 30
    table = pa.table({"text": lines, "tags": tags, "n": range(10, 100)})
    pq.write_table(table, tmp_path / "train.parquet")
    own = SentencePieceVocabulary(tmp_path / "own.model", train={"tasks": "a", "size": 40})
    columns = {"text": "string", "tags": "list[string]", "n": "int32"}
    task = Task(
        "a",
        ParquetDataSource({"train": tmp_path / "train.parquet"}),
        {"text": Feature(own)},
        [
            TfTransform(preprocessing_fn, columns, arguments={"top": 2}),
            Filter(lambda example: example["late"] > 0, columns="late"),
        ],
        passthrough={"tag_ids": "list[int64]", "pair": "list[int64]"},
        shuffle=False,
    )
    with pytest.raises(SpecError, match="give the same --cache"):
        pipelines.train_vocabularies([task])
    examples = stored(build(task), "a")

    assert [each["text"] for each in examples] == [own.encode(each.upper()) for each in lines[45:]]
    assert own.token_to_id("A") and not own.token_to_id("a")
    assert [each["tag_ids"] for each in examples] == [[0, 1, 0], [], [-1, 1, 0]] * 15
    assert [each["pair"] for each in examples] == [[n, n - 10] for n in range(55, 100)]


def test_the_command_exits_with_status_0_and_no_library_noise_on_worker_processes(
    built, stored, tmp_path
):
    command = "build", EXAMPLE / "spec.yaml", "--cache", tmp_path, "--workers", "2"
    run = subprocess.run(
        [sys.executable, "-m", "seqmill.cli", *command], capture_output=True, text=True
    )
    assert run.returncode == 0, run.stderr
    progress = re.compile(r"starting|[\d,]+ of [\d,]+ MB, .*")
    assert [line for line in run.stderr.splitlines() if not progress.fullmatch(line)] == []
    assert stored(tmp_path, "reviews") == stored(built / "cache", "reviews")


def test_the_cache_may_be_on_a_store_that_tensorflow_cannot_read(tmp_path):
    cache = f"memory://{tmp_path.name}/cache"
    pipelines.build(EXAMPLE / "spec.yaml", cache)
    examples = seqmill.open_cache(cache).get_dataset(
        "reviews", None, split="validation", shuffle=False
    )
    assert [int(each["length_bucket"]) for each in examples] == [0, 3]
