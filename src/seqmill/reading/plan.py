"""Checks that a read can work, and works out what it will take from each task."""

import contextlib
import dataclasses
import functools
import math
import pickle
from typing import Any, NamedTuple

import numpy as np

from seqmill.cache.manifest import FeatureInfo
from seqmill.cache.rates import Unit
from seqmill.columns.examples import TASK_COLUMN, Examples
from seqmill.converters import PassThroughFeatureConverter
from seqmill.errors import SpecError
from seqmill.reading.cached_task import CachedTask
from seqmill.reading.columns import columns_read, common_features
from seqmill.reading.delivery import deliveries, growth
from seqmill.reading.phases import Rater
from seqmill.reading.settings import ReadSettings
from seqmill.reading.shares import Selection
from seqmill.reading.state import as_json
from seqmill.reading.task_read import TaskRead, maker_for, read_of
from seqmill.reading.trimming_notice import warn_of_trimming


class Phase(NamedTuple):
    after_tokens: int
    unit: Unit
    shares: dict[str, float]  # of the tasks that are drawn
    tokens_per_example: float  # over all of them; known only for shares of tokens
    # With shares of examples: groups of tasks that divide their part by these shares of tokens.
    token_groups: list[dict[str, float]]


class Origin:
    """The selection that a plan was made from, which is needed again to continue a run.

    It may hold functions that cannot be pickled. A copy of the plan then does without it.
    """

    def __init__(self, selection: Selection) -> None:
        self._selection: Selection | bytes | None = selection

    def selection(self) -> Selection:
        if isinstance(self._selection, bytes):
            pickled, self._selection = self._selection, None
            with contextlib.suppress(ImportError, AttributeError):
                self._selection = pickle.loads(pickled)
        if not isinstance(self._selection, Selection):
            raise SpecError(
                "this needs the spec, whose functions could not be pickled with the dataset.\n"
                "Call get_dataset in this process."
            )
        return self._selection

    def __getstate__(self) -> dict[str, Any]:
        if isinstance(self._selection, Selection):
            with contextlib.suppress(pickle.PicklingError, TypeError, AttributeError):
                return {"_selection": pickle.dumps(self._selection)}
            return {"_selection": None}
        return vars(self)


@dataclasses.dataclass(frozen=True, eq=False)
class Plan:
    name: str
    settings: ReadSettings
    task_names: list[str]  # of all the selection's tasks, in the order of their `task_id`
    tasks: dict[str, TaskRead]  # those that are drawn in some phase
    growth: dict[str, int]  # by which each one's steps multiply its tokens
    phases: list[Phase]
    features: dict[str, FeatureInfo]
    sample: Examples  # no examples, but the columns that every task gives
    origin: Origin

    @functools.cached_property
    def columns(self) -> list[str]:
        """Those that come from a task's records."""
        added = TASK_COLUMN if self.settings.task_ids else None
        return [name for name in self.sample.columns if name != added]

    @functools.cached_property
    def masked(self) -> list[str]:
        return sorted({name for task in self.tasks.values() for name in task.maker.masked})

    @functools.cached_property
    def has_limits(self) -> bool:
        """Whether any task can run out."""
        return bool(self.settings.num_epochs) or any(t.max_epochs for t in self.tasks.values())

    @functools.cached_property
    def largest_shares(self) -> dict[str, float]:
        return {name: max(each.shares.get(name, 0) for each in self.phases) for name in self.tasks}

    @functools.cached_property
    def description(self) -> dict[str, Any]:
        """As JSON data, all that decides the stream besides what a state's tracks say."""
        rates = [
            (after, unit, [(name, f"{share:.12g}") for name, share in shares.items()])
            for after, unit, shares, *_ in self.phases
        ]
        limits = {name: task.max_epochs for name, task in self.tasks.items() if task.max_epochs}
        epochs = self.settings.num_epochs, limits
        return as_json(self.settings.describe() | {"rates": rates, "epochs": epochs})

    def task_id(self, task: str) -> int:
        return self.task_names.index(task) if task in self.task_names else -1

    def read_of(self, task: CachedTask) -> TaskRead:
        """A task from outside the plan, read in the same way."""
        return read_of(task, maker_for(task, self.settings), self.settings.split, self.columns)

    def gives_row(self, examples: Examples) -> np.ndarray | None:
        converter = self.settings.feature_converter
        return (
            converter.gives_row(examples, self.settings.lengths, self.features)
            if converter
            else None
        )

    def convert(self, examples: Examples) -> Examples:
        converter = self.settings.feature_converter
        if converter is None or type(converter) is PassThroughFeatureConverter:
            return examples.detach_masks(self.masked)
        return Examples(dict(converter.convert(examples, self.settings.lengths, self.features)))


def plan_read(selection: Selection, settings: ReadSettings, *, warn: bool = False) -> Plan:
    split = settings.split
    selection.check_split(split)
    maker_of = functools.cache(lambda task: maker_for(task, settings))
    delivered = deliveries(maker_of, len(selection.tasks))
    rater = Rater(selection, split, delivered)
    phases = []
    for start in rater.phase_starts():
        rates = rater.rates(start)
        if not (shares := rater.shares(rates, rates.unit)):
            raise SpecError(
                f"every task of {selection.name} that has examples in split {split} has rate 0"
                f"{f' after {start:,} tokens' if start else ''}. Give one a rate above 0."
            )
        examples = rater.convert(rates._replace(of=shares), "examples").values()
        groups = rater.token_groups(rates) if rates.unit == "examples" else []
        phases.append(Phase(start, rates.unit, shares, 1 / (math.fsum(examples) or 1), groups))

    drawn = [t for name, t in selection.tasks.items() if any(name in p.shares for p in phases)]
    features = common_features(selection.name, drawn)
    sample = columns_read([maker_of(task).sample() for task in drawn], drawn, features, settings)
    limits = rater.max_epochs()
    tasks = {
        task.name: read_of(task, maker_of(task), split, sample.columns, limits.get(task.name))
        for task in drawn
    }
    if settings.task_ids:
        sample = sample.with_columns({TASK_COLUMN: np.empty(0, np.int32)})
    if warn:
        warn_of_trimming(drawn, maker_of, delivered, settings)
    grown = {task.name: growth(task, split, maker_of(task), delivered) for task in drawn}
    names, origin = list(selection.tasks), Origin(selection)
    return Plan(selection.name, settings, names, tasks, grown, phases, features, sample, origin)
