"""Finds the tasks that training would pass over, because they have no split named `train`."""

import contextlib
from collections.abc import Iterator, Sequence

from seqmill.cache.layout import Layout
from seqmill.cache.mixtures import list_mixtures, read_mixture, walk
from seqmill.errors import SeqmillError, nearest
from seqmill.reading.threads import map_in_threads


def without_train(layout: Layout, tasks: Sequence[str]) -> Iterator[str]:
    """A sentence for each. A task or a mixture that is only for evaluation is no mistake."""
    splits = _splits_of(layout, tasks)
    if not (lacking := [task for task in splits if "train" not in splits[task]]):
        return
    members = {name: each for name, each in _members(layout).items() if each & {*lacking}}
    splits |= _splits_of(layout, sorted(set().union(*members.values()) - splits.keys()))
    trained = {task for task in splits if "train" in splits[task]}
    for task in lacking:
        mixtures = [name for name, each in members.items() if task in each and each & trained]
        slips = [name for name in splits[task] if nearest("train", [name])]
        if mixtures or slips:
            where = f" in {', '.join(mixtures)}" * bool(mixtures)
            remedy = f" Rename {slips[0]} to train." if slips else ""
            has = ", ".join(splits[task])
            yield f"task {task} gets no share of train{where}: it has {has}.{remedy}"


def _splits_of(layout: Layout, tasks: Sequence[str]) -> dict[str, list[str]]:
    def splits(task: str) -> list[str]:
        with contextlib.suppress(SeqmillError):
            if manifest := layout.read_manifest(task):
                return list(manifest.splits)
        return []

    found = zip(tasks, map_in_threads(splits, tasks), strict=True)
    return {task: names for task, names in found if names}


def _members(layout: Layout) -> dict[str, set[str]]:
    """The tasks of each mixture. One that is damaged is for `show` and `verify` to report."""
    mixtures, members = {}, {}
    for name in list_mixtures(layout):
        with contextlib.suppress(SeqmillError):
            if mixture := read_mixture(layout, name):
                mixtures[name] = mixture
    for name in mixtures:
        with contextlib.suppress(SeqmillError):
            members[name] = set(walk(name, mixtures)) - mixtures.keys()
    return members
