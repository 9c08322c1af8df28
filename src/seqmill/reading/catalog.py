"""Finds tasks and mixtures by name, in a spec and in cache folders."""

import dataclasses
import functools
from collections.abc import Sequence

import msgspec

from seqmill.cache.layout import Layout
from seqmill.cache.mixtures import list_mixtures, read_mixture
from seqmill.errors import CacheError, SpecError, suggest
from seqmill.reading.cached_task import CachedTask, build_command, find_task
from seqmill.reading.shares import Selection
from seqmill.reading.threads import map_in_threads
from seqmill.spec.definition import check_cached, describe_features
from seqmill.spec.mixture import Mixture, walk
from seqmill.spec.registry import Spec

_MOST_NAMED = 8


@dataclasses.dataclass(frozen=True)
class Catalog:
    """The spec comes first, then each folder in turn."""

    layouts: Sequence[Layout]
    spec: Spec

    def select(self, wanted: str | Mixture) -> Selection:
        if not isinstance(wanted, str | Mixture):
            raise SpecError(
                f"expected a name or a Mixture, found {type(wanted).__name__}. Pass a task's "
                "name, or call task.get_dataset(..., cache=FOLDER)."
            )
        name = wanted if isinstance(wanted, str) else wanted.name
        mixtures = self._mixtures_under(wanted)
        names = [each for each in walk(name, mixtures) if each not in mixtures]
        found = map_in_threads(self._find, names)
        tasks = {task.name: self._under_spec(task) for task in found if task}
        if missing := [each for each in names if each not in tasks]:
            raise self._not_built(name, missing)
        return Selection(name, tasks, mixtures)

    def task(self, name: str) -> CachedTask:
        selection = self.select(name)
        if selection.is_mixture:
            raise SpecError(f"{name} is a mixture, and this needs a task. Name one of its tasks.")
        return selection.tasks[name]

    def _mixtures_under(self, wanted: str | Mixture) -> dict[str, Mixture]:
        recorded = functools.cache(self._recorded_mixtures)
        mixtures: dict[str, Mixture] = {}
        pending = [wanted]
        while pending:
            item: str | Mixture | None = pending.pop()
            if isinstance(item, str):
                if item in self.spec:
                    item = self.spec.mixtures.get(item)
                else:
                    item = read_mixture(recorded()[item], item) if item in recorded() else None
            if item is not None:
                mixtures[item.name] = item
                pending += [member for member in item.rates if member not in mixtures]
        return mixtures

    def _recorded_mixtures(self) -> dict[str, Layout]:
        return {name: each for each in reversed(self.layouts) for name in list_mixtures(each)}

    def _listed_tasks(self) -> list[str]:
        return [task for layout in self.layouts for task in layout.list_tasks()]

    def _find(self, name: str) -> CachedTask | None:
        return next(filter(None, (find_task(layout, name) for layout in self.layouts)), None)

    def _under_spec(self, task: CachedTask) -> CachedTask:
        """Checks what is stored against the spec, and takes all that is not from the spec."""
        if (definition := self.spec.tasks.get(task.name)) is None:
            return task
        check_cached(definition, task.manifest)
        manifest = msgspec.structs.replace(
            task.manifest,
            features=describe_features(definition),
            token_preprocessors=[step.info() for step in definition.token_preprocessors],
        )
        return dataclasses.replace(task, manifest=manifest, definition=definition)

    def _not_built(self, name: str, missing: list[str]) -> CacheError:
        folders = " or ".join(layout.root for layout in self.layouts)
        remedy = f"Run `{build_command(self.layouts[0], name)}`."
        may_be_a_slip = missing == [name] and name not in self.spec
        if may_be_a_slip and name not in (known := self._listed_tasks()):
            near = suggest(name, {*known, *self._recorded_mixtures(), *self.spec.mixtures})
            return CacheError(
                f"there is no task or mixture {name!r} in {folders}. {near}\n"
                f"If it is not built yet: {remedy}"
            )
        named = ", ".join(missing[:_MOST_NAMED]) + ", ..." * (len(missing) > _MOST_NAMED)
        subject = f"task {named} is" if len(missing) == 1 else f"tasks {named} are"
        context = "" if missing == [name] else f"mixture {name}: "
        return CacheError(f"{context}{subject} not built in {folders}.\n{remedy}")
