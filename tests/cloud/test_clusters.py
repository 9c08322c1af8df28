"""Real schedulers and worker processes, on this machine."""

import contextlib
import json
import os
import signal
import socket
import subprocess
import sys
import time

import pytest

import seqmill
from seqmill import pipelines
from tests.cloud.projects import (
    LINES,
    REPOSITORY,
    data_in,
    leftovers,
    names_in,
    numbered,
    write_project,
)
from tests.learning.duplicates.prose import REPETITIVE_DROPS, dropped, write_repetitive_project

pytestmark = pytest.mark.full

ON_LOOPBACK = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]


@contextlib.contextmanager
def running(*arguments, folder):
    with (folder / "log").open("a") as log:
        command = [sys.executable, "-m", *map(str, arguments)]
        process = subprocess.Popen(command, stdout=log, stderr=log, cwd=folder)
        try:
            yield process
        finally:
            process.kill()
            process.wait()


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


def wait_for(port):
    deadline = time.monotonic() + 120
    while True:
        with contextlib.suppress(ConnectionError), socket.create_connection(("127.0.0.1", port)):
            return
        assert time.monotonic() < deadline, "the server did not start"
        time.sleep(0.1)


@pytest.fixture(scope="module")
def dask_options(tmp_path_factory):
    """A scheduler and two workers, which do not come back if they are killed."""
    from distributed import Client

    folder, port = tmp_path_factory.mktemp("dask"), free_port()
    address = f"tcp://127.0.0.1:{port}"
    worker = ["dask", "worker", address, "--nthreads", 1, "--no-nanny", *ON_LOOPBACK]
    with (
        running("dask", "scheduler", "--port", port, *ON_LOOPBACK, folder=folder),
        running(*worker, "--death-timeout", 120, folder=folder),
        running(*worker, "--death-timeout", 120, folder=folder),
    ):
        wait_for(port)
        with Client(address) as client:
            client.wait_for_workers(2, timeout=120)
        yield ["--runner=DaskRunner", f"--dask_client_address={address}"]


def test_dask_gives_the_same_bytes_and_verifies_them(dask_options, tmp_path, vocabulary, expected):
    spec, cache = write_project(tmp_path, vocabulary), tmp_path / "cache"
    pipelines.build(spec, cache, beam_args=dask_options, unit_bytes=3000, shuffle_rounds=2)
    assert data_in(cache) == expected
    assert leftovers(cache) == []
    assert pipelines.verify(cache, beam_args=dask_options) == ["packed", "plain"]


def test_bad_data_on_dask_fails_only_its_task(dask_options, tmp_path, vocabulary):
    spec = write_project(tmp_path, vocabulary, broken=True)
    with pytest.raises(pipelines.TasksFailed, match=r"packed\.tsv\.gz line 601") as raised:
        pipelines.build(spec, tmp_path / "cache", beam_args=dask_options)
    assert raised.value.result.built == ["plain"]


def test_dask_drops_the_same_duplicates_and_leaks(dask_options, tmp_path):
    spec = write_repetitive_project(tmp_path)
    pipelines.build(spec, tmp_path / "local")
    pipelines.build(spec, tmp_path / "cache", beam_args=dask_options)
    assert data_in(tmp_path / "cache") == data_in(tmp_path / "local")
    assert dropped(tmp_path / "cache", "web") == REPETITIVE_DROPS
    assert [name for name in names_in(tmp_path / "cache") if "staging" in name] == []
    figures = pipelines.measure_overlap(spec, cache=tmp_path / "cache", beam_args=dask_options)
    assert figures == pipelines.measure_overlap(spec)


# The last on Dask, since it leaves one worker.
def test_dask_gives_the_same_bytes_when_a_worker_is_killed(dask_options, tmp_path):
    (tmp_path / "lines.txt").write_bytes(numbered("cat"))
    seen, killed = str(tmp_path / "seen"), str(tmp_path / "killed")

    def die_midway(example):
        with open(seen, "a") as file:
            file.write(f"{os.getpid()}\n")
        with open(seen) as file:
            processes = file.readlines()
        if len(processes) > 300 and len(set(processes)) == 2:
            with contextlib.suppress(FileExistsError):
                os.mkdir(killed)
                os.kill(os.getpid(), signal.SIGKILL)
        return example

    def build(step, cache, **options):
        source = seqmill.TextLineDataSource({"train": tmp_path / "lines.txt"})
        features = {"text": seqmill.Feature(seqmill.ByteVocabulary())}
        task = seqmill.Task("lines", source, features, [seqmill.Map(step)], shards={"train": 4})
        pipelines.build([task], tmp_path / cache, **options)
        return data_in(tmp_path / cache)

    on_dask = build(die_midway, "dask", beam_args=dask_options, unit_bytes=400)
    assert os.path.isdir(killed)
    assert on_dask == build(lambda example: example, "local")


def test_dask_on_three_hosts_and_s3_gives_the_same_bytes_when_a_worker_is_cut_off(tmp_path):
    isolated = ["unshare", "--net", *(["--map-root-user"] if os.geteuid() else [])]
    if subprocess.run([*isolated, "ip", "link", "add", "bridge0", "type", "bridge"]).returncode:
        pytest.skip("this system does not let us make a network")
    command = [*isolated, sys.executable, "-m", "tests.cloud.three_hosts", tmp_path]
    process = subprocess.run(command, cwd=REPOSITORY, capture_output=True, text=True)
    assert process.returncode == 0, process.stderr[-5000:]
    outcome = json.loads((tmp_path / "outcome.json").read_text())
    seen = outcome.pop("seen")
    assert min(seen) > 0 and sum(seen) > LINES  # the lost work was done again
    assert outcome == {"cut_midway": True, "is_same": True, "left": [], "whole": ["lines"]}


def test_the_portable_job_service_gives_the_same_bytes(tmp_path, vocabulary, expected):
    spec, cache, port = write_project(tmp_path, vocabulary), tmp_path / "cache", free_port()
    service = "apache_beam.runners.portability.local_job_service_main"
    with running(service, "--port", port, folder=tmp_path):
        wait_for(port)
        options = [f"--job_endpoint=localhost:{port}", "--environment_type=LOOPBACK"]
        pipelines.build(spec, cache, beam_args=["--runner=PortableRunner", *options])
    assert data_in(cache) == expected
    assert leftovers(cache) == []
