"""What a job will do with each task. Planning lists files and reads no record."""

import dataclasses
import functools
import math
from collections.abc import Sequence
from typing import Any

from seqmill import storage
from seqmill.building.drop_list import without_drop_list
from seqmill.building.shuffle import FAN_OUT
from seqmill.building.unit_runner import list_split
from seqmill.cache.manifest import FeatureInfo
from seqmill.errors import SpecError, naming
from seqmill.hashing import digest_of
from seqmill.sources.base import Split
from seqmill.spec.definition import define, describe_features, survey
from seqmill.spec.task import TRAIN, Task
from seqmill.user_code.survey import CodeSurvey

SHARD_BYTES = 256 << 20
# Two shuffle rounds reach this many shards. By default, a larger split gets larger shards instead.
MOST_SHARDS = 1 << 16
# A task's inputs are listed by split. The files that its preprocessors open go under this name.
OPENED_BY_STEPS = ""

_UNIT_BYTES = (1 << 20, 8 << 20)  # the smallest and the largest
_FEWEST_UNITS = 64  # the local runner deals work out once, so it takes many units to share evenly


@dataclasses.dataclass(frozen=True)
class SplitPlan:
    split: Split
    size: int
    shards: int
    shuffled: bool


@dataclasses.dataclass(frozen=True)
class TaskPlan:
    task: Task
    definition: dict[str, Any]
    features: dict[str, FeatureInfo]
    splits: dict[str, SplitPlan]
    opened: list[storage.File]
    code: CodeSurvey = dataclasses.field(default_factory=CodeSurvey)
    seed: int = 0

    @property
    def size(self) -> int:
        return sum(split.size for split in self.splits.values())

    @property
    def inputs(self) -> dict[str, Sequence[storage.File]]:
        by_split = {name: each.split.files for name, each in self.splits.items()}
        return {**by_split, OPENED_BY_STEPS: self.opened}

    @property
    def libraries(self) -> dict[str, str]:
        versions = [each.vocabulary.library_versions for each in self.task.stored_features.values()]
        versions += [step.library_versions for step in self.task.preprocessors]
        return {name: version for each in versions for name, version in each.items()}

    @functools.cached_property
    def work_id(self) -> str:
        """Equal in two builds only if one may take over the other's finished units."""
        used = self.libraries, self.code.libraries, self.code.variables
        return digest_of([self.task.name, self.definition, self.inputs, used])[:32]


def plan_task(task: Task, seed: int) -> TaskPlan:
    with naming(f"task {task.name}"):
        features = describe_features(task)
        for step in task.read_steps:
            step.check_features(features)
        splits = {name: plan_split(task, name) for name in task.splits}
        as_written = without_drop_list(task)
        definition, code = define(as_written, seed), survey(as_written)
        return TaskPlan(task, definition, features, splits, list_opened(task), code, seed)


def list_opened(task: Task) -> list[storage.File]:
    files = []
    for step in task.preprocessors:
        for pattern in step.opened_files():
            if not (found := storage.glob(pattern.written, pattern.base)):
                raise SpecError(f"{step.name} depends on {pattern}, which matches no file.")
            files += found
    return files


def unit_bytes_for(plans: Sequence[TaskPlan]) -> int:
    smallest, largest = _UNIT_BYTES
    shards = max((split.shards for plan in plans for split in plan.splits.values()), default=1)
    # Each unit sends a block to each shard, and each block has a fixed cost. So with many shards,
    # fewer and larger units are faster.
    units = _FEWEST_UNITS // 4 if shards > FAN_OUT else _FEWEST_UNITS
    share = max(sum(plan.size for plan in plans) // units, 1)
    # A power of two, so that a resumed build with fewer tasks mostly cuts the same units.
    return min(max(1 << share.bit_length() - 1, smallest), largest)


def plan_split(task: Task, name: str) -> SplitPlan:
    split = list_split(task, name)
    size = task.source.estimate_size(split)
    # Ids take about as much room as their text, so keeping the text doubles what is stored.
    stored = size * (2 if task.keep_text else 1)
    shards = task.shards.get(name) or min(math.ceil(stored / SHARD_BYTES) or 1, MOST_SHARDS)
    return SplitPlan(split, size, shards, shuffled=task.shuffle and name == TRAIN)
