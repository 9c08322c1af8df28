"""Builds in processes of their own, which are watched, interrupted and killed."""

import os
import resource
import signal
import subprocess
import sys
import time
import venv

import psutil
import pytest

from seqmill import pipelines
from tests.small_tasks import all_files, numbered, shard_bytes, texts, write_lines

pytestmark = pytest.mark.full

LINES = numbered(4000, "x" * 1000)  # four units
SPEC = """
import os, pathlib, time
import seqmill
from neighbour import shout

HERE = pathlib.Path(__file__).parent

def step(example):
    number = int(example["text"].split()[1])
    if number % 1000 == 500:
        with open(HERE / "seen", "a") as seen:
            print(number, file=seen)
    if number == 3500 and (HERE / "raise").exists():
        raise KeyError("title")
    while number == 3500 and (HERE / "hold").exists():
        (HERE / "holder").write_text(f"{os.getpid()}\\n")
        time.sleep(60)
    return {"targets": shout(example["text"])}

seqmill.TaskRegistry.add(
    "t",
    seqmill.TextLineDataSource({"train": HERE / "lines.txt"}),
    {"targets": seqmill.Feature(seqmill.ByteVocabulary())},
    [step],
    shards={"train": 40},
)
"""


@pytest.fixture
def project(tmp_path):
    folder = tmp_path / "my project"
    write_lines(folder / "lines.txt", LINES)
    (folder / "spec.py").write_text(SPEC)
    (folder / "neighbour.py").write_text("def shout(text):\n    return text.upper()\n")
    return folder


@pytest.fixture
def start(project):
    started = []

    def start(*options, python=sys.executable, **popen_options):
        command = [python, "-m", "seqmill.cli", "build", project / "spec.py"]
        command += ["--cache", project / "cache", *options]
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
        started.append(subprocess.Popen(command, cwd=project.parent, **pipes, **popen_options))
        return started[-1]

    yield start
    for process in started:
        process.kill()
        process.wait()


def wait_for(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.002)
    return result


def start_and_hold(start, project):
    """A build with two workers, one of them stuck in a unit. Gives its processes too."""
    (project / "hold").touch()
    process = start("--workers", "2")
    holder = project / "holder"
    worker = int(wait_for(lambda: holder.exists() and holder.read_text()))
    (project / "hold").unlink()
    return process, worker, psutil.Process(process.pid).children(recursive=True)


