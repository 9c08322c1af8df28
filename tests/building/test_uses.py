"""Files, libraries and variables that the user's code uses without declaring them."""

import os
import shutil
import sqlite3
import sys
import tempfile
from pathlib import Path

import pytest

from seqmill import pipelines
from tests.small_tasks import numbered, texts, write_lines

SPEC = """
import functools, glob, os, pathlib, tempfile
import seqmill

HERE = pathlib.Path(__file__).parent
{code}

def plain(example):
    return example

for name, function in dict(first=step, second=step, other=plain).items():
    seqmill.TaskRegistry.add(
        name,
        seqmill.TextLineDataSource(dict(train=HERE / "lines.txt")),
        dict(targets=seqmill.Feature(seqmill.ByteVocabulary())),
        [function, seqmill.Rekey(dict(targets="text"))],
    )
"""
WORD = "def step(example): return dict(text=word())\n"
READERS = {
    "each_time": "def word(): return open(HERE / 'words/a.txt').read()",
    "relative": "def word(): return open('project/words/a.txt').read()",
    "memo": "@functools.cache\ndef word(): return (HERE / 'words/a.txt').read_text()",
    "lazy_global": "W = None\ndef word():\n  global W\n"
    "  W = W or (HERE / 'words/a.txt').read_text()\n  return W",
    "library": "import numpy\n@functools.cache\n"
    "def word(): return str(numpy.loadtxt(HERE / 'words/a.txt', str))",
    "thread": "from concurrent.futures import ThreadPoolExecutor as Pool\ndef word():\n"
    "  return Pool(1).submit(lambda: (HERE / 'words/a.txt').read_text()).result()",
    "for_update": "def word(): return open(HERE / 'words/a.txt', 'r+').read()",
    "descriptor": "def word(): return open(os.open(HERE / 'words/a.txt', os.O_RDONLY)).read()",
    "linecache": "import linecache\ndef word():\n  linecache.checkcache()\n"
    "  return linecache.getline(str(HERE / 'words/a.txt'), 1).strip()",
    "command": "import subprocess\n"
    "def word(): return subprocess.check_output(['cat', 'words/a.txt'], cwd=HERE, text=True)",
    "unpickled": "class Words:\n  def __getstate__(self): return HERE / 'words/a.txt'\n"
    "  def __setstate__(self, path): self.text = path.read_text()\n"
    "words = Words()\ndef word(): return words.text",
}


