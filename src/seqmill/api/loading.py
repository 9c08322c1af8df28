"""Finds a spec's tasks, whatever form it has, and selects among them."""

import importlib.util
import os
import re
from collections.abc import Callable, Iterable, Sequence
from typing import TypeAlias

from seqmill import storage
from seqmill.cache.layout import Layout
from seqmill.cache.mixtures import namesake_of, walk
from seqmill.errors import SourceFailed, SpecError, suggest
from seqmill.options import in_project
from seqmill.seqio_import.registries import seqio_registrations
from seqmill.spec.mixture import Mixture
from seqmill.spec.registry import Spec, fresh_registry
from seqmill.spec.task import Task
from seqmill.user_code.loading import import_file, importing_each_file_once

SpecLike: TypeAlias = str | os.PathLike[str] | Spec | Iterable[Task | Mixture]


def load_spec(spec: SpecLike) -> Spec:
    """From a YAML file, from a Python file or module that registers tasks, or from the objects."""
    if isinstance(spec, str | os.PathLike):
        with importing_each_file_once():
            loaded = _load(os.fspath(spec))
    else:
        loaded = spec if isinstance(spec, Spec) else Spec(spec)
    loaded.check()
    return loaded


def _load(name: str) -> Spec:
    path = storage.absolute(name)
    if not storage.exists(path):
        path = _module_file(name)
    with in_project(os.path.dirname(path)):
        if path.endswith(".py"):
            spec = _load_python(path)
        else:
            from seqmill.spec.from_yaml import load_yaml  # readers do without a YAML parser

            spec = load_yaml(path)
    if not spec.tasks:
        raise SpecError(
            f"{path} defines no task. List some under `tasks`, or use TaskRegistry.add."
        )
    return spec


def _load_python(path: str) -> Spec:
    with fresh_registry() as spec, seqio_registrations() as registered:
        import_file(path)
    if not registered:
        return spec
    from seqmill.seqio_import.spec import SeqioSpec  # the module has imported seqio already

    return SeqioSpec(registered, spec, os.path.dirname(path))


def _module_file(name: str) -> str:
    if all(part.isidentifier() for part in name.split(".")):
        beside = storage.absolute(name.replace(".", "/") + ".py")
        if storage.exists(beside):
            return beside
        if not name.endswith((".py", ".yaml", ".yml", ".json")):
            try:
                found = importlib.util.find_spec(name)
            except ImportError:
                found = None
            if found and found.origin and found.origin.endswith(".py"):
                return found.origin
    raise SpecError(f"there is no spec file or module {name}.")


def from_seqio_cache(module: SpecLike, folder: str | os.PathLike[str]) -> Spec:
    """A seqio module's spec, whose tasks copy their examples from a cache that seqio wrote."""
    spec = load_spec(module)
    if not hasattr(spec, "read_from"):
        raise SpecError(
            "taking over seqio's cache needs the module that registers its tasks with seqio. "
            "Pass that module as the spec."
        )
    spec.read_from(storage.absolute(folder))
    return spec


def select_tasks(spec: Spec, only: Sequence[str] = ()) -> list[Task]:
    return [spec.tasks[name] for name in _selected_names(spec, only)]


def tasks_to_build(
    spec: Spec, only: Sequence[str], layout: Layout, *, seed_of: Callable[[str], int], force: bool
) -> tuple[list[Task], dict[str, str]]:
    """The selected tasks, and apart from them the message of each whose source failed to open."""
    tasks, failed = [], {}
    for name in _selected_names(spec, only):
        try:
            tasks.append(spec.task_for_building(name, layout, seed_of(name), force))
        except SourceFailed as error:
            failed[name] = str(error)
    return tasks, failed


def _selected_names(spec: Spec, only: Sequence[str]) -> list[str]:
    """The tasks that names or regular expressions match whole; a mixture stands for its tasks."""
    only = [only] if isinstance(only, str) else only
    selected: set[str] = set()
    names = [*spec.tasks, *spec.mixtures]
    for pattern in only:
        try:
            matches = (
                [pattern] if pattern in spec else list(filter(re.compile(pattern).fullmatch, names))
            )
        except re.error as error:
            raise SpecError(
                f"--only {pattern!r} is no name and no regular expression: {error}."
            ) from None
        if not matches:
            raise SpecError(f"--only {pattern!r} selects nothing. {suggest(pattern, names)}")
        matches += map(namesake_of, list(matches))
        selected |= {member for name in matches for member in walk(name, spec.mixtures)}
    return [name for name in spec.tasks if name in selected or not only]
