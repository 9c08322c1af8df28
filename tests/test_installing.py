"""Installs seqmill and seqmill-reader as users do."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.small_tasks import texts

ROOT = Path(__file__).parents[1]


def run(*command, **options):
    return subprocess.run(
        list(map(str, command)), check=True, capture_output=True, **options
    ).stdout


def package(tmp_path, way, folder=""):
    """What to give pip, to install the project in `folder` of a clean copy of the repository."""
    source = tmp_path / "source"
    left_out = shutil.ignore_patterns(".*", "build", "*.egg-info", "__pycache__", "demo-cache")
    shutil.copytree(ROOT, source, ignore=left_out, symlinks=True)
    if way == "wheel":  # by way of the sdist
        run(sys.executable, "-m", "build", "--no-isolation", source / folder)
        (wheel,) = (source / folder).glob("dist/*.whl")
        return wheel
    if way == "git":
        git = ["git", "-C", source, "-c", "user.name=test", "-c", "user.email=test@example.com"]
        for arguments in (["init"], ["add", "."], ["commit", "--message=Test"]):
            run(*git, *arguments)
        return f"git+{source.as_uri()}" + f"#subdirectory={folder}" * bool(folder)
    return source / folder


def install_alone(package, target):
    pip = [sys.executable, "-m", "pip", "install", "--no-deps", "--no-build-isolation"]
    run(*pip, "--target", target, package)
    return {path.name.partition("-")[0] for path in target.iterdir()}


@pytest.mark.full
@pytest.mark.parametrize("way", ["wheel", "git"])
def test_an_installed_copy_runs_the_main_job_from_another_folder(tmp_path, way):
    target, elsewhere = tmp_path / "installed", tmp_path / "elsewhere"
    assert install_alone(package(tmp_path, way), target) == {"seqmill", "bin"}

    shutil.copytree(ROOT / "examples/demo", elsewhere)
    for own_folder in ("pipelines", "transforms"):
        (elsewhere / own_folder).mkdir()
        (elsewhere / own_folder / "__init__.py").write_text("raise ImportError")
    options = {"cwd": elsewhere, "env": os.environ | {"PYTHONPATH": str(target)}}
    where = "import seqmill.transforms as t, seqmill.cli as c; print(t.__file__, c.__file__)"
    assert run(sys.executable, "-c", where, **options).decode().count(str(target)) == 2
    run(target / "bin/seqmill", "build", "spec.yaml", "--cache", "c", "--workers", 2, **options)
    assert len(texts(elsewhere / "c", "en_de")) == 108


@pytest.mark.full
@pytest.mark.parametrize("way", ["wheel", "git"])
def test_the_reader_holds_all_of_the_code(tmp_path, way):
    target = tmp_path / "installed"
    installed = install_alone(package(tmp_path, way, "reader"), target)
    assert installed == {"seqmill", "seqmill_reader", "bin"}

    def files(folder):
        return {p.relative_to(folder) for p in folder.rglob("*.*") if p.suffix != ".pyc"}

    mapped = {name / p for name in ("cli", "pipelines", "transforms") for p in files(ROOT / name)}
    assert files(target / "seqmill") == files(ROOT / "src/seqmill") | mapped


READER_SPEC = """
vocabularies: {main: {type: sentencepiece, path: %s}}
tasks:
  lines:
    source: {type: text, splits: {train: lines.txt}}
    preprocessors: [{rekey: {targets: text}}]
    output_features: {targets: main}
mixtures: {all: {tasks: [lines], default_rate: 1}}
"""
READ = """
import seqmill
for spec in (None, "spec.yaml"):
    cache = seqmill.open_cache("cache", spec)
    converter = seqmill.LMFeatureConverter(pack=True)
    dataset = cache.get_dataset("all", {"targets": 32}, feature_converter=converter, batch_size=2)
    assert next(iter(dataset))["decoder_target_tokens"].shape == (2, 32)
    print([cache.vocabulary("all").decode(each["targets"]) for each in cache.get_dataset("lines")])
"""


@pytest.mark.full
def test_the_reader_works_in_a_clean_environment(tmp_path, cli, vocabulary):
    """Needs a package index. READER_PYTHON names another interpreter to try."""
    (tmp_path / "lines.txt").write_text("the green house\n")
    (tmp_path / "spec.yaml").write_text(READER_SPEC % vocabulary.path)
    assert cli("build", tmp_path / "spec.yaml", "--cache", tmp_path / "cache").exit_code == 0

    uv, venv = [sys.executable, "-m", "uv", "--quiet"], tmp_path / "venv"
    run(*uv, "venv", "--python", os.environ.get("READER_PYTHON", sys.executable), venv)
    reader = package(tmp_path, "folder", "reader")
    run(*uv, "pip", "install", "--python", venv, "--compile-bytecode", reader)
    size = sum(path.lstat().st_size for path in (venv / "lib").rglob("*"))
    print(f"{size / 1e6:.0f} MB")
    assert size < 300e6

    def output(program, *arguments):
        return run(venv / "bin" / program, *arguments, cwd=tmp_path, text=True)

    assert output("python", "-c", READ) == "['the green house']\n" * 2
    assert "'the green house'" in output("seqmill", "show", "cache", "--samples", 1)
    assert output("seqmill", "--version") == cli("--version").stdout
    assert output("seqmill", "schema") == cli("schema").stdout
    output("seqmill", "report", "cache", "--spec", "spec.yaml")
    assert "the green house" in (tmp_path / "report.html").read_text("utf-8")

    for arguments, remedy in {
        "build spec.yaml --cache cache": "`pip install .`",
        "preview spec.yaml lines": "`pip install .`",
        "verify cache": "`pip install .`",
        "show s3://bucket/cache": "`pip install './reader[s3]'`",
    }.items():
        with pytest.raises(subprocess.CalledProcessError) as refusal:
            output("seqmill", *arguments.split())
        assert (refusal.value.returncode, remedy in refusal.value.stderr) == (2, True)