@pytest.fixture
def project(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def write(code, lines=2):
        folder = tmp_path / "project"
        write_lines(folder / "lines.txt", numbered(lines))
        write_lines(folder / "words/a.txt", ["old"], "")
        (folder / "spec.py").write_text(SPEC.format(code=code))
        return folder

    return write


def build(folder, **options):
    return pipelines.build(folder / "spec.py", folder / "cache", **options).built


def plan(cli, folder):
    return cli("build", folder / "spec.py", "--cache", folder / "cache", "--dry-run").output


@pytest.mark.parametrize(
    "reader",
    [pytest.param(name, marks=[] if name == "memo" else pytest.mark.full) for name in READERS],
)
def test_an_edit_to_a_file_that_a_function_opens_rebuilds_its_tasks(project, cli, reader):
    folder = project(WORD + READERS[reader])
    build(folder)
    os.utime(folder / "words/a.txt", (1, 1))
    assert build(folder) == []
    (folder / "words/a.txt").write_text("new")
    assert "words/a.txt, which its code reads, changed" in plan(cli, folder)
    assert build(folder) == ["first", "second"]
    assert texts(folder / "cache", "second") == ["new", "new"]


@pytest.mark.full
def test_a_file_that_only_worker_processes_open_is_recorded(project):
    folder = project(WORD + READERS["memo"])
    build(folder, workers=2)
    (folder / "words/a.txt").write_text("new")
    assert build(folder, spill=False) == ["first", "second"]  # as on a cluster
    (folder / "words/a.txt").write_text("newer")
    assert build(folder) == ["first", "second"]


@pytest.mark.parametrize(
    "code",
    [
        "def word(): return str(len(glob.glob(f'{HERE}/words/*.txt')))",
        "def word():\n  try: return open(HERE / 'words/b.txt').read()\n  except OSError: return ''",
    ],
    ids=["listed", "optional"],
)
def test_a_file_that_appears_where_the_code_looked_rebuilds(project, cli, code):
    folder = project(WORD + code)
    build(folder, only="first")
    assert "first: up to date" in plan(cli, folder)
    (folder / "words/b.txt").write_text("new")
    assert "first: to build" in plan(cli, folder)


def test_a_copied_project_is_up_to_date_and_follows_its_own_files(project, cli, tmp_path):
    build(folder := project(WORD + READERS["memo"]), only="first")
    copy = shutil.copytree(folder, tmp_path / "copy")
    (folder / "words/a.txt").write_text("new")
    assert "first: up to date" in plan(cli, copy)
    (copy / "words/a.txt").unlink()
    assert f"{copy}/words/a.txt, which its code reads, is gone" in plan(cli, copy)


def test_a_copied_project_that_spells_out_a_path_still_follows_that_file(project, cli, tmp_path):
    folder = project(f"{WORD}def word(): return open('{tmp_path}/project/words/a.txt').read()")
    build(folder, only="first")
    copy = shutil.copytree(folder, tmp_path / "copy")
    assert build(copy, only="first") == []
    (folder / "words/a.txt").write_text("new")
    assert "first: to build" in plan(cli, copy)


@pytest.mark.full
@pytest.mark.parametrize("is_written", [False, True])
def test_a_database_is_an_input_unless_the_code_writes_to_it(project, is_written):
    query = "insert into words values ('more')" if is_written else "select * from words"
    folder = project(
        f"{WORD}import sqlite3\ndef word():\n  with sqlite3.connect(HERE / 'words.db') as base:\n"
        f"    return str(base.execute({query!r}).fetchall())"
    )
    base = sqlite3.connect(folder / "words.db")
    base.executescript("create table words(word)")
    build(folder, only="first")
    assert build(folder, only="first") == []
    base.executescript("insert into words values ('new')")
    assert build(folder, only="first") == ([] if is_written else ["first"])


@pytest.mark.full
def test_a_file_that_a_command_writes_for_the_code_is_no_input(project):
    folder = project(
        "def step(example):\n  os.system(f'echo {example[\"text\"]} >{HERE}/scratch')\n"
        "  return dict(text=open(HERE / 'scratch').read().strip())"
    )
    build(folder, only="first")
    assert sorted(texts(folder / "cache", "first")) == numbered(2)
    assert build(folder, only="first") == []


@pytest.mark.full
def test_a_search_through_the_project_does_not_count_the_cache(project):
    folder = project(WORD + "def word(): return str(len(list(HERE.rglob('*.txt'))))")
    build(folder, only="first")
    assert build(folder, only="first") == []


@pytest.mark.full
def test_a_library_reads_the_files_of_a_project_in_a_hidden_folder(project, monkeypatch, tmp_path):
    monkeypatch.setattr("seqmill.user_code.opened_files._LIBRARIES_OWN", (f"{tmp_path}/",))
    build(folder := project(WORD + READERS["library"]), only="first")
    (folder / "words/a.txt").write_text("new")
    assert build(folder, only="first") == ["first"]


@pytest.mark.full
@pytest.mark.skipif(not os.access("/dev/shm", os.W_OK), reason="there is no /dev/shm")
def test_a_file_in_shared_memory_is_an_input(project):
    with tempfile.NamedTemporaryFile(dir="/dev/shm") as file:
        build(folder := project(f"{WORD}def word(): return 'a' + open({file.name!r}).read()"))
        Path(file.name).write_text("new")
        assert build(folder) == ["first", "second"]


def test_logs_and_temporary_files_are_no_inputs(project):
    folder = project(
        WORD + "def word():\n"
        "  print('called', file=open(HERE / 'log', 'a'))\n"
        "  with tempfile.TemporaryDirectory() as scratch:\n"
        "    shutil.copy(HERE / 'log', scratch)\n"
        "    return open(scratch + '/log').read()\n"
        "import shutil"
    )
    build(folder, only="first")
    (folder / "log").unlink()
    assert build(folder, only="first") == []


INTERRUPTED = """
@functools.cache
def word(): return (HERE / 'words/a.txt').read_text()

def step(example):
    if example['text'].startswith('line 2500 ') and (HERE / 'stop').exists():
        raise ValueError
    return dict(text=word())
"""


@pytest.mark.parametrize("word", ["old", "new"])
def test_an_interrupted_builds_units_are_reused_only_if_the_file_is_the_same(project, cli, word):
    folder = project(INTERRUPTED)
    write_lines(folder / "lines.txt", [f"{line} {'x' * 1000}" for line in numbered(3000)])
    (folder / "stop").touch()
    with pytest.MonkeyPatch.context() as patch:  # as if the build had been killed
        patch.setattr("seqmill.building.block_store.LocalBlockStore.clear", lambda *_, **__: None)
        with pytest.raises(pipelines.TasksFailed):
            build(folder, only="first")
    (folder / "stop").unlink()
    (folder / "words/a.txt").write_text(word)

    output = cli("build", folder / "spec.py", "--cache", folder / "cache", "--only", "first").output

    said = "first: reusing" if word == "old" else "first: not reusing"
    assert f"{said} 2 finished units of an interrupted build" in output
    assert texts(folder / "cache", "first") == [word] * 3000
    (folder / "words/a.txt").write_text("newer")
    assert "first: to build" in plan(cli, folder)


def test_a_file_that_changes_between_two_reads_fails_the_task(project):
    edit = "os.truncate(HERE / 'words/a.txt', len(open(HERE / 'words/a.txt').read()) + 1)"
    folder = project(f"{WORD}def word(): {edit}; return open(HERE / 'words/a.txt').read()")
    with pytest.raises(pipelines.TasksFailed, match="which its code reads, changed during"):
        build(folder, only="first")


@pytest.mark.parametrize(
    "code",
    [
        "def word(): return os.environ.get('SEQMILL_WORD', '-')",
        "def word(): return os.path.expandvars('${SEQMILL_WORD}/words')",
        "NAME = 'SEQMILL_WORD'\nfrom os import getenv\ndef word(): return str(getenv(NAME))",
    ],
    ids=["literal", "expanded", "constant"],
)
def test_a_variable_that_the_code_names_counts_and_is_not_stored(project, cli, monkeypatch, code):
    build(folder := project(WORD + code), only="first")
    monkeypatch.setenv("SEQMILL_UNRELATED", "1")
    assert "first: up to date" in plan(cli, folder)
    monkeypatch.setenv("SEQMILL_WORD", "hunter2")
    assert "because the environment variable SEQMILL_WORD changed" in plan(cli, folder)
    assert build(folder, only="first") == ["first"]
    assert "hunter2" not in (folder / "cache/first/manifest.json").read_text()
    assert build(folder, only="first") == []


@pytest.mark.parametrize(
    "code",
    [
        "import stemmer\ndef word(): return stemmer.stem()",
        "from stemmer import stem\ndef word(): return stem()",
        "def word():\n  import stemmer\n  return stemmer.stem()",
    ],
    ids=["module", "function", "late"],
)
def test_a_new_version_of_a_library_that_the_code_calls_rebuilds(
    project, cli, tmp_path, monkeypatch, request, code
):
    packages = tmp_path / "site-packages"
    write_lines(packages / "stemmer.py", ["def stem(): return 'stem'"])
    metadata = write_lines(packages / "stemmer-1.dist-info/METADATA", ["Version: 1"])
    monkeypatch.syspath_prepend(packages)
    request.addfinalizer(lambda: sys.modules.pop("stemmer"))
    build(folder := project(WORD + code), only=["first", "other"])
    shutil.rmtree(metadata.parent)
    write_lines(packages / "stemmer-2.dist-info/METADATA", ["Version: 2"])
    planned = plan(cli, folder)
    assert "first: to build, because stemmer went from version 1 to 2" in planned
    assert "other: up to date" in planned


@pytest.mark.full
def test_a_file_that_an_analysed_function_opens_repeats_the_analysis(tmp_path, stored):
    pytest.importorskip("tensorflow_transform")
    folder = shutil.copytree(Path(__file__).parents[2] / "examples/analyzers", tmp_path / "project")
    code, buckets = folder / "analyzers.py", folder / "buckets.txt"
    code.write_text(code.read_text().replace("=4", f"=int(open({str(buckets)!r}).read())"))
    for count in (4, 2):
        buckets.write_text(str(count))
        pipelines.build(folder / "spec.yaml", folder / "cache")
        assert len({each["length_bucket"] for each in stored(folder / "cache", "reviews")}) == count
    assert pipelines.build(folder / "spec.yaml", folder / "cache").built == []
