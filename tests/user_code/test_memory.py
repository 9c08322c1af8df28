"""Functions that carry something from one example to the next are refused, and memos are not."""

import gc

import pytest

import seqmill
from seqmill import pipelines
from seqmill.user_code.loading import import_file
from tests.small_tasks import numbered, text_task, write_lines

FIRST_TIME = "new = x['text'] not in {0}; {0}.add(x['text']); return new"
REFUSED = {
    "seen": f"seen = set()\ndef keep(x): {FIRST_TIME.format('seen')}",
    "closed": f"def make(closed):\n  def f(x): {FIRST_TIME.format('closed')}\n  return f\n"
    "keep = make(set())",
    "default": f"def keep(x, default=set()): {FIRST_TIME.format('default')}",
    "self.texts": "class K:\n  def __init__(self): self.texts = set()\n"
    f"  def __call__(self, x): {FIRST_TIME.format('self.texts')}\nkeep = K()",
    "helpers": f"helpers = set()\ndef is_new(x): {FIRST_TIME.format('helpers')}\n"
    "def keep(x): return is_new(x)",
    "unique": "unique = set()\ndef keep(x):\n  assert x['text'] not in unique\n"
    "  return not unique.add(x['text'])",
    "firsts": "firsts = {}\ndef keep(x): return firsts.setdefault(x['text'], x) is x",
    "last": "last = None\ndef keep(x):\n  global last\n  new, last = x['text'] != last, x['text']\n"
    "  return new",
    "quota": "import collections\nquota = collections.Counter()\n"
    "def keep(x): quota[x['text'][0]] += 1; return quota[x['text'][0]] < 10**6",
    "n": "n = 0\ndef change(x):\n  global n\n  n += 1\n  return dict(text=str(n))",
    "ids": "import itertools\nids = itertools.count()\n"
    "def change(x): return dict(text=str(next(ids)))",
    "state.n": "import types\nstate = types.SimpleNamespace(n=0)\n"
    "def change(x): state.n += 1; return dict(text=str(state.n))",
    "bits": "import zlib\nbits = bytearray(10**4)\ndef keep(x):\n"
    "  at = zlib.crc32(x['text'].encode()) % len(bits)\n"
    "  new, bits[at] = not bits[at], 1\n  return new",
    "inherited": "inherited = set()\nclass B:\n"
    f"  def __call__(self, x): {FIRST_TIME.format('inherited')}\n"
    "class K(B): pass\nkeep = K()",
    "past": "past = []\ndef change(x): past.append(x['text']); return dict(text=past[0])",
}
MEMO = "M = {}\ndef f(t):\n  if t not in M: M[t] = t.upper()\n  return M[t]\n"
ALLOWED = {
    "cache": "import functools\n@functools.cache\ndef f(t): return t.upper()\n"
    "def change(x): return dict(text=f(x['text']))",
    "dict": MEMO + "def change(x): x['text'] = f(x['text']) + '!'; return x",
    "bounded": MEMO + "def keep(x):\n  if len(M) > 3: M.pop(next(iter(M)))\n  return f(x['text'])",
    "lazy": "W = set()\ndef keep(x):\n  if not W: W.update('ab')\n  return x['text'] not in W",
    "parser": "import html.parser\nclass P(html.parser.HTMLParser):\n"
    "  def handle_data(self, data): self.text = data\n"
    "p = P()\ndef change(x): p.feed(x['text']); p.close(); return dict(text=p.text)",
    "reused_result": "R = {}\ndef change(x): R['text'] = x['text']; return R",
    "rng": MEMO + "def change(x, rng): return dict(text=f(x['text']) + str(rng.random()))",
    "own_random": MEMO + "from random import random as draw\n"
    "def keep(x): return f(x['text']) and draw() < 0.97",
}


def task_of(tmp_path, source):
    (tmp_path / "steps.py").write_text(source)
    module = import_file(tmp_path / "steps.py")
    step = seqmill.Filter(module.keep) if "keep" in source else seqmill.Map(module.change)
    return text_task("t", write_lines(tmp_path / "lines.txt", numbered(50)), [step])


def read(task):
    return list(task.get_dataset(None, use_cached=False, shuffle=False))


@pytest.mark.parametrize("variable", REFUSED)
def test_a_function_with_a_memory_is_refused(tmp_path, variable):
    with pytest.raises(seqmill.DataError, match=f"(?s)changes `{variable}` .*`deduplicate: exact`"):
        read(task_of(tmp_path, REFUSED[variable]))


@pytest.mark.parametrize("case", ALLOWED)
def test_a_memo_is_allowed(tmp_path, case):
    assert len(read(task_of(tmp_path, ALLOWED[case]))) > 30


def test_a_large_tree_is_not_walked_for_each_batch(tmp_path):
    visited = []

    class Node(dict):
        def values(self):
            visited.append(self)
            return super().values()

    def tree(depth):
        return Node({letter: tree(depth - 1) for letter in "abcdefghij" if depth})

    class Known:
        def __call__(self, example):
            return example["text"][0] not in self.words

    known = Known()
    known.words = tree(4)
    path = write_lines(tmp_path / "lines.txt", numbered(50))
    assert len(read(text_task("t", path, [seqmill.Filter(known)]))) == 50
    assert 0 < len(visited) < 2000  # of 11,111 nodes


def test_keeping_results_for_the_check_leaves_the_garbage_collector_little_to_do(tmp_path):
    def count_lists(example):
        if example["text"] not in ("line 0", "line 1999"):
            return {"text": "0"}
        return {"text": str(sum(type(each) is list for each in gc.get_objects()))}

    path = write_lines(tmp_path / "lines.txt", numbered(2000))
    first, *_, last = read(text_task("t", path, [count_lists]))
    assert int(last["targets_pretokenized"]) - int(first["targets_pretokenized"]) < 100


def test_a_build_refuses_it_too_and_publishes_nothing(tmp_path):
    with pytest.raises(pipelines.TasksFailed, match="task t, split train: function keep changes"):
        pipelines.build([task_of(tmp_path, REFUSED["seen"])], tmp_path / "cache")
    assert not (tmp_path / "cache/t").exists()