def has_ended(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def test_only_the_user_can_reach_the_workers_and_a_killed_worker_ends_the_build(start, project):
    process, worker, children = start_and_hold(start, project)
    processes = [psutil.Process(process.pid), *children]
    assert not [port for each in processes for port in each.net_connections("inet")]
    sockets = [each.laddr for each in processes[0].net_connections("unix") if each.laddr]
    (folder,) = {os.path.dirname(path) for path in sockets}
    assert (os.stat(folder).st_uid, os.stat(folder).st_mode & 0o777) == (os.getuid(), 0o700)

    os.kill(worker, signal.SIGKILL)
    output, _ = process.communicate(timeout=30)
    assert (process.returncode, "Traceback" in output) == (1, False), output
    assert "error: a worker process died" in output
    assert not os.path.exists(folder)
    wait_for(lambda: all(map(has_ended, children)), 30)


@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGKILL])
def test_an_interrupted_build_leaves_no_process_and_resumes(start, project, ending):
    process, _, children = start_and_hold(start, project)
    reports = "cache/_seqmill/spill/*/*.report"
    wait_for(lambda: len(list(project.glob(reports))) >= 2)
    process.send_signal(ending)
    output, _ = process.communicate(timeout=30)
    if ending == signal.SIGINT:
        assert (process.returncode, "Traceback" in output) == (130, False), output
        assert "Interrupted" in output
    wait_for(lambda: all(map(has_ended, children)), 30)

    # One finished unit's spill is spoilt, as by a power cut. Unit n holds line 1000 n + 500.
    spoilt, *finished = sorted(project.glob(reports))
    os.truncate(next(spoilt.parent.glob(f"{spoilt.stem}.*.run")), 100)
    (project / "seen").unlink()
    pipelines.build(project / "spec.py", project / "cache")
    redone = {int(line) // 1000 for line in (project / "seen").read_text().split()}
    assert redone == {0, 1, 2, 3} - {int(report.stem[-1]) for report in finished}
    pipelines.build(project / "spec.py", project / "clean")
    assert shard_bytes(project / "cache") == shard_bytes(project / "clean")
    assert all_files(project / "cache") == all_files(project / "clean")


def test_an_error_in_a_worker_process_names_file_and_line(start, project, tmp_path):
    # The interpreter lies in a folder with a space, which Beam's own workers cannot start from.
    environment = tmp_path / "my venv"
    venv.create(environment, symlinks=True)
    (packages,) = environment.glob("lib/*/site-packages")
    folders = [path for path in sys.path if path.endswith("site-packages")]
    write_lines(packages / "outer.pth", [f"import site; site.addsitedir({f!r})" for f in folders])
    (project / "raise").touch()
    process = start("--workers", "2", "--runner=DirectRunner", python=environment / "bin/python")
    output, _ = process.communicate(timeout=120)
    assert process.returncode == 1
    assert "error: task t, my project/lines.txt line 3501: function step raised KeyError" in output
    assert "Traceback" not in output
    assert "xxx" not in output
    assert not (project / "cache" / "t").exists()


@pytest.mark.parametrize("workers", ["1", "2"])
def test_a_disk_that_takes_no_more_ends_the_build_and_keeps_the_old_cache(start, project, workers):
    pipelines.build(project / "spec.py", project / "cache")
    before = shard_bytes(project / "cache")

    def limit_file_size():
        resource.setrlimit(resource.RLIMIT_FSIZE, (500_000, 500_000))

    process = start("--workers", workers, "--seed", "1", preexec_fn=limit_file_size)
    output, _ = process.communicate(timeout=120)
    assert (process.returncode, "Traceback" in output) == (1, False), output
    assert f"error: [Errno 27] File too large for {project}/cache. Raise `ulimit -f`" in output
    assert shard_bytes(project / "cache") == before


@pytest.mark.parametrize("workers", ["1", "2"])
def test_a_full_disk_gets_one_message_that_names_the_cache(project, workers):
    (cache := project / "cache").mkdir()
    isolated = ["unshare", "--mount", *(["--map-root-user"] if os.geteuid() else [])]
    small_disk = ["sh", "-c", 'mount -t tmpfs -o size=3m none "$0" && exec "$@"', cache]
    if subprocess.run([*isolated, *small_disk, "true"]).returncode:
        pytest.skip("this system does not let us make a small disk")
    build = [sys.executable, "-m", "seqmill.cli", "build", project / "spec.py", "--cache", cache]
    command = [*isolated, *small_disk, *build, "--workers", workers]
    result = subprocess.run(command, capture_output=True, text=True, timeout=120)
    assert (result.returncode, result.stderr.count("error")) == (1, 1), result.stderr
    assert f"No space left on device for {cache}. Free some space" in result.stderr


# Runs in every process of a build, and refuses the threads of one kind.
REFUSER = """
import _thread, os, sys

launcher = int(os.environ.setdefault("LAUNCHER", str(os.getpid())))
start = _thread.start_new_thread

def refuse(*arguments):
    is_refused = os.environ["REFUSE_IN"] == ("launcher" if os.getpid() == launcher else "worker")
    if is_refused and len(sys._current_frames()) > 2:
        raise RuntimeError("can't start new thread")
    return start(*arguments)

_thread.start_new_thread = refuse
if "threading" in sys.modules:
    sys.modules["threading"]._start_new_thread = refuse
"""


@pytest.mark.parametrize("where", ["launcher", "worker"])
def test_a_refused_thread_gets_one_message_that_names_the_limit(start, tmp_path, where):
    # A real limit strikes at a different place in each run, so this one is only there to be named.
    def limit_memory():
        resource.setrlimit(resource.RLIMIT_AS, (64 << 30, 64 << 30))

    (tmp_path / "sitecustomize.py").write_text(REFUSER)
    environment = os.environ | {"PYTHONPATH": str(tmp_path), "REFUSE_IN": where}
    process = start("--workers", "2", env=environment, preexec_fn=limit_memory)
    output, _ = process.communicate(timeout=60)
    assert (process.returncode, "Traceback" in output) == (1, False), output
    assert output.count("limited to 65,536 MB for each process (`ulimit -v`)") == 1


# Runs in every process of a build, and kills it just before a matching file appears.
KILLER = """
import fnmatch, os, signal, sys

launcher = int(os.environ.setdefault("LAUNCHER", str(os.getpid())))

def kill(event, arguments):
    if event in ("os.rename", "os.link") and fnmatch.fnmatch(arguments[1], os.environ["KILL_AT"]):
        os.kill(launcher, signal.SIGKILL)
        os.kill(os.getpid(), signal.SIGKILL)

sys.addaudithook(kill)
"""


@pytest.mark.parametrize(
    ("moment", "workers"),
    [
        ("_seqmill/spill/*.report", "1"),
        ("_seqmill/staging/*-00020-of-*", "2"),
        ("t/PUBLISHING", "1"),
        ("t/*.tfrecord-00020-of-*", "2"),
        ("t/manifest.json", "1"),
        ("t/COMPLETED", "2"),
    ],
)
def test_a_build_killed_at_any_moment_leaves_the_old_cache_or_the_new(
    start, project, tmp_path, cli, moment, workers
):
    cache = project / "cache"
    pipelines.build(project / "spec.py", cache)
    old = texts(cache, "t")
    pipelines.build(project / "spec.py", project / "clean", seed=1)

    (tmp_path / "sitecustomize.py").write_text(KILLER)
    environment = os.environ | {"PYTHONPATH": str(tmp_path), "KILL_AT": f"{cache}/{moment}"}
    process = start("--workers", workers, "--seed", "1", env=environment)
    output, _ = process.communicate(timeout=60)  # the workers hold the pipe too
    assert process.returncode == -signal.SIGKILL, output

    assert texts(cache, "t") in (old, texts(project / "clean", "t"))
    pipelines.build(project / "spec.py", cache, seed=1)
    cli("prune", cache)
    assert shard_bytes(cache) == shard_bytes(project / "clean")
    assert all_files(cache) == all_files(project / "clean")
