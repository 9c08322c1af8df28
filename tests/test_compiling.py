import os
import subprocess
import sys

import numpy as np
import pytest

from seqmill import compiling
from seqmill.compiling import BreakEven, Int64s, kernel

PROGRAM = """
import sys
from typing import NamedTuple
import numpy as np
from seqmill.compiling import BreakEven, Bytes, kernel
from scaling import scaled

class Text(NamedTuple):
    data: Bytes
    size: int

@kernel
def add_up(text: Text, start: float) -> int:
    total = int(start)
    for at in range(text.size):
        total += scaled(text.data[at])
    return total

is_worth_it = BreakEven([add_up], to_load=10, to_compile=1000).is_reached(int(sys.argv[1]))
print(add_up(Text(np.uint8([1, 2, 200]), 3), 1.0) if is_worth_it else None, "numba" in sys.modules)
"""


@pytest.fixture
def run(tmp_path):
    """Runs the program in a new process. Gives its result, and whether it imported Numba."""
    (tmp_path / "program.py").write_text(PROGRAM)

    def run(input_bytes, factor=2, **variables):
        (tmp_path / "scaling.py").write_text(f"def scaled(value):\n    return value * {factor}\n")
        environment = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path / "kept")} | variables
        command = [sys.executable, "-B", tmp_path / "program.py", str(input_bytes)]
        return subprocess.check_output(command, env=environment, text=True).strip()

    return run


def test_only_a_large_input_compiles_and_later_ones_load_without_numba(run):
    assert run(999) == "None False"
    assert run(1000) == "407 True"
    assert run(10) == "407 False"


@pytest.mark.full
def test_kept_code_is_not_used_once_it_is_stale_or_damaged(run, tmp_path):
    assert run(1000) == "407 True"
    (kept,) = (tmp_path / "kept/seqmill").iterdir()
    kept.write_bytes(kept.read_bytes()[:-100])
    assert run(1000) == "407 True"
    assert run(9) == run(1000, NUMBA_DISABLE_JIT="1") == "None False"
    assert run(1000, factor=3) == "610 True"


def test_only_code_that_this_user_kept_under_this_name_is_loaded(monkeypatch, tmp_path):
    monkeypatch.setenv("NUMBA_CACHE_DIR", str(tmp_path))
    folder, umask = tmp_path / "seqmill", os.umask(0)
    try:
        for name in ("whole", "renamed", "open"):
            compiling._keep(name, b"code")
    finally:
        os.umask(umask)
    (folder / "renamed").rename(folder / "other")
    (folder / "open").chmod(0o664)
    found = list(map(compiling._read_kept, ["whole", "other", "open", "missing"]))
    assert found == [b"code", None, None, None]
    monkeypatch.setattr(os, "geteuid", lambda: os.getuid() + 1)
    assert compiling._read_kept("whole") is None


@pytest.mark.full
def test_with_nowhere_to_keep_the_code_each_process_compiles(run, tmp_path):
    (tmp_path / "kept").write_text("a file, where a folder would have to be")
    assert run(1000) == run(1000) == "407 True"


def test_small_inputs_add_up_and_a_jobs_size_counts_at_once(monkeypatch):
    monkeypatch.setattr(compiling, "_expected_bytes", 0)
    point = BreakEven([], to_load=100, to_compile=1000)
    assert [point.is_reached(40) for _ in range(3)] == [False, False, True]
    compiling.expect(100)
    assert BreakEven([], to_load=100, to_compile=1000).is_reached(1)


@pytest.mark.full
@pytest.mark.parametrize(
    "setting", ["NUMBA_BOUNDSCHECK=1", "NUMBA_OPT=0", "NUMBA_CPU_NAME=generic"]
)
def test_numbas_own_settings_do_no_harm(run, setting):
    assert run(1000, **dict([setting.split("=")])) == "407 True"


@pytest.mark.full
def test_a_kernel_that_could_crash_its_process_is_refused(monkeypatch, tmp_path):
    monkeypatch.setenv("NUMBA_CACHE_DIR", str(tmp_path))

    @kernel
    def first(values: Int64s) -> int:
        if values[0] < 0:
            raise ValueError
        return values[0]

    with pytest.raises(TypeError, match="allocates or raises"):
        first(np.zeros(1, np.int64))
