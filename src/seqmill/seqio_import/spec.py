"""A spec of seqio's tasks and mixtures."""

import collections
import contextlib
from collections.abc import Iterable, Sequence
from typing import Any

import msgspec
import seqio

from seqmill.building.freshness import judge
from seqmill.building.plan import plan_task
from seqmill.cache.layout import Layout
from seqmill.cache.manifest import Manifest
from seqmill.cache.mixtures import namesake_of
from seqmill.errors import CacheError, SpecError, naming
from seqmill.options import Location, in_project
from seqmill.seqio_import import internals
from seqmill.seqio_import.mixtures import take_over_mixture
from seqmill.seqio_import.tasks import take_over_task, task_as_built, task_for_reading
from seqmill.spec.definition import check_cached
from seqmill.spec.mixture import Mixture
from seqmill.spec.registry import Spec
from seqmill.spec.task import Task


class _TasksOnDemand(collections.UserDict):
    """Taking a task over opens its source and vocabulary, and may refuse it.

    A module can register hundreds, so that happens only to those that are asked for.
    """

    folder = ""  # the module's, against which a definition gives paths
    seqio_cache: str | None = None

    def __getitem__(self, name: str) -> Task:
        if isinstance(self.data[name], seqio.Task):
            with naming(f"task {name}"), in_project(self.folder):
                self.data[name] = take_over_task(self.data[name], self.seqio_cache)
        return self.data[name]


class SeqioSpec(Spec):
    """What a module registered with seqio, beside any tasks and mixtures of seqmill's own."""

    def __init__(self, registered: Iterable[Any], own: Spec, folder: str) -> None:
        super().__init__()
        self._on_demand = _TasksOnDemand(own.tasks)
        self._on_demand.folder = folder
        self.tasks = self._on_demand  # type: ignore[assignment]
        self._originals: dict[str, Any] = {}  # seqio's tasks and mixtures, by our names for them
        self._left_out: dict[str, SpecError] = {}
        for provider in registered:  # tasks come first
            try:
                self._add_provider(provider)
            except SpecError as error:  # of a mixture, whose tasks can be built all the same
                self._left_out[provider.name] = error
        for mixture in own.mixtures.values():
            self.add(mixture).spec = self

    def _add_provider(self, provider: Any) -> str:
        name, is_task = provider.name, isinstance(provider, seqio.Task)
        if not is_task and isinstance(self._originals.get(name), seqio.Task):
            name = namesake_of(name)
        if self._originals.get(name) is provider:
            return name
        if name in self:
            raise SpecError(f"two tasks or mixtures are named {name}. Rename one.")
        if is_task:
            self.tasks[name] = provider
        else:
            members = internals.members_by_name(provider)  # which need not be registered
            names = {key: self._add_provider(member) for key, member in members.items()}
            self.add(take_over_mixture(provider, name, names))
        self._originals[name] = provider
        return name

    def read_from(self, seqio_cache: str) -> None:
        """Has the module's tasks take their examples from the cache that seqio's job wrote."""
        self._on_demand.seqio_cache = seqio_cache
        self._on_demand.update({k: v for k, v in self._originals.items() if k in self.tasks})

    def get(self, name: str) -> Task | Mixture:
        if name in self._left_out:
            raise self._left_out[name]
        return self.mixtures.get(namesake_of(name)) or super().get(name)

    def unknown(self, name: str) -> SpecError:
        return self._left_out.get(name) or super().unknown(name)

    def task_for_reading(self, manifest: Manifest) -> Task:
        if not isinstance(original := self._originals.get(manifest.task), seqio.Task):
            return super().task_for_reading(manifest)
        with naming(f"task {manifest.task}"), in_project(self._on_demand.folder):
            task = task_for_reading(original, manifest)
        source: Any = task.source
        patterns = getattr(source, "split_to_filepattern", None) or source.patterns or {}
        paths = [path for each in patterns.values() for path in each]
        definition = _comparable(manifest.definition, paths)
        manifest = msgspec.structs.replace(manifest, definition=definition)
        try:
            check_cached(task, manifest)
        except CacheError:
            _settle_data_dirs(original.source)
            check_cached(task, manifest)
        return task

    def task_for_building(self, name: str, layout: Layout, seed: int, force: bool) -> Task:
        """Raises SourceFailed if the task's source cannot be opened."""
        original = self._on_demand.data[name]
        if not isinstance(original, seqio.Task):
            return original
        seqio_cache = self._on_demand.seqio_cache
        # A function source is left out, because checking it means running it.
        if not force and not isinstance(original.source, seqio.FunctionDataSource):
            with contextlib.suppress(SpecError, CacheError):  # the long way reports those
                if manifest := layout.read_manifest(name):
                    _settle_data_dirs(original.source)
                    with in_project(self._on_demand.folder):
                        task = task_as_built(original, manifest, seqio_cache)
                    if not judge(layout, plan_task(task, seed)).reasons:
                        return task
        return self.tasks[name]


def _comparable(definition: Any, paths: Sequence[Location]) -> Any:
    """A stored definition, less what may differ in a process that reads the same task.

    A training job has gin bindings of its own. And caches of 0.1.0 give a path from whichever
    folder it shared with the program that started the build.
    """
    if isinstance(definition, list):
        return [_comparable(each, paths) for each in definition]
    if not isinstance(definition, dict):
        return definition
    kept = {key: _comparable(value, paths) for key, value in definition.items()}
    stored = kept.get("@path", "")
    for path in paths:
        if stored.endswith(f"/{path.portable}") and path.endswith(f"/{stored}"):
            kept["@path"] = path.portable
    if kept.get("type") == "Chain":
        kept.pop("gin", None)
    if kept.get("type") == "SeqioShards" and kept.get("chain", {}).keys() <= {"type", "version"}:
        kept.pop("chain", None)  # as a definition leaves out what has its default value
    return kept


def _settle_data_dirs(source: Any) -> None:
    """A TFDS source takes up seqio's global data folder when first used, as it did in the build."""
    for part in getattr(source, "__dict__", {}).values():
        if isinstance(part, seqio.DataSource):
            _settle_data_dirs(part)
        elif isinstance(part, seqio.utils.LazyTfdsLoader) and not part.tfds_splits:
            _ = part.data_dir
