"""All that `show` and `report` say about a cache."""

from collections.abc import Mapping

from msgspec import Struct

from seqmill.cache.earlier_builds import EarlierBuild, list_builds
from seqmill.cache.mixtures import MixtureRules, read_mixture, walk
from seqmill.cache.rates import MissingRateFunction
from seqmill.cache.seqio_caches import refuse_seqio_cache
from seqmill.errors import CacheError, SeqmillError, SpecError, unknown
from seqmill.inspecting.mixtures import MixtureSummary, Reading, summarize_mixture
from seqmill.inspecting.samples import Sampler
from seqmill.inspecting.tasks import TaskSummary, summarize_task
from seqmill.reading.cache import Cache
from seqmill.reading.cached_task import CachedTask, build_command
from seqmill.reading.shares import Selection
from seqmill.reading.threads import map_in_threads
from seqmill.reading.too_long import TooLong


class Overview(Struct, frozen=True):
    lengths: dict[str, int]
    budget: int | None
    tasks: dict[str, TaskSummary]
    # With a budget, a task is a mixture of one if it was named, or if there are no mixtures.
    mixtures: dict[str, MixtureSummary]
    earlier_builds: list[EarlierBuild]

    def problems(self) -> list[str]:
        found = [each.problem for each in self.tasks.values()]
        found += [each.problem for each in self.mixtures.values()]
        return list(dict.fromkeys(filter(None, found)))


def summarize(
    cache: Cache,
    name: str | None = None,
    *,
    split: str | None = None,
    lengths: Mapping[str, int] | None = None,
    too_long: TooLong | None = None,
    language_model: bool = False,
    budget: int | None = None,
    samples: int = 0,
) -> Overview:
    """The whole cache, or one task or mixture. What cannot be read has a `problem`."""
    contents = _Contents(cache)
    names = contents.names(name)
    contents.open_tasks([each for each in names if each not in contents.mixtures])
    lengths = dict(lengths or {})
    contents.check_asked(split, lengths)

    sampler = Sampler(samples)
    reading = Reading(lengths, too_long, language_model)
    trimmed_to = lengths if reading.fate == "trimmed" else {}
    tasks, mixtures = {}, {}
    for each in names:
        if each not in contents.mixtures:
            tasks[each] = contents.summarize_task(each, split, trimmed_to, sampler)
    spend_on_tasks = budget and (name or not contents.mixtures)
    for each in [name] if name else names:
        if each in contents.mixtures or spend_on_tasks:
            read = split or "train"
            try:
                selection = contents.select(each)
                mixtures[each] = summarize_mixture(selection, read, reading, budget)
            except SeqmillError as error:
                mixtures[each] = MixtureSummary(read, problem=str(error))
    earlier = [each for each in list_builds(cache.layout) if each.task in tasks or not name]
    return Overview(lengths, budget, tasks, mixtures, earlier)


class _Contents:
    """Opens each task once, however many mixtures it is in, and notes those that fail."""

    def __init__(self, cache: Cache) -> None:
        defined = cache.catalog.definitions
        self._catalog, self._layout = cache.catalog, cache.layout
        self._built = set(cache.task_names())
        self._tasks: dict[str, CachedTask] = {}
        self._problems: dict[str, str] = {}
        self.mixtures: dict[str, MixtureRules | None] = dict(defined.mixtures)  # None if damaged
        for name in cache.mixture_names():
            if name not in defined:
                try:
                    self.mixtures[name] = read_mixture(cache.layout, name)
                except CacheError as error:
                    self.mixtures[name], self._problems[name] = None, str(error)
        self._sound = {name: each for name, each in self.mixtures.items() if each}

    def names(self, name: str | None) -> list[str]:
        members = {member for mixture in self._sound.values() for member in mixture.rates}
        known = {*self._built, *self._catalog.definitions.tasks, *self.mixtures, *members}
        if not known:
            refuse_seqio_cache(self._layout)
            raise CacheError(
                f"nothing is built in {self._layout.root}.\nCheck the path, or run `seqmill build`."
            )
        if name is not None and name not in known:
            raise unknown("task or mixture", name, known)
        return sorted(known) if name is None else walk(name, self._sound)

    def open_tasks(self, names: list[str]) -> None:
        for name, opened in zip(names, map_in_threads(self._open, names), strict=True):
            if isinstance(opened, str):
                self._problems[name] = opened
            else:
                self._tasks[name] = opened

    def _open(self, name: str) -> CachedTask | str:
        if name not in self._built:
            return f"task {name} is not built.\nRun `{build_command(self._layout, name)}`."
        try:
            return self._catalog.task(name)
        except SeqmillError as error:
            return str(error)

    def check_asked(self, split: str | None, lengths: Mapping[str, int]) -> None:
        if not (tasks := self._tasks.values()):
            return
        splits = {each for task in tasks for each in task.splits}
        if split is not None and split not in splits:
            raise unknown("split", split, splits)
        features = {each for task in tasks for each in task.manifest.features}
        for feature in lengths.keys() - features:
            raise unknown("feature", feature, features)

    def summarize_task(
        self, name: str, split: str | None, lengths: Mapping[str, int], sampler: Sampler
    ) -> TaskSummary:
        if name in self._tasks:
            try:
                return summarize_task(self._tasks[name], split, lengths, sampler)
            except CacheError as error:
                self._problems[name] = str(error)
        return TaskSummary(problem=self._problems[name])

    def select(self, name: str) -> Selection:
        if name in self._problems:
            raise CacheError(self._problems[name])
        members = walk(name, self._sound)
        if broken := [each for each in members if each in self._problems]:
            more = f" and {len(broken) - 1:,} more" * (len(broken) > 1)
            raise CacheError(f"mixture {name} has no shares without {broken[0]}{more}.")
        mixtures = {each: self._sound[each] for each in members if each in self._sound}
        for rate in (rate for mixture in mixtures.values() for rate in mixture.every_rate()):
            if isinstance(rate, MissingRateFunction):
                raise SpecError(
                    f"mixture {name} takes rates from the function {rate.name}, and a cache holds "
                    "no code.\nGive the spec that defines it with --spec."
                )
        tasks = {each: self._tasks[each] for each in members if each not in mixtures}
        return Selection(name, tasks, mixtures)
