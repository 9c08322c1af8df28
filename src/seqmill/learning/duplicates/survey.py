"""The figures of `seqmill overlap`: the same pass as for a build, but it only counts."""

import collections
from collections.abc import Iterable, Sequence

import msgspec
import numpy as np

from seqmill import storage
from seqmill.building.job import Job
from seqmill.building.plan import TaskPlan
from seqmill.learning.duplicates.matching import Drops
from seqmill.learning.duplicates.outcomes import TaskOutcome
from seqmill.learning.duplicates.reading import load_index
from seqmill.learning.duplicates.search import MOST_EVALUATION_BYTES, Corpus, OverlapCheck, Search
from seqmill.spec.deduplication import Deduplicate
from seqmill.spec.task import TRAIN


class SplitOverlap(msgspec.Struct):
    task: str
    split: str
    examples: int
    repeats: int  # the examples that repeat an earlier one of the split
    shared: dict[str, int]  # by `task/split`, how many of the other examples occur there too
    # Of an evaluation split, the examples that overlap with any training split, as `remove_overlap`
    # would judge. None for a training split, and for a split that was too large to index.
    in_training: int | None = None
    in_training_by_task: dict[str, int] = {}


def survey_of(plans: Sequence[TaskPlan], rule: Deduplicate, words: int) -> Search:
    """Compares every split with every other."""
    sizes = {(p.task.name, name): each.size for p in plans for name, each in p.splits.items()}
    evaluation = sorted((split for split in sizes if split[1] != TRAIN), key=sizes.__getitem__)
    totals = np.cumsum([sizes[split] for split in evaluation])
    fitting = evaluation[: totals.searchsorted(MOST_EVALUATION_BYTES, "right")]
    check = OverlapCheck(tuple(sorted(fitting)), words) if fitting else None
    corpora = [
        Corpus(task, split, rule, check if split == TRAIN else None) for task, split in sizes
    ]
    targets = {each: [other for other in corpora if other is not each] for each in corpora}
    return Search.of(targets, is_survey=True)


def save_survey(
    job: Job, search: Search, path: str, items: Iterable[TaskOutcome | Drops]
) -> list[str | None]:
    """Leaves the figures in a file for the launcher. Returns the tasks' errors."""
    outcomes: dict[str, TaskOutcome] = {}
    counts: dict[int, collections.Counter[int]] = collections.defaultdict(collections.Counter)
    for item in items:
        if isinstance(item, Drops):
            counts[item.target].update(item.counts)
        else:
            outcomes[item.task] = item
    if errors := [each.error for each in outcomes.values() if each.error]:
        return list(errors)
    figures = {}
    for target in sorted(search.targets):
        task, split, *_ = search.corpora[target]
        repeats, others = counts[target].pop(target, 0), sorted(counts[target].items())
        shared = {"/".join(search.corpora[other][:2]): count for other, count in others}
        figures[task, split] = SplitOverlap(
            task, split, outcomes[task].examples[split], repeats, shared
        )
    for check in search.checks:
        index, found = load_index(job, search, check), {}
        for task, outcome in sorted(outcomes.items()):
            if outcome.phrases_found is not None:
                found[task] = index.examples_with(outcome.phrases_found)
        for key in check.splits:
            is_own = index.places["corpus"] == search.corpora.index(Corpus(*key))
            own = {task: examples[is_own[examples]] for task, examples in found.items()}
            figures[key].in_training = len(set().union(*(each.tolist() for each in own.values())))
            figures[key].in_training_by_task = {task: len(e) for task, e in own.items() if len(e)}
    storage.write(path, msgspec.json.encode(list(figures.values())))
    return [None]


def read_survey(path: str) -> list[SplitOverlap]:
    return msgspec.json.decode(storage.read(path), type=list[SplitOverlap])
