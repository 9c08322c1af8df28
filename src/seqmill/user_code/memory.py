"""Tells whether a function carries something over from one example to the next.

Each worker has its own copy of the function, so such a result would depend on how the input was
divided. A memo also changes as it is called. What sets it apart is that an example which it has
seen before gives the same result, and changes nothing more.
"""

import collections
import functools
import itertools
import types
from collections.abc import Callable, Iterator
from typing import Any, TypeAlias, TypeVar

import numpy as np

from seqmill.errors import DataError
from seqmill.user_code.ownership import is_users
from seqmill.user_code.references import closure_of, names_in, references

T = TypeVar("T")
# What each variable holds, by its name in the user's code.
Snapshot: TypeAlias = dict[str, list[Any]]

_PLAIN = (type(None), bool, int, float, str, bytes)
_CONTAINERS = (dict, list, tuple, set, collections.deque)
# A glance compares the variables before and after a batch. If they differ, a trial calls the
# function again. Nested containers share the items, so a large tree costs no more than a list.
_ITEMS_AT_A_GLANCE = 256
_ITEMS_IN_A_TRIAL = 100_000
_NUMBERS_IN_AN_ITEM = 256  # of an array, which is far quicker to copy
_DEEPEST = 8
_MOST_GLANCES = 64  # a memory shows in the first batches, so later ones need not pay
_MOST_TRIALS = 3  # a trial calls the function again, which may be costly
_EXAMPLES_IN_A_TRIAL = 8


# Together these tell whether another thread has worked during a trial. A batch is an `object()`.
_last_begun: object = None
_at_work: set[object] = set()


class CarriesOver(Exception):
    """Its argument names the variable."""


