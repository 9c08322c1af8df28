"""A spec, which names tasks and mixtures, and the global registries that fill one."""

import abc
import contextlib
from collections.abc import Iterable, Iterator
from typing import Any, ClassVar, Generic, TypeVar

from seqmill.cache.layout import Layout
from seqmill.cache.manifest import Manifest
from seqmill.cache.mixtures import walk
from seqmill.errors import SpecError, naming, unknown
from seqmill.spec.definition import check_cached
from seqmill.spec.mixture import Mixture
from seqmill.spec.task import Task
from seqmill.vocabularies import Vocabulary

__all__ = [
    "MixtureRegistry",
    "Spec",
    "TaskRegistry",
    "current_spec",
    "fresh_registry",
    "get_mixture_or_task",
]

Definition = TypeVar("Definition", bound=Task | Mixture)


class Spec:
    """Tasks and mixtures, in one namespace."""

    def __init__(self, definitions: Iterable[Task | Mixture] = ()) -> None:
        self.tasks: dict[str, Task] = {}
        self.mixtures: dict[str, Mixture] = {}
        self.vocabularies: dict[str, Vocabulary] = {}  # those that a YAML spec names
        for definition in definitions:
            self.add(definition)

    def __contains__(self, name: str) -> bool:
        return name in self.tasks or name in self.mixtures

    def add(self, definition: Definition) -> Definition:
        if not isinstance(definition, Task | Mixture):
            raise SpecError(f"expected a Task or a Mixture, found {type(definition).__name__}.")
        if definition.name in self:
            kind = "task" if definition.name in self.tasks else "mixture"
            raise SpecError(f"there is a {kind} named {definition.name} already. Rename one.")
        if isinstance(definition, Task):
            self.tasks[definition.name] = definition
        elif isinstance(definition, Mixture):
            self.mixtures[definition.name] = definition
            definition.spec = definition.spec or self
        return definition

    def get(self, name: str) -> Task | Mixture:
        if name not in self:
            raise self.unknown(name)
        return self.tasks[name] if name in self.tasks else self.mixtures[name]

    def unknown(self, name: str) -> SpecError:
        return unknown("task or mixture", name, [*self.tasks, *self.mixtures])

    def task_for_reading(self, manifest: Manifest) -> Task:
        """The task that a cache holds. Refuses a cache that was built from another definition."""
        check_cached(self.tasks[manifest.task], manifest)
        return self.tasks[manifest.task]

    def task_for_building(self, name: str, layout: Layout, seed: int, force: bool) -> Task:
        """A spec whose tasks are costly to make can spare that work where the cache is current."""
        return self.tasks[name]

    def check(self) -> None:
        """Refuses a mixture that lists an unknown name, or that contains itself."""
        for mixture in self.mixtures.values():
            for member in mixture.rates:
                if member not in self:
                    raise SpecError(f"mixture {mixture.name}: {self.unknown(member)}")
            walk(mixture.name, self.mixtures)

    def tasks_of(self, name: str) -> list[Task]:
        """The task of this name, or every task that the mixture draws from."""
        if name not in self:
            raise self.unknown(name)
        return [self.tasks[each] for each in walk(name, self.mixtures) if each not in self.mixtures]

    def mixtures_of(self, name: str) -> list[Mixture]:
        """The mixture of this name and those nested in it; none for a task."""
        return [self.mixtures[each] for each in walk(name, self.mixtures) if each in self.mixtures]


_specs = [Spec()]


def current_spec() -> Spec:
    """The spec that the registries fill."""
    return _specs[-1]


@contextlib.contextmanager
def fresh_registry() -> Iterator[Spec]:
    """Has the registries fill a new spec, and puts the old one back afterwards."""
    _specs.append(Spec())
    try:
        yield _specs[-1]
    finally:
        _specs.pop()


def get_mixture_or_task(name: str) -> Task | Mixture:
    return current_spec().get(name)


class _Registry(abc.ABC, Generic[Definition]):
    _kind: ClassVar[str]

    @staticmethod
    @abc.abstractmethod
    def _entries() -> dict[str, Definition]: ...

    @classmethod
    def get(cls, name: str) -> Definition:
        if name not in cls._entries():
            raise unknown(cls._kind, name, cls._entries())
        return cls._entries()[name]

    @classmethod
    def names(cls) -> list[str]:
        return list(cls._entries())

    @classmethod
    def remove(cls, name: str) -> None:
        cls._entries().pop(name, None)

    @classmethod
    def reset(cls) -> None:
        cls._entries().clear()


class TaskRegistry(_Registry[Task]):
    _kind = "task"

    @staticmethod
    def _entries() -> dict[str, Task]:
        return current_spec().tasks

    @staticmethod
    def add(name: str, *args: Any, **kwargs: Any) -> Task:
        """Registers `Task(name, source, output_features, preprocessors, ...)`."""
        with naming(f"task {name}"):
            task = Task(name, *args, **kwargs)
        return current_spec().add(task)


class MixtureRegistry(_Registry[Mixture]):
    _kind = "mixture"

    @staticmethod
    def _entries() -> dict[str, Mixture]:
        return current_spec().mixtures

    @staticmethod
    def add(name: str, tasks: Iterable[Any], default_rate: Any = None, **options: Any) -> Mixture:
        return current_spec().add(Mixture(name, tasks, default_rate, **options))
