"""Turns the states of release 0.1.0 (version 1) into today's.

Its hosts are the lanes. A cursor there counts windows, whose size followed from the rates, and the
state holds only digests of the tasks, data and rates. So this finds the mixture and the builds with
those digests, and works the sizes out again as that release did.
"""

import contextlib
import dataclasses
import itertools
import math
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from msgspec import Struct

from seqmill.cache.mixtures import MixtureRules
from seqmill.cache.rates import CountRate
from seqmill.errors import SeqmillError, SpecError
from seqmill.hashing import digest_of
from seqmill.reading.cached_task import CachedTask
from seqmill.reading.delivery import as_stored
from seqmill.reading.differences import described, refusal
from seqmill.reading.phases import Rater
from seqmill.reading.plan import Plan
from seqmill.reading.settings import ShardInfo
from seqmill.reading.shares import Selection
from seqmill.reading.state import (
    VERSION,
    Count,
    Cursor,
    Mark,
    Place,
    Positive,
    Recipe,
    State,
    Track,
    as_json,
    parsed,
)
from seqmill.reading.task_read import data_digest
from seqmill.reading.too_long import Losses

_MOST_COMBINATIONS = 1000  # of builds


class _Cursor(Struct, array_like=True):
    window: Count
    given: Count
    losses: Losses


class _Mark(Struct):
    cursors: list[_Cursor]


class _Progress(Struct, array_like=True):
    mark: _Mark  # the start of the open window of rows
    rows: Count  # given since
    items: Count


class _Read(Struct, rename={"steps": "read-time steps"}):
    sequence_length: dict[str, int]
    split: str
    shuffle: bool
    seed: str
    num_epochs: Positive | None
    shard_info: tuple[Count, Positive]
    feature_converter: dict[str, Any] | None
    batch_size: Positive | None
    equal_batches: bool
    tasks: str
    data: str
    rates: str
    steps: str


class _State(Struct):
    read: _Read
    progress: _Progress


class _OldTask(NamedTuple):
    cached: CachedTask
    track: Track
    window: int


def migrate(plan: Plan, saved: Sequence[Any], *, alone: bool) -> list[State]:
    """`alone` is for `set_state`, which has one host's state and takes no other settings."""
    states, selection = [parsed(each, _State) for each in saved], plan.origin.selection()
    read = states[0].read
    if alone:
        _check_same(read, plan)
    for candidate in [selection] if alone else _candidates(selection):
        try:
            tasks = _old_tasks(candidate, read)
        except SpecError:  # such as a rate function whose code is missing
            continue
        if tasks:
            return [_migrated(state, read, tasks) for state in states]
    raise SpecError(
        "this state was saved by release 0.1.0 with other tasks, data, rates or read-time steps, "
        "of which it holds only digests.\nResume once with the mixture as it was, and save new "
        "states. dataset.continue_from(states) takes those to any other mixture."
    )


def _check_same(read: _Read, plan: Plan) -> None:
    old = as_json(read)
    new: dict[str, Any] = plan.description | {"num_epochs": plan.settings.num_epochs}
    if read.feature_converter and new["feature_converter"]:  # which may have gained options
        options = read.feature_converter
        new["feature_converter"] = {name: new["feature_converter"].get(name) for name in options}
    if changes := described(
        old, {name: new[name] for name in new if name in old.keys() - {"rates"}}
    ):
        raise refusal(changes)
    if read.equal_batches and read.shard_info[1] > 1:
        raise SpecError(
            "this state was saved by release 0.1.0, and with `equal_batches` each host must know "
            "where the others go on.\nPass all hosts' states to dataset.continue_from(states)."
        )


def _candidates(selection: Selection) -> Iterator[Selection]:
    """What the run may have been reading: this, one of its tasks, or any mixture that is known."""
    yield selection
    for name, task in selection.tasks.items():
        yield Selection(name, {name: task}, {})
    if catalog := selection.catalog:
        for name in catalog.mixture_names():
            with contextlib.suppress(SeqmillError):
                yield catalog.select(name)


