import ast
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
OUTER_FOLDERS = ("transforms", "pipelines", "cli")

# Each part may import those before it. docs/architecture.md says what they are for.
LAYERS = [
    *("errors", "installation", "hashing", "ragged", "storage", "compiling", "options", "columns"),
    *("records", "cache", "user_code", "vocabularies", "token_preprocessors", "converters"),
    *("reading", "tensorflow_bridge", "sources", "preprocessors", "spec", "building"),
    *("learning", "inspecting", "exporting", "seqio_import", "api", *OUTER_FOLDERS),
]
# `task.get_dataset(...)` and `task.evaluate(...)` are what seqio's users call.
MAY_REACH_API = {"get_dataset", "evaluate"}


def files_of(layer):
    place = ROOT / layer if layer in OUTER_FOLDERS else ROOT / "src/seqmill" / layer
    return sorted(place.rglob("*.py")) if place.is_dir() else [place.with_suffix(".py")]


def imports_under(node, function=None):
    """Each imported name, with the function that imports it."""
    if isinstance(node, ast.Import | ast.ImportFrom):
        assert not getattr(node, "level", 0), "a relative import would escape these tests"
        prefix = f"{node.module}." if isinstance(node, ast.ImportFrom) else ""
        yield from ((prefix + alias.name, function) for alias in node.names)
    for child in ast.iter_child_nodes(node):
        yield from imports_under(child, node.name if type(node) is ast.FunctionDef else function)


def imports_of(layer):
    for path in files_of(layer):
        for name, function in imports_under(ast.parse(path.read_text("utf-8"))):
            yield path.name, name, function


def test_every_part_of_the_library_has_a_layer():
    parts = {path.stem for path in (ROOT / "src/seqmill").glob("[a-z]*.py")}
    parts |= {path.parent.name for path in (ROOT / "src/seqmill").glob("*/__init__.py")}
    assert parts == set(LAYERS) - set(OUTER_FOLDERS)


@pytest.mark.parametrize("layer", LAYERS)
def test_imports_run_one_way(layer):
    allowed = LAYERS[: LAYERS.index(layer) + 1]
    upward = [
        (file, name)
        for file, name, function in imports_of(layer)
        if name.startswith("seqmill.")
        and name.split(".")[1] not in allowed
        and not (layer == "spec" and function in MAY_REACH_API and name.startswith("seqmill.api."))
    ]
    assert upward == []


def test_the_library_never_imports_beam():
    library = LAYERS[: -len(OUTER_FOLDERS)]
    imports = [each for layer in library for each in imports_of(layer)]
    assert imports
    assert [each for each in imports if each[1].startswith("apache_beam")] == []


def test_starting_the_command_imports_no_heavy_library():
    heavy = {"apache_beam", "tensorflow", "pandas", "numba", "seqio"}
    script = f"import sys, seqmill.cli.main; print({heavy} & sys.modules.keys())"
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "set()\n"
