"""The command against a Dataflow that refuses requests, runs out of quota, or is interrupted."""

import types

import pytest

from tests.cloud import run_staged
from tests.cloud.projects import DATAFLOW, data_in, leftovers, staged_pipeline, write_project
from tests.cloud.stand_ins import Answer, DataflowService

pytestmark = pytest.mark.full


def message(importance, text):
    importance = f"JOB_MESSAGE_{importance}"
    return {"time": "2027-01-01T00:00:00Z", "messageImportance": importance, "messageText": text}


@pytest.fixture
def submit(gs, cli, vocabulary, monkeypatch):
    spec = write_project(f"{gs.root}/project", vocabulary)

    def submit(service, interruptions=0):
        """Ctrl-C is pressed during the first pauses between polls."""
        pauses = iter(range(interruptions))

        def sleep(_):
            if next(pauses, None) is not None:
                raise KeyboardInterrupt

        clock = types.SimpleNamespace(sleep=sleep)
        monkeypatch.setattr("seqmill.pipelines.dataflow_runner.time", clock)
        options = [f"--temp_location={gs.root}/temp", f"--dataflow_endpoint={service.url}"]
        with service:
            return cli("build", spec, "--cache", f"{gs.root}/cache", *DATAFLOW, *options)

    return submit


def test_refused_polls_do_not_end_the_wait_and_warnings_are_shown_once(gs, submit, expected):
    def run(_):
        return bool(run_staged.run(staged_pipeline(f"{gs.root}/temp")))

    warning = message("WARNING", "QUOTA_EXCEEDED: no more CPUS in europe-west4")
    result = submit(DataflowService(run, ["QUEUED", 429, "RUNNING", 429, 403], [warning]))

    assert result.exit_code == 0, result.output
    assert result.output.count("Dataflow warning: QUOTA_EXCEEDED") == 1
    assert "Dataflow did not answer" in result.output
    assert data_in(f"{gs.root}/cache") == expected


def test_a_failed_job_gives_dataflows_reason(gs, submit):
    reason = message("ERROR", "Startup of the worker pool failed")
    result = submit(DataflowService(lambda _: False, messages=[reason]))
    assert result.exit_code == 1
    assert "error: the job failed: Startup of the worker pool failed" in result.output
    assert leftovers(f"{gs.root}/cache") == []


@pytest.mark.parametrize("interruptions", [1, 2])
def test_ctrl_c_clears_up_only_once_the_job_has_stopped(gs, submit, interruptions):
    service = DataflowService(lambda _: pytest.fail("the job ran"), ["RUNNING"])
    result = submit(service, interruptions)
    assert result.exit_code == 130
    assert [job["currentState"] for job in service.jobs.values()] == ["JOB_STATE_CANCELLED"]
    kept = {name.split("/")[1] for name in leftovers(f"{gs.root}/cache")}
    assert kept == (set() if interruptions == 1 else {"leases", "staging"})


def test_a_missing_role_on_the_staging_bucket_is_named_at_once(gs, submit):
    def refuse_the_bucket(line, answer):
        is_bucket = line.partition("?")[0] == f"GET /storage/v1/b/{gs.root.removeprefix('gs://')}"
        return Answer(403, b'{"error": {"message": "Denied"}}') if is_bucket else answer

    gs.proxy.spoil = refuse_the_bucket
    result = submit(service := DataflowService(lambda _: True))
    assert (result.exit_code, service.jobs) == (2, {}), result.output
    assert "storage.buckets.get" in result.output
    gs.proxy.spoil = None
    assert leftovers(f"{gs.root}/cache") == []
