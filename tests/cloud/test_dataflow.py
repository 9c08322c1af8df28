"""Submits to stand-ins for Google's services, then runs what was staged as a worker would."""

import json
import re
import shutil
import subprocess
import sys

import pytest
import yaml

import seqmill
from seqmill import pipelines, storage
from seqmill.pipelines.runners import Runner
from tests.cloud import run_staged
from tests.cloud.projects import (
    DATAFLOW,
    ENTRY_POINT,
    LINES,
    REPOSITORY,
    data_in,
    entry_point,
    launcher_options,
    leftovers,
    names_in,
    numbered,
    staged_pipeline,
    write_project,
)
from tests.cloud.stand_ins import DataflowService
from tests.learning.duplicates.prose import REPETITIVE_DROPS, dropped, write_repetitive_project

pytestmark = pytest.mark.full

IMAGE = "registry/seqmill:1"


@pytest.fixture
def launch(gs, monkeypatch):
    """Runs the entry point with these parameters. Returns the path of the staged pipeline."""
    from apache_beam.runners.dataflow.dataflow_runner import DataflowPipelineResult

    monkeypatch.setenv("SEQMILL_IMAGE", IMAGE)
    monkeypatch.setattr(
        DataflowPipelineResult, "wait_until_finish", lambda *_: pytest.fail("the launcher waited")
    )

    def launch(**parameters):
        folder, options = launcher_options(gs.root)
        entry_point().launch([*(f"--{k}={v}" for k, v in parameters.items()), *options])
        assert IMAGE in storage.read(f"{folder}/job_object").decode()
        return staged_pipeline(folder)

    return launch


def in_a_fresh_process(pipeline, folder):
    command = [sys.executable, run_staged.__file__, pipeline]
    return subprocess.run(command, capture_output=True, text=True, cwd=folder)


def test_the_staged_job_builds_publishes_and_releases_the_cache(
    gs, launch, vocabulary, expected, tmp_path
):
    spec, cache = write_project(f"{gs.root}/project", vocabulary), f"{gs.root}/cache"
    pipeline = launch(spec=spec, cache=cache)
    assert all(name.startswith("_seqmill/") for name in names_in(cache))
    with pytest.raises(seqmill.CacheError, match="another build"):
        launch(spec=spec, cache=cache)

    gs.proxy.requests.clear()
    worker = in_a_fresh_process(pipeline, tmp_path)

    assert worker.returncode == 0, worker.stderr
    released = [line for line in gs.proxy.requests if re.match("DELETE .*/leases/", line)]
    assert len(released) == 3  # the launcher's claim and hold, and the heartbeat of the worker
    assert data_in(cache) == expected
    assert leftovers(cache) == []
    counters = json.loads(worker.stdout)
    assert (counters["examples"], counters["shards_written"]) == (4 * LINES, 8)
    assert counters["tasks_published"] == 2

    before = storage.list_files(cache, recursive=True)
    assert run_staged.run(launch(spec=spec, cache=cache)) == {}
    assert storage.list_files(cache, recursive=True) == before
    forced = run_staged.run(launch(spec=spec, cache=cache, only="pack.* packed", force="true"))
    assert forced["examples"] == LINES

    run_staged.run(launch(job="verify", cache=cache))
    storage.remove(f"{cache}/plain/train.tfrecord-00001-of-00005")
    verify = launch(job="verify", cache=cache)
    with pytest.raises(seqmill.CacheError, match="00001-of-00005 is missing"):
        run_staged.run(verify)


def test_a_failed_task_fails_the_job_after_the_others_are_published(gs, launch, vocabulary):
    spec, cache = write_project(f"{gs.root}/p", vocabulary, broken=True), f"{gs.root}/cache"
    pipeline = launch(spec=spec, cache=cache)
    with pytest.raises(seqmill.JobError, match=r"packed\.tsv\.gz line 601"):
        run_staged.run(pipeline)
    assert storage.exists(f"{cache}/plain/COMPLETED")
    assert not storage.exists(f"{cache}/packed/COMPLETED")
    assert names_in(f"{cache}/_seqmill/leases") == []


