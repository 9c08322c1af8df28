"""Decides which task gives each example of a mixture.

The tasks are the leaves of a Huffman tree. Each fork sends a fixed fraction of what reaches it to
its lighter side, by rounding, so its error is below one example. That error is shared out among
the leaves beneath, and weights grow so fast towards the root that a leaf's total stays below two.
"""

import dataclasses
import heapq
from collections.abc import Mapping
from fractions import Fraction
from typing import Generic, TypeVar

import numpy as np

from seqmill.hashing import salt_of
from seqmill.reading.settings import ShardInfo

Task = TypeVar("Task")

_ONE = 1 << 64  # fractions are fixed-point numbers, which wrap around as uint64 does
_LARGEST_ERROR = 1.99


@dataclasses.dataclass(frozen=True)
class _Fork:
    lighter: int
    heavier: int
    fraction: int  # of its slots that go to the lighter side


class Schedule(Generic[Task]):
    def __init__(self, shares: Mapping[Task, float], lane: ShardInfo) -> None:
        self._tasks = list(shares)
        self._forks: dict[int, _Fork] = {}  # nodes are numbered: leaves first, the root last
        weights = list(shares.values())
        heap = sorted((weight, node) for node, weight in enumerate(weights))
        while len(heap) > 1:
            (light, lighter), (heavy, heavier) = heapq.heappop(heap), heapq.heappop(heap)
            fraction = int(Fraction(light) / Fraction(light + heavy) * _ONE)
            self._forks[len(weights)] = _Fork(lighter, heavier, fraction)
            heapq.heappush(heap, (light + heavy, len(weights)))
            weights.append(light + heavy)
        self._root = len(weights) - 1
        self._phases = self._rounding_phases(weights, lane)

    def _rounding_phases(self, weights: list[float], lane: ShardInfo) -> dict[int, int]:
        """Lanes round at different points, or one training step would see few of many tasks."""
        errors = {self._root: 0.0}  # if every fork were out by a whole example
        for node, fork in reversed(self._forks.items()):
            for side in (fork.lighter, fork.heavier):
                errors[side] = 1 + errors[node] * weights[side] / weights[node]
        allowed = _LARGEST_ERROR / max(_LARGEST_ERROR, *errors.values())
        spread = 2 * allowed - 1 if lane.num_shards > 1 else 0
        return {
            node: _ONE // 2 + int(spread * 0.999 * (salt_of(lane.index, node) - _ONE // 2))
            for node in self._forks
        }

    def slots(self, start: int, count: int) -> dict[Task, np.ndarray]:
        """Which of the `count` examples from `start` on come from each task, counted from 0."""
        found = {}
        pending = [(self._root, start, np.arange(count))]
        while pending:
            node, before, slots = pending.pop()
            if not len(slots):
                continue
            if (fork := self._forks.get(node)) is None:
                found[self._tasks[node]] = slots
                continue
            lighter_before, phase = divmod(before * fork.fraction + self._phases[node], _ONE)
            steps = np.arange(1, len(slots) + 1, dtype=np.uint64)
            carried = steps * np.uint64(fork.fraction) + np.uint64(phase) < fork.fraction
            pending.append((fork.lighter, lighter_before, slots[carried]))
            pending.append((fork.heavier, before - lighter_before, slots[~carried]))
        return found
