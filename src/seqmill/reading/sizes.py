"""How much of each task a lane holds in memory.

A task gets the size that suits it alone, unless the tasks together exceed a budget, which is then
divided by their shares. Sizes that decide an order are fixed when a task joins a run, and travel
in the state. Changing any figure here but the last two needs a new `state.VERSION`.
"""

import math
from collections.abc import Iterable, Mapping

from seqmill.cache.index import BLOCK_BYTES
from seqmill.reading.plan import Plan
from seqmill.reading.state import Track
from seqmill.reading.task_read import TaskRead
from seqmill.token_preprocessors.histogram import Histogram

_ID_BYTES = 4
_MIB = 1 << 20
# One host may have to run all the lanes, so more lanes get less each, up to this many.
_MOST_LANES_SHARING = 64

# Each budget is for one lane, then for all lanes together.
_POOLS_BYTES = (32 * _MIB, 256 * _MIB)
_WINDOWS_BYTES = (64 * _MIB, 256 * _MIB)
_BATCH_WINDOW_BYTES = (32 * _MIB, 64 * _MIB)  # of ids; a converter makes about five such arrays

_POOL_BYTES = (2 * BLOCK_BYTES, 8 * _MIB)
_WINDOW_BYTES = (16 << 10, 24 * _MIB)
_DOCUMENTS_PER_WINDOW = 256
_MOST_WINDOW_RECORDS = 1 << 16
_CHUNK_TOKENS = 1 << 19  # what is worked on at once; more falls out of the processor's cache
_MOST_CHUNK_RECORDS = 1 << 14
_LEAST_PACKED_ROWS = 128  # the last row of a window is partly empty

_PLAIN_WINDOWS_BYTES = (16 * _MIB, 64 * _MIB)
_HOST_BYTES = 640 * _MIB  # for the pools and task windows of all the lanes that a host runs


def pool_sizes(plan: Plan, lanes: int) -> dict[str, int]:
    least, most = _POOL_BYTES
    needs = {name: min(task.stored.size, most) for name, task in plan.tasks.items()}
    granted = _granted(needs, plan, _of_lane(_POOLS_BYTES, lanes))
    return {name: max(granted.get(name, most), least) for name in needs}


def window_sizes(plan: Plan, lanes: int) -> dict[str, int]:
    """In records. A task that gives one example for each record has 0: see `plain_windows`."""
    tasks = {name: task for name, task in plan.tasks.items() if not task.maker.is_one_to_one}
    needs = {name: _window_need(task, plan, lanes) for name, task in tasks.items()}
    granted = needs | _granted(needs, plan, _of_lane(_WINDOWS_BYTES, lanes))
    sizes = dict.fromkeys(plan.tasks, 0)
    for name, task in tasks.items():
        row = sum(plan.settings.lengths.values()) if task.maker.chain.fitted else 0
        tokens = max(max(granted[name], _WINDOW_BYTES[0]) // _ID_BYTES, row)
        sizes[name] = min(_records_with(tokens // plan.growth[name], task), _MOST_WINDOW_RECORDS)
    return sizes


def plain_windows(plan: Plan, lanes: int) -> dict[str, int]:
    """How many records to decode at once, of the tasks for which that changes no example."""
    budget, shares = _of_lane(_PLAIN_WINDOWS_BYTES, lanes), plan.largest_shares
    return {
        name: min(_records_with(size // _ID_BYTES, task), chunk_records(task))
        for name, task in plan.tasks.items()
        for size in [max(int(budget * shares[name]), _WINDOW_BYTES[0])]
    }


def chunk_records(task: TaskRead) -> int:
    return min(_records_with(_CHUNK_TOKENS, task), _MOST_CHUNK_RECORDS)


def batch_window_rows(width: int, lanes: int, *, packed: bool) -> float:
    """How many rows of this width a lane converts at once."""
    wanted = max(_CHUNK_TOKENS / width, _LEAST_PACKED_ROWS * packed)
    affordable = _of_lane(_BATCH_WINDOW_BYTES, lanes) // _ID_BYTES / width
    if wanted <= affordable:
        return wanted
    return max(int(affordable), 1) - 0.05  # a little over would open a row that stays nearly empty


def pools_ahead(tasks: Iterable[tuple[TaskRead, Track]], lanes_run: int) -> int:
    """How many pools of each task a host can afford to fetch ahead.

    -1 if it cannot even keep those in use, and has to fetch them again for each window.
    """
    pools = windows = 0
    for task, track in tasks:
        pools += min(task.stored.size, max(track.pool_bytes, task.stored.size // task.records))
        windows += _ID_BYTES * track.window_records * task.tokens // task.records
    affordable = (_HOST_BYTES // lanes_run - windows) // pools
    return max(min(affordable - 1, 2), -1)


def _of_lane(budget: tuple[int, int], lanes: int) -> int:
    return min(budget[0], budget[1] // min(lanes, _MOST_LANES_SHARING))


def _records_with(tokens: int, task: TaskRead) -> int:
    return tokens * task.records // max(1, task.tokens) + 1


def _window_need(task: TaskRead, plan: Plan, lanes: int) -> int:
    """Enough whole documents that the rows of a batch mostly come from different ones."""
    stored = task.cached.manifest.splits[plan.settings.split].counts.features.values()
    # Long documents give most of the rows, so the length that counts is that of a token's document.
    typical = sum(
        float(each.lengths**2 @ each.counts) / each.tokens
        for each in map(Histogram.of, stored)
        if each.tokens
    )
    tokens = min(round(_DOCUMENTS_PER_WINDOW * typical), task.tokens // lanes + 1)
    tokens = max(tokens * plan.settings.shuffle, _CHUNK_TOKENS) * plan.growth[task.cached.name]
    return min(_ID_BYTES * tokens, _WINDOW_BYTES[1])


def _granted(needs: Mapping[str, int], plan: Plan, budget: int) -> dict[str, int]:
    """What the tasks get that cannot have what they need. Those that need least go first."""
    shares = plan.largest_shares
    waiting = sorted(needs, key=lambda name: needs[name] / shares[name], reverse=True)
    while waiting:
        level = budget / math.fsum(shares[name] for name in waiting)
        count = len(waiting)
        while waiting and needs[waiting[-1]] <= level * shares[waiting[-1]] * (1 + 1e-9):
            budget -= needs[waiting.pop()]
        if len(waiting) == count:
            # A power of two, so that hosts agree even if the last digits of their rates do not.
            return {n: 1 << int(math.log2(max(1.01 * level * shares[n], 1))) for n in waiting}
    return {}
