import subprocess
import sys

import pytest

import seqmill
from seqmill import pipelines
from tests.small_tasks import numbered, text_task, write_lines


def modules_after(script, *arguments):
    script += "; import sys; print(*sys.modules, file=sys.stderr)"
    command = [sys.executable, "-c", script, *map(str, arguments)]
    return set(subprocess.run(command, capture_output=True, text=True, check=True).stderr.split())


@pytest.mark.parametrize("package", [seqmill, pipelines])
def test_every_listed_name_exists(package):
    assert len([getattr(package, name) for name in package.__all__]) > 5
    assert not hasattr(package, "no_such_name")


def test_importing_seqmill_loads_only_what_is_then_used():
    loaded = modules_after("import seqmill; seqmill.errors.SpecError")
    assert {name for name in loaded if name.startswith("seqmill.")} == {"seqmill.errors"}
    assert "numpy" not in loaded


def test_show_and_report_do_not_import_the_builder(build, tmp_path):
    cache = build(text_task("a", write_lines(tmp_path / "a.txt", numbered(3))))
    loaded = modules_after(
        "import sys; from seqmill.cli.main import app; cache, page = sys.argv[1:]; "
        "app(['show', cache], standalone_mode=False); "
        "app(['report', cache, '--out', page], standalone_mode=False)",
        *(cache, tmp_path / "page.html"),
    )
    assert (tmp_path / "page.html").exists()
    builder = ("building", "learning", "sources", "preprocessors", "spec", "transforms")
    assert not loaded & {f"seqmill.{name}" for name in builder}
