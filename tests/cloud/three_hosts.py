"""Builds on Dask across three network namespaces, and cuts one worker off midway.

Run this in a new network namespace, which becomes the first host. It has the scheduler, the S3
stand-in and the launcher. Each worker gets a namespace of its own, and a cable to a bridge here.
"""

import concurrent.futures
import contextlib
import json
import os
import socket
import subprocess
import sys
import time
from pathlib import Path

FIRST_HOST = "192.0.2.1"  # from the range that is reserved for examples; it has no route outward
SETTINGS = {
    "AWS_ENDPOINT_URL": f"http://{FIRST_HOST}:9000",
    "AWS_ACCESS_KEY_ID": "testing",
    "AWS_SECRET_ACCESS_KEY": "testing",
    "AWS_DEFAULT_REGION": "us-east-1",
    "AWS_EC2_METADATA_DISABLED": "true",
    # A silent worker is given up after five minutes by default.
    "DASK_DISTRIBUTED__SCHEDULER__WORKER_TTL": "10s",
    "DASK_DISTRIBUTED__COMM__TIMEOUTS__TCP": "11s",
    "DASK_DISTRIBUTED__COMM__TIMEOUTS__CONNECT": "10s",
}
DASK = [sys.executable, "-m", "dask"]
NO_DASHBOARD = ["--no-dashboard", "--dashboard-address", "127.0.0.1:0"]


def ip(command, inside=()):
    subprocess.run([*inside, "ip", *command.split()], check=True)


def wait_for(condition):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def start(stack, *command, **options):
    process = stack.enter_context(subprocess.Popen(command, **options))
    stack.callback(process.kill)
    return process


def add_worker(stack, number):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    holder = start(stack, "unshare", "--net", "sh", "-c", "echo; exec cat", **pipes)
    holder.stdout.readline()  # its namespace exists now
    inside, address = ["nsenter", f"--net=/proc/{holder.pid}/ns/net"], f"192.0.2.{number}"
    ip(f"link add cable{number} type veth peer name eth0 netns {holder.pid}")
    ip(f"link set cable{number} master bridge0 up")
    for command in ("link set lo up", f"addr add {address}/24 dev eth0", "link set eth0 up"):
        ip(command, inside)
    options = ["--host", address, "--nthreads", "1", "--no-nanny", "--death-timeout", "120"]
    worker = [*DASK, "worker", f"tcp://{FIRST_HOST}:8786", *options, *NO_DASHBOARD]
    start(stack, *inside, *worker, env=os.environ | {"HOST_NUMBER": str(number)})


def main(folder):
    assert [name for _, name in socket.if_nameindex() if name.startswith(("eth", "en"))] == []
    os.environ.update(SETTINGS)
    import fsspec
    from distributed import Client
    from moto.server import ThreadedMotoServer

    import seqmill
    from seqmill import pipelines, storage
    from tests.cloud.projects import data_in, leftovers, numbered

    def note_host(example):
        with open(folder / f"seen-{os.environ['HOST_NUMBER']}", "a") as file:
            file.write(".")
        time.sleep(0.005)
        return example

    def seen(number):
        file = folder / f"seen-{number}"
        return file.stat().st_size if file.exists() else 0

    def build(step, cache, **options):
        source = seqmill.TextLineDataSource({"train": "s3://data/lines.txt"})
        features = {"text": seqmill.Feature(seqmill.ByteVocabulary())}
        task = seqmill.Task("lines", source, features, [seqmill.Map(step)], shards={"train": 4})
        pipelines.build([task], cache, **options)
        return data_in(cache)

    for command in ("link set lo up", "link add bridge0 type bridge", "link set bridge0 up"):
        ip(command)
    ip(f"addr add {FIRST_HOST}/24 dev bridge0")
    with contextlib.ExitStack() as stack:
        start(stack, *DASK, "scheduler", "--host", FIRST_HOST, "--port", "8786", *NO_DASHBOARD)
        add_worker(stack, 2)
        add_worker(stack, 3)
        ThreadedMotoServer(FIRST_HOST, 9000, verbose=False).start()
        fsspec.filesystem("s3").mkdir("data")
        storage.write("s3://data/lines.txt", numbered("cat"))
        with Client(f"tcp://{FIRST_HOST}:8786", timeout=120) as client:
            client.wait_for_workers(2, timeout=120)
        options = ["--runner=DaskRunner", f"--dask_client_address=tcp://{FIRST_HOST}:8786"]
        job = concurrent.futures.ThreadPoolExecutor().submit(
            build, note_host, "s3://data/cache", beam_args=options, unit_bytes=1000
        )
        wait_for(lambda: job.done() or seen(3) > 60)
        ip("link set cable3 down")
        was_running = not job.done()
        is_same = job.result(180) == build(lambda example: example, str(folder / "local"))
    outcome = {"cut_midway": was_running, "is_same": is_same, "seen": [seen(2), seen(3)]}
    outcome |= {"left": leftovers("s3://data/cache"), "whole": pipelines.verify("s3://data/cache")}
    (folder / "outcome.json").write_text(json.dumps(outcome))


if __name__ == "__main__":
    main(Path(sys.argv[1]))
