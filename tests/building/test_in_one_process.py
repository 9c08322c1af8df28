"""Several builds from objects that live on between them, as in a notebook."""

import sys

import pytest

from seqmill import Map, pipelines
from seqmill.user_code.loading import import_file
from tests.small_tasks import text_task, texts, write_lines

pytestmark = pytest.mark.full

CLASSES = """
import dataclasses, functools

SUFFIX = "a"

@dataclasses.dataclass
class Step:
    @functools.cached_property
    def prefix(self):
        return "> "

    def __call__(self, example):
        return {"text": self.prefix + SUFFIX}
"""
LOADER = """
import functools, pathlib

@functools.cache
def load():
    return pathlib.Path(__file__).with_name("word").read_text().strip()
"""


@pytest.fixture
def rebuild(tmp_path):
    source = write_lines(tmp_path / "t.txt", ["x"])

    def rebuild(step):
        built = pipelines.build([text_task("t", source, [step])], tmp_path / "cache").built
        return built, texts(tmp_path / "cache", "t")

    return rebuild


def test_a_build_leaves_the_users_class_alone(tmp_path, rebuild):
    module = import_file(write_lines(tmp_path / "steps.py", [CLASSES]))
    assert rebuild(module.Step()) == (["t"], ["> a"])
    assert rebuild(module.Step()) == ([], ["> a"])
    module.SUFFIX = "b"
    assert rebuild(module.Step()) == (["t"], ["> b"])


def test_a_module_imported_late_does_not_remember_a_changed_file(tmp_path, rebuild, monkeypatch):
    def step(example):
        import late_loader

        return {"text": late_loader.load()}

    write_lines(tmp_path / "late_loader.py", [LOADER])
    monkeypatch.syspath_prepend(tmp_path)
    for word in ("old", "newer"):
        file = write_lines(tmp_path / "word", [word])
        assert rebuild(Map(step, depends_on=file)) == (["t"], [word])
    del sys.modules["late_loader"]


KINDS = "import enum\nclass Kind(enum.Enum):\n    A = 1\ndef kind():\n    return Kind.A"
USES_KINDS = """
import seqmill
from kinds import Kind

def rows(split):
    yield {"kind": Kind.A}

def given(example):
    return {"text": str(example["kind"] is Kind.A)}

def imported(example):
    from kinds import kind
    return {"text": str(kind() is Kind.A)}

source = seqmill.FunctionDataSource(rows, ["train"], version=1)
seqmill.TaskRegistry.add("t", source, {"text": seqmill.Feature(seqmill.ByteVocabulary())}, [STEP])
"""


@pytest.mark.parametrize("workers", [1, 2])
@pytest.mark.parametrize("step", ["given", "imported"])
def test_a_users_class_is_one_class_in_a_job(tmp_path, build, stored, step, workers):
    write_lines(tmp_path / "kinds.py", [KINDS])
    spec = write_lines(tmp_path / "spec.py", [USES_KINDS.replace("STEP", step)])
    assert stored(build(spec, workers=workers), "t")[0]["text_pretokenized"] == "True"
