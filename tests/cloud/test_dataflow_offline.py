"""What can be checked of Dataflow and its template without any server."""

import json
import os
import re
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

import seqmill
from seqmill import pipelines, storage
from seqmill.pipelines.own_wheel import write_wheel
from tests.cloud.projects import DATAFLOW, TEMPLATES, entry_point, leftovers, write_project

DRY_RUN = [*DATAFLOW, "--temp_location=gs://test-bucket/temp", "--dry_run=True"]
METADATA = (TEMPLATES / "dataflow" / "metadata.json").read_text()


@pytest.fixture
def translated(monkeypatch):
    """The jobs that Beam has translated for Dataflow."""
    import apache_beam as beam

    jobs, run = [], beam.Pipeline.run

    def record(pipeline, *args, **kwargs):
        result = run(pipeline, *args, **kwargs)
        jobs.append(result.job)
        return result

    monkeypatch.setattr(beam.Pipeline, "run", record)
    return jobs


def test_a_thousand_tasks_with_100_000_units_are_a_small_request(memory, translated):
    storage.write(f"{memory}/lines.txt", b"123456789\n" * 10)
    source = seqmill.TextLineDataSource({"train": f"{memory}/lines.txt"})
    features = {"text": seqmill.Feature(seqmill.ByteVocabulary())}
    tasks = [seqmill.Task(f"task{number}", source, features) for number in range(1000)]

    result = pipelines.build(tasks, f"{memory}/cache", beam_args=DRY_RUN, unit_bytes=1)

    assert len(result.submitted) == 1000 and result.built == []
    job = translated[-1]
    assert len(job.json()) + job.proto_pipeline.ByteSize() < 300_000
    assert leftovers(f"{memory}/cache") == []


def test_dataflow_refuses_what_lies_on_this_machine(memory, tmp_path, vocabulary):
    remote, local = write_project(memory, vocabulary), write_project(tmp_path, vocabulary)
    with pytest.raises(seqmill.SpecError, match=f"the cache: {tmp_path}/cache is on this machine"):
        pipelines.build(remote, tmp_path / "cache", beam_args=DRY_RUN)
    with pytest.raises(seqmill.SpecError, match=r"task packed: .*packed.tsv.gz is on this machine"):
        pipelines.build(local, f"{memory}/cache", beam_args=DRY_RUN)


@pytest.mark.parametrize(
    ("given", "missing"),
    [
        (["--runner=DataflowRunner"], "--project"),
        (DATAFLOW, "--temp_location"),
        (["--runner", "DaskRunner"], "--dask_client_address"),
    ],
)
def test_a_runner_says_which_option_it_needs(cli, given, missing):
    result = cli("build", "spec.yaml", "--cache", "gs://test-bucket/cache", *given)
    assert result.exit_code == 2
    assert f"needs {missing}" in result.output


def test_the_shipped_wheel_installs_and_pins_the_tokenizer(tmp_path):
    wheel = write_wheel(str(tmp_path))
    install = ["install", "--no-deps", "--no-index", "--no-compile", "--target", tmp_path / "site"]
    subprocess.run([sys.executable, "-m", "pip", *install, wheel], check=True, capture_output=True)
    for name in ("errors.py", "transforms/caching.py", "pipelines/building.py", "cli/main.py"):
        assert (tmp_path / "site" / "seqmill" / name).is_file()
    with zipfile.ZipFile(wheel) as archive:
        (name,) = (name for name in archive.namelist() if name.endswith("METADATA"))
        required = re.findall(r"Requires-Dist: (.*)", archive.read(name).decode())
    assert {"sentencepiece==0.2.2", "apache-beam[gcp]==2.79.0"} <= set(required)
    assert not any(each.startswith(("seqio", "dask")) for each in required)


def test_the_metadata_is_valid_and_lists_the_options_of_the_entry_point():
    from apache_beam.options.pipeline_options import PipelineOptions
    from google.cloud.dataflow_v1beta3 import TemplateMetadata

    metadata = TemplateMetadata.from_json(METADATA)
    options = {each.dest: each for each in entry_point().parser()._actions if each.dest != "help"}
    assert metadata.name
    assert [each.name for each in metadata.parameters] == list(options)
    assert not options.keys() & PipelineOptions([]).get_all_options().keys()
    for parameter in metadata.parameters:
        option = options[parameter.name]
        assert parameter.label and parameter.help_text
        assert parameter.is_optional != option.required
        if option.choices:
            (regex,) = parameter.regexes
            assert set(regex.strip("^$()").split("|")) == set(option.choices)


@pytest.mark.parametrize(
    ("name", "good", "bad"),
    [
        ("job", "verify", "verify2"),
        ("spec", "/specs/tasks.py", "spec.yaml"),
        ("cache", "gs://bucket/cache", "/tmp/cache"),
        ("seed", "12", "d"),
        ("force", "true", "yes"),
    ],
)
def test_the_regexes_work_in_the_dialect_of_egrep(name, good, bad):
    (regex,) = next(p["regexes"] for p in json.loads(METADATA)["parameters"] if p["name"] == name)
    matched = subprocess.check_output(["grep", "-E", regex], input=f"{bad}\n{good}\n", text=True)
    assert matched == f"{good}\n"


def test_the_dockerfile_passes_its_linter_and_has_one_version_of_beam():
    dockerfile = TEMPLATES / "dataflow" / "Dockerfile"
    subprocess.run([Path(sys.executable).with_name("hadolint"), dockerfile], check=True)
    pins = (TEMPLATES.parent / "requirements" / "cloud.txt").read_text()
    assert f"_sdk:{re.search(r'apache-beam==(.*)', pins)[1]} " in dockerfile.read_text()


def test_one_command_builds_pushes_and_registers_the_same_image(tmp_path):
    for tool in ("docker", "gcloud"):
        (tmp_path / tool).write_text(f'#!/bin/sh\necho {tool} "$@"\n')
        (tmp_path / tool).chmod(0o755)
    command = [TEMPLATES / "dataflow" / "publish.sh", "registry/seqmill", "gs://b/seqmill.json"]
    environment = os.environ | {"PATH": f"{tmp_path}:{os.environ['PATH']}"}
    build, push, register = subprocess.check_output(
        command, env=environment, text=True
    ).splitlines()
    image = push.removeprefix("docker push ")
    assert re.fullmatch(r"registry/seqmill:[\d-]+", image)
    assert f"--build-arg IMAGE={image} --tag {image} ." in build
    assert f"flex-template build gs://b/seqmill.json --image {image} " in register
