import pytest

from seqmill import pipelines
from seqmill.pipelines import runners
from tests.small_tasks import text_task, write_lines


class PoolStarted(Exception):
    pass


def test_one_huge_line_starts_no_workers_but_as_many_short_lines_do(monkeypatch, tmp_path):
    def start_pool():
        raise PoolStarted

    monkeypatch.setattr(runners, "WorkerPool", start_pool)
    monkeypatch.setattr(runners, "ONE_PROCESS_BYTES", 250_000)
    monkeypatch.setattr(runners.os, "sched_getaffinity", lambda _: {0, 1}, raising=False)
    huge = write_lines(tmp_path / "huge.txt", ["word " * 250_000])
    assert pipelines.build([text_task("t", huge)], tmp_path / "one").built == ["t"]
    short = write_lines(tmp_path / "short.txt", ["word"] * 250_000)
    with pytest.raises(PoolStarted):
        pipelines.build([text_task("t", short)], tmp_path / "many")
