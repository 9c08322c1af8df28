"""Draws examples from each task as the schedule says."""

import numpy as np

from seqmill.columns.examples import Examples
from seqmill.errors import DataError
from seqmill.hashing import salt_of
from seqmill.reading.plan import Plan, TaskRead
from seqmill.reading.schedule import Schedule
from seqmill.reading.state import Cursor, Mark, Trimmed
from seqmill.reading.task_examples import MadeExamples
from seqmill.reading.task_records import TaskRecords
from seqmill.reading.threads import Threads

_BARREN_EPOCHS = 3


class _TaskStream:
    """One host's finished examples of one task."""

    def __init__(self, plan: Plan, task: TaskRead, threads: Threads, cursor: Cursor) -> None:
        self._plan, self._task, self.cursor = plan, task, cursor
        start = cursor.window * task.window
        self._records = TaskRecords(task.stored, plan.settings, threads, start)
        self._window: MadeExamples | None = None
        self._barren_records = 0

    @property
    def has_ended(self) -> bool:
        end = self._records.end
        return end is not None and self.cursor.window * self._task.window >= end

    def take(self, count: int) -> list[Examples]:
        """The next `count` examples, or as many as are left."""
        parts = []
        while count and not self.has_ended:
            window = self._window = self._window or self._read_window()
            start = self.cursor.given
            stop = min(start + count, len(window.examples))
            parts.append(window.examples.slice(start, stop))
            count -= stop - start
            trimmed = self._trimmed_after(window, start, stop)
            if stop < len(window.examples):
                self.cursor = Cursor(self.cursor.window, stop, trimmed)
            else:
                self.cursor, self._window = Cursor(self.cursor.window + 1, 0, trimmed), None
        return parts

    def _trimmed_after(self, window: MadeExamples, start: int, stop: int) -> dict[str, Trimmed]:
        trimmed = dict(self.cursor.trimmed)
        for name, cuts in window.cuts.items():
            if examples := int(np.count_nonzero(cuts[start:stop])):
                before = trimmed.get(name, Trimmed())
                tokens = int(cuts[start:stop].sum())
                trimmed[name] = Trimmed(before.examples + examples, before.tokens + tokens)
        return trimmed

    def _read_window(self) -> MadeExamples:
        settings, task, end = self._plan.settings, self._task, self._records.end
        start = self.cursor.window * task.window
        stop = start + task.window if end is None else min(start + task.window, end)
        host = settings.shard_info
        seed = salt_of(task.cached.name, str(settings.seed), host.index, host.num_shards, start)
        stored = self._records.read(start, stop)
        window = task.example_maker.finish(stored, self._plan.sample.columns, seed)

        self._barren_records = 0 if len(window.examples) else self._barren_records + len(stored)
        limit = _BARREN_EPOCHS * max(task.cached.num_examples(settings.split), task.window)
        if end is None and self._barren_records > limit:
            raise DataError(
                f"task {task.cached.name}: the read-time steps drop every example, so an endless "
                "read would wait for ever. Change the steps or the lengths."
            )
        return window


class Mixer:
    def __init__(self, plan: Plan, threads: Threads, mark: Mark) -> None:
        self._plan, self._drawn = plan, mark.drawn
        self._streams = {
            name: _TaskStream(plan, task, threads, cursor)
            for (name, task), cursor in zip(plan.tasks.items(), mark.cursors, strict=True)
        }
        self._schedule = self._schedule_the_rest()

    @property
    def has_ended(self) -> bool:
        return self._schedule is None

    def mark(self) -> Mark:
        return Mark([stream.cursor for stream in self._streams.values()], self._drawn)

    def draw(self, count: int) -> Examples:
        """The next `count` examples, less those of tasks that run out."""
        slots = self._schedule.slots(self._drawn, count) if self._schedule else {}
        parts, filled = [], []
        for name, own in slots.items():
            taken = self._streams[name].take(len(own))
            parts += taken
            filled.append(own[: sum(map(len, taken))])
        self._drawn += count
        if any(self._streams[name].has_ended for name in slots):
            self._schedule, self._drawn = self._schedule_the_rest(), 0
        examples = Examples.concatenate(parts or [self._plan.sample])
        return examples.take(np.argsort(np.concatenate(filled))) if len(slots) > 1 else examples

    def _schedule_the_rest(self) -> Schedule | None:
        shares = {
            name: self._plan.tasks[name].share
            for name, stream in self._streams.items()
            if not stream.has_ended
        }
        return Schedule(shares, self._plan.settings.shard_info) if shares else None