def _old_tasks(selection: Selection, read: _Read) -> list[_OldTask] | None:
    names = list(_old_shares(selection, read.split))
    if _digest(names) != read.tasks:
        return None
    for tasks in _builds([selection.tasks[name] for name in names]):
        splits = [task.manifest.splits.get(read.split) for task in tasks]
        data = [[s.index_sha256 for s in each.shards if s.examples] for each in splits if each]
        if _digest(data) == read.data:
            break
    else:
        return None
    shares = _old_shares(selection.with_tasks({task.name: task for task in tasks}), read.split)
    steps = [task.manifest.token_preprocessors for task in tasks]
    if (_digest([f"{s:.12g}" for s in shares.values()]), _digest(steps)) != (
        read.rates,
        read.steps,
    ):
        return None

    flows = [shares[t.name] / t.num_examples(read.split) * t.num_bytes(read.split) for t in tasks]
    return [_old_task(t, flow / sum(flows), read) for t, flow in zip(tasks, flows, strict=True)]


def _builds(tasks: list[CachedTask]) -> Iterator[Sequence[CachedTask]]:
    yield tasks
    builds = [[task, *map(task.at_build, task.earlier_builds())] for task in tasks]
    yield [each[-1] for each in builds]  # 0.1.0 kept no builds, so its own is likely the oldest
    yield from itertools.islice(itertools.product(*builds), _MOST_COMBINATIONS)


def _old_shares(selection: Selection, split: str) -> dict[str, float]:
    """Every rule counted what is stored, and gave a share of examples."""
    mixtures = {
        name: MixtureRules(
            name,
            {
                member: dataclasses.replace(r, stored=True) if isinstance(r, CountRate) else r
                for member, r in mixture.rates.items()
            },
        )
        for name, mixture in selection.mixtures.items()
    }
    rater = Rater(dataclasses.replace(selection, mixtures=mixtures), split, as_stored)
    return rater.shares(rater.rates(0), "examples")


def _old_task(task: CachedTask, part: float, read: _Read) -> _OldTask:
    def power_of_two(near: float, least: int, most: int) -> int:
        return 1 << round(math.log2(min(max(near, least), most)))

    records, tokens = task.num_examples(read.split), power_of_two(part * 2**20, 2**12, 2**19)
    if task.manifest.token_preprocessors:
        tokens = max(tokens, 32 * sum(read.sequence_length.values()))
    window = min(tokens * records // max(1, task.num_tokens(read.split)) + 1, 2**14)
    pool_bytes, data = power_of_two(part * 2**25, 2**17, 2**23), data_digest(task, read.split)
    track = Track(task.name, task.build, data, records, pool_bytes, 0, Recipe("", "", ""))
    return _OldTask(task, track, window)


def _migrated(state: _State, first: _Read, tasks: list[_OldTask]) -> State:
    read, progress, host = state.read, state.progress, ShardInfo(*state.read.shard_info)
    is_same_run = (read.tasks, read.data, read.rates) == (first.tasks, first.data, first.rates)
    if not is_same_run or len(progress.mark.cursors) != len(tasks):
        raise SpecError("these states are not of one run: they have other tasks, data or rates.")
    row_per_example = not read.feature_converter or read.feature_converter.get("pack") is False
    cursors, tokens, has_ended = [], 0, read.num_epochs is not None
    for task, old in zip(tasks, progress.mark.cursors, strict=True):
        start = old.window * task.window
        if not task.cached.manifest.token_preprocessors:  # so `given` counts records
            start += old.given + (progress.rows if row_per_example and len(tasks) == 1 else 0)
        if read.num_epochs:
            end = host.count_before(read.num_epochs * task.track.records)
            start, has_ended = min(start, end), has_ended and start >= end
        cursors.append(Cursor(start, losses=old.losses))
        tokens += start * task.cached.num_tokens(read.split) // task.track.records
    rows = progress.items * (read.batch_size or 1)
    places = [(host.index, Place(Mark(cursors, tokens), rows))]
    description = {name: value for name, value in as_json(read).items() if name != "rates"}
    tracks = [task.track for task in tasks]
    lanes = host.num_shards
    return State(VERSION, description, lanes, tracks, rows * lanes, places, has_ended)


def _digest(value: object) -> str:
    return digest_of(value)[:16]
