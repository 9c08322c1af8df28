"""Finds tasks and mixtures by name, in a spec and in cache folders."""

import dataclasses
import functools
from collections.abc import Callable, Collection, Mapping, Sequence

from seqmill.cache.layout import Layout
from seqmill.cache.mixtures import MixtureRules, list_mixtures, namesake_of, read_mixture, walk
from seqmill.cache.seqio_caches import refuse_seqio_cache
from seqmill.errors import CacheError, SpecError, suggest
from seqmill.reading.cached_task import CachedTask, build_command, find_task
from seqmill.reading.shares import Selection
from seqmill.reading.threads import map_in_threads

_MOST_NAMED = 8


class Definitions:
    """The tasks and mixtures that a spec defines. This class stands for having no spec."""

    tasks: Collection[str] = ()
    mixtures: Mapping[str, MixtureRules] = {}

    def __contains__(self, name: str) -> bool:
        return name in self.tasks or name in self.mixtures

    def applied_to(self, task: CachedTask) -> CachedTask:
        return task


@dataclasses.dataclass(frozen=True)
class Catalog:
    """The definitions come first, then each folder in turn."""

    layouts: Sequence[Layout]
    definitions: Definitions = dataclasses.field(default_factory=Definitions)

    def select(
        self, wanted: str | MixtureRules, *, task_first: bool = False, may_resume: bool = False
    ) -> Selection:
        """With `may_resume`, an earlier build stands in where only that matches the spec."""
        if not isinstance(wanted, str | MixtureRules):
            raise SpecError(
                f"expected a name or a Mixture, found {type(wanted).__name__}. Pass a task's "
                "name, or call task.get_dataset(..., cache=FOLDER)."
            )
        recorded = functools.cache(self._recorded_mixtures)
        if isinstance(wanted, str) and not task_first:
            known = self.definitions.mixtures if wanted in self.definitions else recorded()
            wanted = namesake_of(wanted) if namesake_of(wanted) in known else wanted
        name = wanted if isinstance(wanted, str) else wanted.name
        mixtures = self._mixtures_under(wanted, recorded)
        names = [each for each in walk(name, mixtures) if each not in mixtures]
        found = map_in_threads(self._find, names)
        tasks = {task.name: self.definitions.applied_to(task) for task in found if task}
        if missing := [each for each in names if each not in tasks]:
            raise self._not_built(name, missing)
        for task in () if may_resume else tasks.values():
            task.check_is_newest()
        return Selection(name, tasks, mixtures, self)

    def task(self, name: str, *, may_resume: bool = False) -> CachedTask:
        selection = self.select(name, task_first=True, may_resume=may_resume)
        if selection.is_mixture:
            raise SpecError(f"{name} is a mixture, and this needs a task. Name one of its tasks.")
        return selection.tasks[name]

    def mixture_names(self) -> list[str]:
        return list({**self.definitions.mixtures, **self._recorded_mixtures()})

    def _mixtures_under(
        self, wanted: str | MixtureRules, recorded: Callable[[], Mapping[str, Layout]]
    ) -> dict[str, MixtureRules]:
        mixtures: dict[str, MixtureRules] = {}
        pending = [wanted]
        while pending:
            item: str | MixtureRules | None = pending.pop()
            if isinstance(item, str):
                if item in self.definitions:
                    item = self.definitions.mixtures.get(item)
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

    def _not_built(self, name: str, missing: list[str]) -> CacheError:
        if not self._listed_tasks():
            refuse_seqio_cache(self.layouts[0])
        folders = " or ".join(layout.root for layout in self.layouts)
        remedy = f"Run `{build_command(self.layouts[0], name)}`."
        may_be_a_slip = missing == [name] and name not in self.definitions
        if may_be_a_slip and name not in (known := self._listed_tasks()):
            near = suggest(name, {*known, *self._recorded_mixtures(), *self.definitions.mixtures})
            return CacheError(
                f"there is no task or mixture {name!r} in {folders}. {near}\n"
                f"If it is not built yet: {remedy}"
            )
        named = ", ".join(missing[:_MOST_NAMED]) + ", ..." * (len(missing) > _MOST_NAMED)
        subject = f"task {named} is" if len(missing) == 1 else f"tasks {named} are"
        context = "" if missing == [name] else f"mixture {name}: "
        return CacheError(f"{context}{subject} not built in {folders}.\n{remedy}")
