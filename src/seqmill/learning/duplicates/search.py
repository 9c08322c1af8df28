"""What one pass compares with what, as worked out from the tasks' options."""

import dataclasses
import graphlib
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

from seqmill.building.plan import TaskPlan
from seqmill.errors import SpecError, naming, unknown
from seqmill.learning.duplicates.texts import compared_columns
from seqmill.spec.deduplication import Deduplicate
from seqmill.spec.registry import Spec
from seqmill.spec.task import TRAIN, Task

# Every worker holds the index of these, which takes about five times their size.
MOST_EVALUATION_BYTES = 256 << 20
_MOST_CORPORA = 1 << 16  # an example's place has 16 bits for its corpus


class OverlapCheck(NamedTuple):
    """Evaluation splits, each a task and a split, and how many shared words are an overlap."""

    splits: tuple[tuple[str, str], ...]
    words: int


class Corpus(NamedTuple):
    """A split, and how its examples are compared. One split may be compared in several ways."""

    task: str
    split: str
    rule: Deduplicate | None = None  # without `against`; None if its examples get no keys
    check: OverlapCheck | None = None


@dataclasses.dataclass(frozen=True)
class Search:
    """A corpus is known by its position in `corpora`."""

    corpora: list[Corpus]
    # The corpora whose repeats are wanted, each with the others in which to look for its examples.
    targets: dict[int, list[int]]
    is_survey: bool = False  # which only counts, and counts an example for each corpus that has it

    @classmethod
    def of(cls, targets: Mapping[Corpus, Sequence[Corpus]], *, is_survey: bool = False) -> "Search":
        compared = {*targets, *(each for others in targets.values() for each in others)}
        checks = {each.check for each in targets if each.check}
        evaluation = {Corpus(*split) for check in checks for split in check.splits}
        # Of several matches, that of the first corpus is reported. So the order is a fixed one.
        corpora = sorted(compared | evaluation, key=repr)
        if len(corpora) > _MOST_CORPORA:
            raise SpecError(
                f"at most {_MOST_CORPORA:,} splits can be compared at once. Use --only."
            )
        numbers = {corpus: number for number, corpus in enumerate(corpora)}
        numbered = {numbers[key]: [numbers[each] for each in targets[key]] for key in targets}
        return cls(corpora, numbered, is_survey)

    @property
    def checks(self) -> list[OverlapCheck]:
        return sorted({each.check for each in self.corpora if each.check})

    def splits_read(self, target: int | None = None) -> dict[str, list[str]]:
        """By task, the splits on which the target's result depends, or those of any target."""
        if target is None:
            splits = {(each.task, each.split) for each in self.corpora}
        else:
            corpora = [self.corpora[each] for each in [target, *self.targets[target]]]
            splits = {(each.task, each.split) for each in corpora}
            splits.update(corpora[0].check.splits if corpora[0].check else ())
        by_task: dict[str, list[str]] = {}
        for task, split in sorted(splits):
            by_task.setdefault(task, []).append(split)
        return by_task

    def reason(self, target: int, matched: int) -> str:
        """What the ledger calls the drops of a target that matched in this corpus."""
        other = self.corpora[matched]
        if other.rule is None:
            return f"overlap with {other.task}/{other.split}"
        kind = "duplicate" if other.rule.method == "exact" else "near duplicate"
        return kind if matched == target else f"{kind} of {other.task}"


def search_for(spec: Spec, tasks: Iterable[Task]) -> Search:
    """The search that these tasks' options ask for."""
    targets, tasks = {}, [task for task in tasks if task.removes_duplicates]
    _refuse_cycles(spec, tasks)
    for task in tasks:
        with naming(f"task {task.name}"):
            rule = task.deduplicate and dataclasses.replace(task.deduplicate, against=())
            targets[Corpus(task.name, TRAIN, rule, _overlap_check(spec, task))] = [
                Corpus(other.name, split, rule)
                for other in _against(spec, task)
                for split in other.splits
            ]
    return Search.of(targets)


def tasks_compared(spec: Spec, tasks: Sequence[Task]) -> dict[str, list[str]]:
    """For each task, those that have to be read before it can be built, itself included."""
    search = search_for(spec, tasks)
    compared = {
        search.corpora[each].task: list(search.splits_read(each)) for each in search.targets
    }
    return {task.name: compared.get(task.name, [task.name]) for task in tasks}


def check_sizes(search: Search, plans: Mapping[str, TaskPlan]) -> None:
    for task, _, _, check in search.corpora:
        size = sum(plans[name].splits[split].size for name, split in check.splits) if check else 0
        if size > MOST_EVALUATION_BYTES:
            raise SpecError(
                f"task {task}: `remove_overlap` names {size >> 20:,} MiB of evaluation data, and "
                f"takes at most {MOST_EVALUATION_BYTES >> 20}.\nName fewer tasks. For a large "
                "held-out split, use `deduplicate` with `against` on a task that holds it."
            )


def _refuse_cycles(spec: Spec, tasks: Sequence[Task]) -> None:
    """Tasks that each give way to the next would all drop what they share."""
    gives_way_to, waiting = {}, list(tasks)
    while waiting:
        if (task := waiting.pop()).name not in gives_way_to:
            with naming(f"task {task.name}"):
                waiting += (others := _against(spec, task))
            gives_way_to[task.name] = [other.name for other in others]
    try:
        graphlib.TopologicalSorter(gives_way_to).prepare()
    except graphlib.CycleError as error:
        raise SpecError(
            f"`against` forms a cycle: {' -> '.join(reversed(error.args[1]))}.\nWhat these tasks "
            "share would be dropped from all of them. Remove `against` from the one to keep it."
        ) from None


def _against(spec: Spec, task: Task) -> list[Task]:
    if not task.deduplicate:
        return []
    others: dict[str, Task] = {}
    for name in task.deduplicate.against:
        members = spec.tasks_of(spec.get(name).name)
        names = [each.name for each in members]
        # In its own family or mixture, a task gives way to the members that are listed before it.
        if name != task.name and task.name in names:
            members = members[: names.index(task.name)]
        others |= {each.name: each for each in members}
    for other in others.values():
        for name in set(task.deduplicate.features) - other.stored_features.keys():
            raise unknown(f"feature of task {other.name} to compare:", name, other.stored_features)
    rule = task.deduplicate
    own, *theirs = (_compared_shape(each, rule) for each in (task, *others.values()))
    if rule.method == "exact" and theirs and own not in theirs:
        raise SpecError(
            f"no example can equal one of {', '.join(rule.against)}, since their features do not "
            "pair up with its own.\nName features that both have under `features`, or use "
            "`method: near`, which takes an example's features as one text."
        )
    return list(others.values())


def _compared_shape(task: Task, rule: Deduplicate) -> tuple[int, list[str]]:
    """What two tasks must share for `exact`. A lone feature pairs up whatever its name."""
    names = sorted(rule.features or task.stored_features)
    return len(compared_columns(task, rule)), names if len(names) > 1 else []


def _overlap_check(spec: Spec, task: Task) -> OverlapCheck | None:
    if not task.remove_overlap:
        return None
    splits: set[tuple[str, str]] = set()
    for name in task.remove_overlap.tasks:
        members = spec.tasks_of(spec.get(name).name)
        found = {(each.name, split) for each in members for split in each.splits if split != TRAIN}
        if not found:
            raise SpecError(
                f"`remove_overlap` names {name}, which has no split but {TRAIN}.\n"
                "Give its evaluation data another split name, such as `test`."
            )
        splits |= found
    return OverlapCheck(tuple(sorted(splits)), task.remove_overlap.words)
