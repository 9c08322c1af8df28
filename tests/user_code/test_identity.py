import dataclasses
import importlib
import subprocess
import sys

import pytest

from seqmill import ShardInfo, SpecError
from seqmill.user_code.identity import describe_arguments, describe_code
from seqmill.user_code.loading import import_file

# In each, `step` depends on the number 1111 in another way.
CASES = {
    "default": "def step(x, n=1111): return x + n",
    "closure": "def make(n):\n  return lambda x: x + n\nstep = make(1111)",
    "partial": "import functools\ndef f(x, n): return x + n\nstep = functools.partial(f, n=1111)",
    "nested": "N = {'a': [{1111, 'b', 'c'}]}\ndef step(x): return [N for _ in x]",
    "pattern": "import re\nP = re.compile('1111')\ndef step(x): return P.match(x)",
    "array": "import numpy\nA = numpy.array([1111])\ndef step(x): return A",
    "cached": "import functools\n@functools.cache\ndef f(): return 1111\ndef step(x): return f()",
    "recursive": "def f(x): return step(x) + 1111\ndef step(x): return f(x)",
    "second_lambda": "pair = (lambda x: 1, lambda x: 1111)\nstep = pair[1]",
    "instance": "class S:\n  def __init__(s, n): s.n = n\n  def __call__(s, x): return s.n\n"
    "step = S(1111)",
    "method": "class S:\n  def f(s): return 1111\n  def g(s, x): return s.f()\nstep = S().g",
    "base_class": "class B:\n  @staticmethod\n  def f(): return 1111\nclass S(B): pass\nstep = S()",
    "property": "class S:\n  @property\n  def n(s): return 1111\nstep = S()",
    "dataclass": "import dataclasses\n@dataclasses.dataclass\nclass S:\n  n: int\nstep = S(1111)",
    "enum": "import enum\nclass E(enum.Enum):\n  A = 1111\ndef step(x): return E.A.value",
    "library_object": "import collections\nC = collections.Counter(a=1111)\ndef step(x): return C",
    "library_decorator": "import contextlib\n@contextlib.contextmanager\ndef step(x): yield 1111",
    "decorated_call": "def d(f): return lambda *a: f(*a)\nclass S:\n  @d\n"
    "  def __call__(s, x): return 1111\nstep = S()",
    "model_default": "import pydantic\nclass C(pydantic.BaseModel):\n  n: int = 1111\n"
    "def step(x): return C().n",
    "factory_default": "import dataclasses as d\n@d.dataclass(slots=True)\nclass C:\n"
    "  n: int = d.field(default_factory=lambda: 1111)\ndef step(x): return C().n",
    "init_only": "import dataclasses as d\n@d.dataclass\nclass S:\n  n: d.InitVar[int]\n"
    "  def __post_init__(s, n): s.m = n\nstep = S(1111)",
    "proxy": "import types\nM = types.MappingProxyType({1: 1111})\ndef step(x): return M",
    "keys": "K = {1111: 1}.keys()\ndef step(x): return K",
    "wrapper_object": "import functools\nclass W:\n  def __init__(s, f, n):\n"
    "    functools.update_wrapper(s, f); s.n = n\nstep = W(lambda x: x, 1111)",
    "attribute": "def step(x): return step.n\nstep.n = 1111",
    "library_state": "import logging\nfrom os import environ\nfrom random import choice\n"
    "log = logging.getLogger(__name__)\ndef step(x): return log, environ, choice, 1111",
    "late_submodule": "def step(x):\n  from late_package import inner\n  return inner.f()",
    "module_in_a_dict": "import late_neighbour\nM = {1: late_neighbour}\nstep = lambda x: M[1].f()",
    "module_as_argument": "import late_neighbour\ndef go(m): return m.f()\n"
    "def step(x): return go(late_neighbour)",
    "module_as_default": "import late_neighbour\ndef step(x, m=late_neighbour): return m.f()",
    "model_constraint": "import pydantic as p\nclass C(p.BaseModel):\n"
    "  t: list[str] | None = p.Field(max_length=1111)\ndef step(x): return C(t=x)",
    "text_enum": "import enum\nclass L(str, enum.Enum):\n  A = 'a'\n  def f(s): return 1111\n"
    "D = L.A\ndef step(x): return D.f()",
    "enum_set": "import enum\nclass L(str, enum.Enum):\n  A = 'a'; B = 'b'; C = 'c'\n"
    "  def f(s): return s in S, 1111\nS = set(L)\ndef step(x): return L(x).f()",
    "namesake_of_its_package": "from late_package.late_package import step",
    "struct": "import msgspec\nclass C(msgspec.Struct):\n  n: int = 1111\nstep = lambda x: C().n",
    "late_parent": "def step(x):\n  import late_package.inner\n  return late_package.N",
    "late_relative": "from late_package.sub.relative import step",
    "late_import": "def step(x):\n  from late_neighbour import f\n  return f()",
}
RELATIVE = "def step(x):\n  from ..inner import f\n  return f()"
NEIGHBOUR = "def f(): return 1111"


