import json
import sys

import cloudpickle
import pytest

from seqmill import SpecError
from seqmill.options import paths_relative_to
from seqmill.user_code.loading import import_file, importing_each_file_once, load_function

STEPS = "import wording\n\ndef word():\n    return wording.WORD\n"


def project(folder, word):
    folder.mkdir(exist_ok=True)
    (folder / "steps.py").write_text(STEPS)
    (folder / "wording.py").write_text(f"WORD = {word!r}\n")
    return folder / "steps.py"


def test_a_function_is_found_by_file_beside_the_spec_or_by_module(tmp_path):
    project(tmp_path / "my steps", "one")
    with paths_relative_to(str(tmp_path)):
        assert load_function("my steps/steps.py:word")() == "one"
    assert load_function("json:JSONDecoder.decode") is json.JSONDecoder.decode
    assert load_function(len) is len


def test_files_and_neighbours_of_the_same_name_are_not_confused(tmp_path):
    with importing_each_file_once():
        modules = [import_file(project(tmp_path / word, word)) for word in ("one", "two")]
    assert [module.word() for module in modules] == ["one", "two"]


def test_a_missing_neighbour_is_not_taken_from_an_earlier_project(tmp_path):
    import_file(project(tmp_path / "first", "one"))
    (tmp_path / "steps.py").write_text(STEPS)
    with pytest.raises(SpecError, match="No module named 'wording'"):
        import_file(tmp_path / "steps.py")


def test_an_edit_is_seen_at_once_even_if_it_keeps_the_size(tmp_path):
    words = [import_file(project(tmp_path, word)).word() for word in ("one", "two")]
    (tmp_path / "steps.py").write_text(STEPS.replace("wording.WORD", "'three'     "))
    assert [*words, import_file(tmp_path / "steps.py").word()] == ["one", "two", "three"]


def test_a_neighbouring_package_is_loaded_afresh_and_libraries_are_not(tmp_path):
    (tmp_path / "kit").mkdir()
    (tmp_path / "spec.py").write_text("import colorsys\nfrom kit.part import N\n")
    modules = []
    for number in (1, 2):
        (tmp_path / "kit/part.py").write_text(f"N = {number}\n")
        modules.append(import_file(tmp_path / "spec.py"))
    assert [module.N for module in modules] == [1, 2]
    assert modules[0].colorsys is modules[1].colorsys is sys.modules["colorsys"]


def test_within_one_load_a_file_runs_once(tmp_path):
    path = project(tmp_path, "one")
    with importing_each_file_once():
        first = import_file(path)
        assert load_function(f"{path}:word") is first.word
    assert import_file(path) is not first


def test_a_neighbour_may_itself_name_a_function_by_file(tmp_path):
    path = project(tmp_path, "one")
    (tmp_path / "spec.py").write_text("from part import word\n")
    (tmp_path / "part.py").write_text(
        f"from seqmill.user_code.loading import load_function\n"
        f"word = load_function({f'{path}:word'!r})\n"
    )
    assert import_file(tmp_path / "spec.py").word() == "one"


def test_a_function_of_an_earlier_load_is_pickled_as_it_was(tmp_path):
    path = tmp_path / "steps.py"
    functions = []
    for number in (1, 2):
        path.write_text(f"def number():\n    return {number}\n")
        functions.append(import_file(path).number)
    assert [cloudpickle.loads(cloudpickle.dumps(each))() for each in functions] == [1, 2]


@pytest.mark.parametrize(
    ("code", "message"),
    [
        ("\ndef broken(:\n", "raised SyntaxError: invalid syntax ({path} line 2)"),
        ("\nimport nowhere\n", "No module named 'nowhere' ({path} line 2)"),
        ("import sys\nsys.exit(4)\n", "raised SystemExit: 4 ({path} line 2)"),
        ("import seqmill\nseqmill.Rekey()\n", "{path} line 2: 'key_map' is required."),
    ],
)
def test_a_failing_import_names_the_file_and_line(tmp_path, code, message):
    path = tmp_path / "spec.py"
    path.write_text(code)
    with pytest.raises(SpecError) as caught:
        import_file(path)
    assert message.format(path=path) in str(caught.value)


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("steps.py:wrod", "steps.py has no 'wrod'. Did you mean 'word'"),
        ("steps.py:wording", "is of type module, not a function"),
        ("other.py:word", "there is no Python file .*other.py"),
        ("no_such_module:word", "No module named 'no_such_module'"),
        ("steps.py", "FILE.py:NAME or MODULE:NAME"),
        (3, "expected a function"),
    ],
)
def test_a_wrong_name_is_explained(tmp_path, name, message):
    project(tmp_path, "one")
    with paths_relative_to(str(tmp_path)), pytest.raises(SpecError, match=message):
        load_function(name)
