"""An iterator over a dataset that can be stopped, saved and resumed anywhere."""

import contextlib
import copy
import dataclasses
import os
from collections.abc import Generator, Iterator, Mapping
from typing import Any, Self

from seqmill.columns.examples import Examples
from seqmill.reading.batching import Batcher, Item, single_examples
from seqmill.reading.plan import Plan
from seqmill.reading.settings import ShardInfo
from seqmill.reading.state import Mark, Progress, Trimmed, from_state, to_state
from seqmill.reading.windows import convert, first_mark, read_windows

# An item, then where the read stands after it, then the end of the window that it came from.
_Step = tuple[Item, Mark, int, Mark]


class DatasetIterator(Iterator[Item]):
    """Reads ahead in threads, which end when it is exhausted, closed or dropped."""

    def __init__(self, plan: Plan, identity: Mapping[str, object]) -> None:
        self._plan, self._identity = plan, identity
        self._steps: Generator[_Step, None, None] | None = None
        self._read_to: Mark | None = None
        self._process = os.getpid()
        self._move_to(Progress(first_mark(plan)))

    def __next__(self) -> Item:
        if self._steps is None or self._process != os.getpid():
            self._steps, self._process = _read(self._plan, self._progress()), os.getpid()
        try:
            item, self._mark, self._rows, self._read_to = next(self._steps)
        except StopIteration:
            raise
        except BaseException:
            self.close()  # so that another call tries again, instead of seeming to have ended
            raise
        self._items += 1
        return item

    def get_state(self) -> dict[str, Any]:
        """The place after the last item given, as JSON data."""
        return to_state(self._progress(), self._identity)

    def set_state(self, state: Mapping[str, Any]) -> None:
        """Continues from a state of the same data and settings. Refuses any other."""
        self._move_to(from_state(state, self._identity))

    @property
    def trimmed(self) -> dict[str, dict[str, Trimmed]]:
        """What was cut so far, by task and feature, up to the end of the current window."""
        if self._read_to is None:
            return copy.deepcopy(self._trimmed_at_restore)
        cursors = zip(self._plan.tasks, self._read_to.cursors, strict=True)
        return {task: dict(cursor.trimmed) for task, cursor in cursors if cursor.trimmed}

    def close(self) -> None:
        """Ends the threads and frees the buffers. The iterator keeps its place."""
        if self._steps is not None:
            self._steps.close()
        self._steps = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_steps": None}

    def _progress(self) -> Progress:
        return Progress(self._mark, self._rows, self._items, self.trimmed)

    def _move_to(self, progress: Progress) -> None:
        self.close()
        self._mark, self._rows, self._items, self._trimmed_at_restore = progress
        self._read_to = None


def _read(plan: Plan, progress: Progress) -> Generator[_Step, None, None]:
    if plan.settings.batch_size is None:
        return _read_examples(plan, progress)
    return _read_batches(plan, progress, plan.settings.batch_size)


def _read_examples(plan: Plan, progress: Progress) -> Generator[_Step, None, None]:
    given = progress.rows
    with contextlib.closing(read_windows(plan, progress.mark)) as windows:
        for window in windows:
            rest = window.rows.slice(given, len(window.rows))
            for row, example in enumerate(single_examples(rest), given + 1):
                yield example, window.start, row, window.end
            given = 0


def _read_batches(plan: Plan, progress: Progress, size: int) -> Generator[_Step, None, None]:
    batcher = Batcher(plan, size)
    end, given, batches, _ = progress
    parts: list[Examples] = []
    missing = size
    with contextlib.closing(read_windows(plan, progress.mark)) as windows:
        for window in windows:
            while given < len(window.rows):
                parts.append(window.rows.slice(given, given + missing))
                given, missing = given + len(parts[-1]), missing - len(parts[-1])
                if not missing:
                    yield batcher.batch(parts), window.start, given, window.end
                    parts, missing, batches = [], size, batches + 1
            end, given = window.end, 0
    if parts:
        yield batcher.batch(parts), end, 0, end
        batches += 1
    if plan.settings.equal_batches:
        for _ in range(batches, -(-_most_rows_of_others(plan) // size)):
            yield batcher.batch([convert(plan, plan.sample)]), end, 0, end


def _most_rows_of_others(plan: Plan) -> int:
    own = plan.settings.shard_info
    hosts = [ShardInfo(index, own.num_shards) for index in range(own.num_shards)]
    return max((_rows_of(plan, host) for host in hosts if host != own), default=0)


def _rows_of(plan: Plan, host: ShardInfo) -> int:
    settings, tasks = plan.settings, plan.tasks.values()
    converter = settings.feature_converter
    keeps_count = converter is None or getattr(converter, "pack", None) is False
    if keeps_count and settings.num_epochs and not any(task.example_maker.steps for task in tasks):
        sizes = (task.cached.num_examples(settings.split) for task in tasks)
        return sum(host.count_before(settings.num_epochs * size) for size in sizes)
    theirs = dataclasses.replace(plan, settings=dataclasses.replace(settings, shard_info=host))
    return sum(len(window.rows) for window in read_windows(theirs, first_mark(plan)))