def write(folder, source, number="1111"):
    (folder / "late_package/sub").mkdir(exist_ok=True, parents=True)
    (folder / "late_package/__init__.py").write_text(f"N = {number}")
    (folder / "late_package/sub/relative.py").write_text(RELATIVE)
    (folder / "late_package/late_package.py").write_text(RELATIVE.replace("..", "."))
    for name in ("late_neighbour.py", "late_package/inner.py"):
        (folder / name).write_text(NEIGHBOUR.replace("1111", number))
    (folder / "steps.py").write_text(source.replace("1111", number))
    return folder / "steps.py"


@pytest.mark.parametrize("source", CASES.values(), ids=CASES)
def test_an_edit_shows_and_a_move_or_comment_does_not(tmp_path, source):
    original = describe_code(import_file(write(tmp_path / "a", source)).step)
    moved = describe_code(import_file(write(tmp_path / "b", f"# moved\n{source}")).step)
    edited = describe_code(import_file(write(tmp_path / "c", source, "2222")).step)
    assert original == moved != edited


def test_descriptions_are_the_same_in_every_process(tmp_path):
    paths = [write(tmp_path / name, source) for name, source in CASES.items()]
    script = (
        "import sys; from seqmill.user_code.identity import describe_code;"
        "from seqmill.user_code.loading import import_file;"
        "print([describe_code(import_file(path).step) for path in sys.argv[1:]])"
    )
    here = str([describe_code(import_file(path).step) for path in paths])
    assert subprocess.check_output([sys.executable, "-c", script, *paths], text=True) == here + "\n"


def test_a_file_edited_after_its_import_is_not_taken_for_the_running_code(tmp_path):
    path = write(tmp_path, "def step(x): return 1111")
    running = import_file(path).step
    write(tmp_path, "def step(x): return 1111", "2222")
    assert describe_code(running) != describe_code(import_file(path).step)


def test_functions_without_a_source_file_are_told_apart():
    first, same, other = (eval(f"lambda x: x + {number}", {}) for number in (1, 1, 2))
    assert describe_code(first) == describe_code(same) != describe_code(other)


def test_a_step_in_an_installed_package_is_described_with_its_helpers(tmp_path, monkeypatch):
    def described(number):
        folder = tmp_path / number / "site-packages"
        write(folder, "from late_package import inner", number)
        (folder / "late_package/outer.py").write_text("from .inner import f\nstep = lambda x: f()")
        monkeypatch.syspath_prepend(folder)
        description = describe_code(importlib.import_module("late_package.outer").step)
        for name in [name for name in sys.modules if name.startswith("late_package")]:
            del sys.modules[name]
        return description

    import_file(write(tmp_path, ""))  # forgets the packages of earlier tests
    assert described("1111") != described("2222")


def test_a_late_import_that_would_get_another_folders_module_is_refused(tmp_path):
    first, _ = (import_file(write(tmp_path / each, CASES["late_import"])) for each in "ab")
    with pytest.raises(SpecError, match="Move the import to the top"):
        describe_code(first.step)


def test_a_module_given_as_an_argument_is_described_by_what_is_taken_from_it(tmp_path):
    def described(number):
        source = "import late_neighbour\ndef step(x, rules): return rules.f()"
        module = import_file(write(tmp_path / number, source, number))
        return describe_arguments({"rules": module.late_neighbour}, module.step)

    assert described("1111") != described("2222")


def test_the_order_of_arguments_counts_only_where_the_function_can_see_it():
    orders = {"a": "b", "b": "c"}, {"b": "c", "a": "b"}
    for function, is_same in [(lambda x, a, b: x, True), (lambda x, **swaps: x, False)]:
        first, second = (describe_arguments(each, function) for each in orders)
        assert (first == second) == is_same


def test_a_namesake_of_a_neighbour_that_the_program_imported_is_refused(tmp_path, monkeypatch):
    import_file(write(tmp_path, ""))  # forgets the modules of earlier tests
    monkeypatch.syspath_prepend(write(tmp_path / "a", "").parent)
    importlib.import_module("late_neighbour")
    try:
        with pytest.raises(SpecError, match=r"would give \S+/a/late_neighbour.py instead of"):
            import_file(write(tmp_path / "b", "import late_neighbour"))
    finally:
        del sys.modules["late_neighbour"]


def test_a_helpers_global_does_not_count_for_sharing_a_name_with_an_attribute(tmp_path):
    def described(number):
        source = "import timed\ndef cut(m): return m.start()\nstep = lambda x: timed.f(cut(x))"
        path = write(tmp_path / number, source)
        path.with_name("timed.py").write_text(f"start = {number}\ndef f(x): return x")
        return describe_code(import_file(path).step)

    assert described("1") == described("2")


def test_a_description_survives_a_move_of_seqmills_class_and_an_option_added_to_it():
    def described(module, *added, **given):
        fields = [("index", int), ("num_shards", int), *added]
        cls = dataclasses.make_dataclass("ShardInfo", fields)
        cls.__module__ = module
        return describe_code(cls(0, 2, **given))

    original = describe_code(ShardInfo(0, 2))
    assert described("seqmill.hashing") == original != described("numpy")
    assert described("seqmill.hashing", ("new", int, 0)) == original
    assert described("seqmill.hashing", ("new", int, 0), new=1) != original
