"""Real Airflow, in the environment that $AIRFLOW_VENV names."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from seqmill import pipelines, storage
from tests.cloud import run_staged
from tests.cloud.projects import (
    REPOSITORY,
    TEMPLATES,
    data_in,
    entry_point,
    launcher_options,
    staged_pipeline,
    write_project,
)
from tests.cloud.stand_ins import DataflowService

pytestmark = pytest.mark.full

BIN = Path(os.environ.get("AIRFLOW_VENV", REPOSITORY / ".venv-airflow")).absolute() / "bin"
ORDER = ["wait_for_inputs", "analyze", "vocabulary", "deduplicate", "build", "verify", "announce"]


def environment_for(home):
    anonymous = {"conn_type": "google_cloud_platform", "extra": {"is_anonymous": True}}
    return os.environ | {
        "AIRFLOW_HOME": str(home),
        "AIRFLOW__CORE__DAGS_FOLDER": str(TEMPLATES / "airflow"),
        "AIRFLOW__CORE__LOAD_EXAMPLES": "false",
        "AIRFLOW_CONN_GOOGLE_CLOUD_DEFAULT": json.dumps(anonymous),
        "GCSFS_EXPERIMENTAL_ZB_HNS_SUPPORT": "false",  # or gcsfs asks Google about each bucket
        "SEQMILL_COMMAND": str(Path(sys.executable).with_name("seqmill")),
    }


@pytest.fixture(scope="module")
def empty_database(tmp_path_factory):
    assert BIN.is_dir(), f"there is no Airflow in {BIN.parent}; `make test-all` installs it"
    home = tmp_path_factory.mktemp("airflow")
    command = [BIN / "airflow", "db", "migrate"]
    subprocess.run(command, env=environment_for(home), check=True, capture_output=True)
    return home / "airflow.db"


@pytest.fixture
def run_dag(empty_database, tmp_path):
    home = tmp_path / "airflow"
    home.mkdir()
    shutil.copy(empty_database, home)

    def run_dag(spec, cache, params=None, **settings):
        script, outcome = Path(__file__).with_name("run_dag.py"), home / "outcome.json"
        settings |= {"SEQMILL_SPEC": spec, "SEQMILL_CACHE": str(cache)}
        process = subprocess.run(
            [BIN / "python", "-P", script, json.dumps(params or {}), outcome],
            env=environment_for(home) | settings,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            cwd=tmp_path,
        )
        assert process.returncode == 0, process.stdout
        return json.loads(outcome.read_text()) | {"log": process.stdout}

    return run_dag


def test_a_run_builds_the_cache_and_a_second_changes_and_announces_nothing(
    run_dag, tmp_path, vocabulary, expected
):
    spec, cache = write_project(tmp_path / "my project", vocabulary), tmp_path / "cache"

    first = run_dag(spec, cache, SEQMILL_WAIT_FOR=str(vocabulary.path))

    assert first["tasks"] == dict.fromkeys(ORDER, "success"), first["log"]
    assert (first["order"], first["retries"], first["max_active_runs"]) == (ORDER, 2, 1)
    assert first["events"] == [str(cache)]
    assert data_in(cache) == expected

    before = storage.list_files(str(cache), recursive=True)
    # To seqmill this is a regular expression that matches `plain`.
    second = run_dag(spec, cache, {"only": ["plain|$(touch${IFS}ran)"]})
    assert (second["state"], second["events"]) == ("success", [str(cache)]), second["log"]
    assert second["tasks"]["announce"] == "skipped"
    assert storage.list_files(str(cache), recursive=True) == before
    assert not (tmp_path / "ran").exists()

    pipelines.build(spec, cache, seed=1)  # as by a run that failed before it could announce
    assert run_dag(spec, cache, {"seed": 1})["events"] == [str(cache)] * 2


def test_bad_data_fails_the_run_and_emits_no_asset(run_dag, tmp_path, vocabulary):
    run = run_dag(write_project(tmp_path, vocabulary, broken=True), tmp_path / "cache")
    assert (run["state"], run["events"]) == ("failed", [])
    assert (run["tasks"]["build"], run["tasks"]["announce"]) == ("failed", "upstream_failed")
    assert "packed.tsv.gz line 601" in run["log"]


def test_the_dataflow_operator_launches_the_template_and_a_retry_reattaches(
    run_dag, gs, vocabulary, expected
):
    from google.cloud.dataflow_v1beta3 import LaunchFlexTemplateRequest

    spec, cache = write_project(f"{gs.root}/project", vocabulary), f"{gs.root}/cache"
    launches = []

    def launch(request):
        parsed = LaunchFlexTemplateRequest.from_json(json.dumps(request)).launch_parameter
        launches.append(parsed)
        folder, options = launcher_options(gs.root)
        entry_point().launch([*(f"--{k}={v}" for k, v in parsed.parameters.items()), *options])
        run_staged.run(staged_pipeline(folder))
        return True

    storage.write(f"{gs.root}/_SUCCESS", b"")
    extra = {"is_anonymous": True, "gcs.endpoint": gs.proxy.url}
    # Airflow's first try at the first job fails on a refused request, while the job runs on.
    with DataflowService(launch, polls=[403, "RUNNING"]) as service:
        run = run_dag(
            spec,
            cache,
            {"only": ["plain", "pack.*"], "force": True},
            DATAFLOW_ENDPOINT=service.url,
            RETRIES="1",
            AIRFLOW__OPERATORS__DEFAULT_DEFERRABLE="true",
            STORAGE_EMULATOR_HOST=service.url,  # no store, so only the connection finds the files
            AIRFLOW_CONN_MINE=json.dumps({"conn_type": "google_cloud_platform", "extra": extra}),
            SEQMILL_CONNECTION="mine",
            SEQMILL_WAIT_FOR=f"{gs.root}/_SUCCESS",
            SEQMILL_TEMPLATE=f"{gs.root}/seqmill.json",
            SEQMILL_PROJECT="test-project",
            SEQMILL_REGION="europe-west4",
        )

    assert (run["state"], run["events"]) == ("success", [cache]), run["log"]
    assert len(service.jobs) == len(launches) and "Cannot tell" not in run["log"]
    assert {each.container_spec_gcs_path for each in launches} == {f"{gs.root}/seqmill.json"}
    shared = {"spec": spec, "cache": cache, "only": "plain pack.*", "seed": "keep"}
    assert [dict(each.parameters) for each in launches] == [
        shared | {"job": job, "force": str(job == "build").lower()} for job in ORDER[1:-1]
    ]
    assert data_in(cache) == expected


def test_a_failed_dataflow_job_fails_the_run_and_emits_no_asset(run_dag):
    with DataflowService(lambda request: False) as service:
        run = run_dag(
            "gs://test-bucket/spec.yaml",
            "gs://test-bucket/cache",
            DATAFLOW_ENDPOINT=service.url,
            SEQMILL_TEMPLATE="gs://test-bucket/seqmill.json",
            SEQMILL_PROJECT="test-project",
            SEQMILL_REGION="europe-west4",
        )
    assert (run["state"], run["events"], len(service.jobs)) == ("failed", [], 1), run["log"]
    assert run["tasks"]["analyze"] == "failed" and "JOB_STATE_FAILED" in run["log"]