class MemoryCheck:
    def __init__(self, function: Callable[..., Any]) -> None:
        self._function = function
        self._glances_left, self._trials_left = _MOST_GLANCES, _MOST_TRIALS

    def results(self, call: Callable[[list[int] | None], list[T]]) -> list[T]:
        """`call(None)`, which calls the function on a batch. Given rows, it calls it on those."""
        global _last_begun
        _last_begun = token = object()
        _at_work.add(token)
        try:
            if min(self._glances_left, self._trials_left) <= 0:
                return call(None)
            before = self._read(_ITEMS_AT_A_GLANCE).snapshot
            results = call(None)
            if name := _first_change(before, self._read(_ITEMS_AT_A_GLANCE).snapshot):
                self._try_again(name, results, call)
                self._trials_left -= 1
            self._glances_left -= 1
            return results
        finally:
            _at_work.remove(token)

    def _try_again(self, changed: str, results: list[T], call: Callable[..., list[T]]) -> None:
        if not results:
            return
        alone_since = _last_begun if len(_at_work) == 1 else None
        # A set of seen texts lets the first through, and so shows on the examples that were kept.
        kept = [row for row, result in enumerate(results) if result] or list(range(len(results)))
        chosen = kept[:: -(-len(kept) // _EXAMPLES_IN_A_TRIAL)]
        rows = [row for row in chosen for _ in range(2)]  # some compare only with the last text
        answers, states = [repr([results[row] for row in rows])], [self._read()]
        for _ in range(3):
            try:
                answers.append(repr(call(rows)))
            except DataError as error:  # it passed these examples the first time
                if isinstance(error.__cause__, OSError):
                    raise
                raise CarriesOver(changed) from None
            states.append(self._read())
            if answers[-1] == answers[0] and states[-1].snapshot == states[-2].snapshot:
                return
        changes = [_first_change(a.snapshot, b.snapshot) for a, b in itertools.pairwise(states)]
        if all(changes) and alone_since is _last_begun:  # or another thread may be filling a memo
            raise CarriesOver(changes[-1])
        # A function that draws its own random numbers answers differently without any memory.
        if answers[0] != answers[-1] == answers[-2] and not states[0].draws_at_random:
            raise CarriesOver(changed)

    def _read(self, most_items: int = _ITEMS_IN_A_TRIAL) -> "_Reader":
        return _Reader(self._function, most_items)


def _first_change(before: Snapshot, after: Snapshot) -> str | None:
    return next((name for name in before | after if before.get(name) != after.get(name)), None)


class _Reader:
    """Copies the variables that a function can reach, without looking into libraries' objects."""

    def __init__(self, function: Callable[..., Any], most_items: int) -> None:
        self.snapshot: Snapshot = {}
        self.draws_at_random = False
        self._most_items = most_items
        self._seen: dict[int, Any] = {}
        self._read("self", function, 0, most_items)

    def _read(self, name: str, value: Any, depth: int, items: int) -> None:
        copy = self._copy(name, value, depth, items)
        if copy is not None:
            self.snapshot.setdefault(name, []).append(copy)

    def _copy(self, name: str, value: Any, depth: int, items: int) -> Any:
        if isinstance(value, _PLAIN):
            return value if value == value else "nan"
        if isinstance(value, itertools.count):
            return repr(value)
        if id(value) in self._seen or depth > _DEEPEST:
            return None
        self._seen[id(value)] = value
        if isinstance(value, bytearray | np.ndarray):  # such as a Bloom filter
            return np.asarray(value).flat[: items * _NUMBERS_IN_AN_ITEM].tobytes()
        if isinstance(value, _CONTAINERS):
            members = value.values() if isinstance(value, dict) else value
            first = list(itertools.islice(members, 0 if isinstance(value, set) else items))
            copies = [self._copy(name, each, depth + 1, items // len(first)) for each in first]
            return len(value), copies
        if isinstance(value, types.FunctionType):
            items = self._most_items
        for inner_name, inner in list(self._variables(name, value)):
            self._read(inner_name, inner, depth + 1, items)
        return None

    def _variables(self, name: str, value: Any) -> Iterator[tuple[str, Any]]:
        home = str(getattr(getattr(value, "__self__", value), "__module__", ""))
        self.draws_at_random |= "random" in home
        if isinstance(value, functools.partial):
            yield from [(name, value.func), ("arguments", value.args), *value.keywords.items()]
        elif isinstance(value, types.MethodType):
            yield from [(name, value.__func__), (name, value.__self__)]
        elif isinstance(value, types.FunctionType):
            if not is_users(value):  # a library's decorator holds the user's function
                yield from (item for item in closure_of(value).items() if callable(item[1]))
                return
            self.draws_at_random |= "random" in names_in(value)
            yield from references(value)
            code, defaults = value.__code__, value.__defaults__ or ()
            yield from zip(code.co_varnames[: code.co_argcount][::-1], defaults[::-1], strict=False)
            yield from (value.__kwdefaults__ or {}).items()
            yield from _attributes(value.__name__, value)
        elif isinstance(value, type):
            if is_users(value):
                yield from _attributes(value.__name__, value)
                yield from ((name, base) for base in value.__bases__)
        elif isinstance(value, types.SimpleNamespace) or is_users(type(value)):
            yield from [*_attributes(name, value), (name, type(value))]


def _attributes(name: str, value: Any) -> Iterator[tuple[str, Any]]:
    cls: type = type(value)
    left_out = _kept_by_library(cls)
    for attribute, each in list(getattr(value, "__dict__", {}).items()):
        if attribute not in left_out and (
            not attribute.startswith("__") or attribute == "__call__"
        ):
            yield f"{name}.{attribute}", each


@functools.lru_cache(maxsize=256)
def _kept_by_library(cls: type) -> set[str]:
    """The attributes that only a library's base class names, such as HTMLParser's line number."""
    own: set[str] = set()
    inherited: set[str] = set()
    for base in cls.__mro__:
        for member in vars(base).values():
            if isinstance(member, types.FunctionType):
                (own if is_users(base) else inherited).update(names_in(member))
    return inherited - own
