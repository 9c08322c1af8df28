"""The global stream of a run: a plan, and what was fixed when the run began."""

import dataclasses
import functools
from collections.abc import Mapping, Sequence
from typing import Self

from seqmill.reading import sizes
from seqmill.reading.plan import Plan
from seqmill.reading.state import Cursor, Mark, Place, Track
from seqmill.reading.task_read import TaskRead


@dataclasses.dataclass(frozen=True, eq=False)
class Stream:
    plan: Plan
    lanes: int
    tracks: Sequence[Track]
    # Tracks that the plan no longer reads, but that have examples in a packed window still open.
    leaving: Mapping[int, TaskRead] = dataclasses.field(default_factory=dict)

    @classmethod
    def start(cls, plan: Plan, lanes: int | None = None) -> Self:
        lanes = lanes or plan.settings.lanes or plan.settings.shard_info.num_shards
        pools, windows = sizes.pool_sizes(plan, lanes), sizes.window_sizes(plan, lanes)
        tracks = [task.track(pools[name], windows[name]) for name, task in plan.tasks.items()]
        return cls(plan, lanes, tracks)

    @functools.cached_property
    def track_of(self) -> dict[str, int]:
        """The number of the track in which each task of the plan is read."""
        numbers = {track.task: number for number, track in enumerate(self.tracks)}
        return {name: numbers[name] for name in self.plan.tasks}

    def task(self, track: int) -> TaskRead:
        return self.leaving.get(track) or self.plan.tasks[self.tracks[track].task]

    def window_records(self, track: int) -> int:
        fixed, name = self.tracks[track].window_records, self.tracks[track].task
        return fixed or self._plain_windows.get(name) or sizes.chunk_records(self.task(track))

    def pools_ahead(self, lanes_run: int) -> int:
        read = [(self.task(track), self.tracks[track]) for track in self.track_of.values()]
        return sizes.pools_ahead(read, lanes_run)

    def first_place(self) -> Place:
        return Place(Mark([Cursor()] * len(self.tracks)))

    @functools.cached_property
    def _plain_windows(self) -> dict[str, int]:
        return sizes.plain_windows(self.plan, self.lanes)
