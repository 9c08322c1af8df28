"""Packs tasks for workers, with the user's own code inside, since workers cannot import it."""

import contextlib
import functools
import io
import marshal
import sys
import types
import uuid
from collections.abc import Callable, Iterator, Mapping, Set
from typing import Any

import cloudpickle

from seqmill.errors import SpecError
from seqmill.user_code.ownership import is_user_module
from seqmill.user_code.references import attributes_of, late_imports

_CACHED_FUNCTION = type(functools.cache(len))


class _Pickler(cloudpickle.Pickler):
    def __init__(self) -> None:
        self.packed = io.BytesIO()
        self.imported_late: set[str] = set()  # by the functions that are sent
        self.homes_of_classes: set[str] = set()
        super().__init__(self.packed)

    def reducer_override(self, value: Any) -> Any:
        if isinstance(value, types.CodeType):  # cloudpickle drops the file name that errors need
            return marshal.loads, (marshal.dumps(value),)
        # Such a function would otherwise be pickled as a name to import.
        if isinstance(value, _CACHED_FUNCTION) and is_user_module(
            sys.modules.get(value.__module__)
        ):
            return _cache_again, (value.__wrapped__, value.cache_parameters())
        if isinstance(value, functools.cached_property):  # it holds a lock
            return functools.cached_property, (value.func,), {"attrname": value.attrname}
        # A tf.function is sent without the graphs that it has traced.
        tf = sys.modules.get("tensorflow")
        if tf and isinstance(value, tf.types.experimental.PolymorphicFunction):
            settings = {"input_signature": value.input_signature, "autograph": value._autograph}
            return functools.partial(tf.function, **settings), (value.python_function,)
        reduced = super().reducer_override(value)
        if reduced is NotImplemented:
            return reduced
        if isinstance(value, types.FunctionType):
            self.imported_late.update(late_imports(value))
        elif isinstance(value, type) and reduced[0].__name__.startswith("_make_skeleton"):
            self.homes_of_classes.add(value.__module__)
            # cloudpickle tracks classes by an id. With the original id, unpickling in this process
            # would overwrite the original class.
            make, (*description, _own_id, extra), *state = reduced
            return make, (*description, uuid.uuid4().hex, extra), *state
        return reduced


def _cache_again(function: Callable[..., Any], parameters: dict[str, Any]) -> Callable[..., Any]:
    return functools.lru_cache(**parameters)(function)


def pack_plans(by_task: Mapping[str, Any]) -> bytes:
    """One pickle for all tasks, so that what they share, such as a vocabulary, is in it once."""
    try:
        pickler = _pickle(by_task)
    except Exception:
        for task, plan in by_task.items():
            _check_travels(task, plan)
        raise
    # An import inside a function gives the real module. Copies of its classes would fail
    # `isinstance` against the real ones, so such a module is sent by name.
    if twice := pickler.imported_late & pickler.homes_of_classes:
        pickler = _pickle(by_task, by_name=twice)
    for name in pickler.imported_late:
        # A job in this process uses the real module, whose memos may hold a file's old text.
        for value in attributes_of(sys.modules.get(name), None).values():
            if isinstance(value, _CACHED_FUNCTION):
                value.cache_clear()
    return pickler.packed.getvalue()


def _check_travels(task: str, plan: Any) -> None:
    try:
        _pickle(plan)
    except Exception as error:
        raise SpecError(
            f"task {task} cannot be sent to workers: {error}\nCreate open files, locks and "
            "connections inside your function, or inside a helper marked @functools.cache."
        ) from None


def _pickle(value: Any, by_name: Set[str] = frozenset()) -> _Pickler:
    pickler = _Pickler()
    with _user_modules_by_value(by_name):
        pickler.dump(value)
    return pickler


@contextlib.contextmanager
def _user_modules_by_value(excepted: Set[str]) -> Iterator[None]:
    already = cloudpickle.list_registry_pickle_by_value() | excepted
    modules = [
        module
        for name, module in list(sys.modules.items())
        if is_user_module(module) and module.__name__ == name and name not in already
    ]
    for module in modules:
        cloudpickle.register_pickle_by_value(module)
    try:
        yield
    finally:
        for module in modules:
            cloudpickle.unregister_pickle_by_value(module)