def test_a_vocabulary_is_trained_by_one_launch_and_used_by_the_next(gs, launch):
    vocabulary = {"type": "sentencepiece", "path": "own.model"}
    task = {"source": {"type": "text", "splits": {"train": "lines.txt"}}}
    spec = {
        "vocabularies": {"own": vocabulary | {"train": {"tasks": ["lines"], "size": 300}}},
        "tasks": {"lines": task | {"output_features": {"text": "own"}}},
    }
    storage.write(f"{gs.root}/spec.yaml", yaml.safe_dump(spec).encode())
    storage.write(f"{gs.root}/lines.txt", numbered("cat"))
    for job in ("analyze", "vocabulary", "deduplicate", "build"):
        assert storage.exists(f"{gs.root}/own.model") == (job in ("deduplicate", "build"))
        pipeline = launch(job=job, spec=f"{gs.root}/spec.yaml", cache=f"{gs.root}/cache")
        counters = run_staged.run(pipeline)
    assert counters["examples"] == LINES


def test_duplicates_are_listed_by_one_launch_and_dropped_by_the_next(gs, launch):
    where = {"spec": write_repetitive_project(gs.root), "cache": f"{gs.root}/cache"}
    with pytest.raises(seqmill.SpecError, match="seqmill deduplicate"):
        launch(**where)
    for job in ("deduplicate", "build"):
        run_staged.run(launch(job=job, **where))
    assert dropped(where["cache"], "web") == REPETITIVE_DROPS


def test_an_analysis_by_one_launch_is_used_by_the_next(launch, tmp_path, monkeypatch):
    pytest.importorskip("tensorflow_transform")
    # TensorFlow knows no emulator of gs://, so the project and the cache lie on this disk.
    monkeypatch.setattr(Runner, "check_reachable", lambda *_: None)
    project = shutil.copytree(REPOSITORY / "examples/analyzers", tmp_path / "project")
    spec, cache = project / "spec.yaml", tmp_path / "cache"
    with pytest.raises(seqmill.SpecError, match="seqmill analyze"):
        launch(spec=spec, cache=cache)

    worker = in_a_fresh_process(launch(job="analyze", spec=spec, cache=cache), tmp_path)
    assert worker.returncode == 0, worker.stderr
    for job in ("vocabulary", "build"):
        run_staged.run(launch(job=job, spec=spec, cache=cache))

    local = shutil.copytree(REPOSITORY / "examples/analyzers", tmp_path / "local")
    pipelines.build(local / "spec.yaml", local / "cache")
    assert data_in(cache) == data_in(local / "cache")


def test_a_mistake_ends_the_launcher_with_a_message(gs):
    command = [sys.executable, ENTRY_POINT, f"--cache={gs.root}/c", *launcher_options(gs.root)[1]]
    result = subprocess.run(command, capture_output=True, text=True)
    assert result.returncode == 1
    assert result.stderr.endswith("error: the build job needs the parameter `spec`.\n")


SPEC_MODULE = """
import seqmill
from shouting_step import shout

source = seqmill.TextLineDataSource({{"train": "{root}/lines.txt"}})
features = {{"text": seqmill.Feature(seqmill.ByteVocabulary())}}
seqmill.TaskRegistry.add("lines", source, features, [seqmill.Map(shout)])
"""


def test_the_command_ships_seqmill_and_the_code_of_the_spec(gs, cli, tmp_path):
    (tmp_path / "project").mkdir()
    (tmp_path / "project/tasks.py").write_text(SPEC_MODULE.format(root=gs.root))
    (tmp_path / "project/shouting_step.py").write_text(
        "def shout(example):\n    return {'text': example['text'].upper()}\n"
    )
    storage.write(f"{gs.root}/lines.txt", b"one\n")

    def run(job):
        return in_a_fresh_process(staged_pipeline(f"{gs.root}/temp"), tmp_path).returncode == 0

    with DataflowService(run) as service:
        options = [f"--temp_location={gs.root}/temp", f"--dataflow_endpoint={service.url}"]
        spec, cache = tmp_path / "project/tasks.py", f"{gs.root}/cache"
        result = cli("build", spec, "--cache", cache, *DATAFLOW, *options)

    assert "1 built" in result.output
    assert f"dataflow/jobs/europe-west4/{next(iter(service.jobs))}" in result.output
    assert any(name.endswith("-py3-none-any.whl") for name in names_in(f"{gs.root}/temp"))
    (example,) = seqmill.open_cache(cache).get_dataset("lines", None)
    assert seqmill.ByteVocabulary().decode(example["text"]) == "ONE"
    assert leftovers(cache) == []
