"""The last step of a task that removes duplicates: drops the examples that a full pass has listed.

The list may be larger than memory. So it is stored by region, a stretch of offsets in one input
file, and a worker loads only the regions that its examples come from.
"""

import bisect
import dataclasses
import functools
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from seqmill.building.runs import SpilledRun
from seqmill.cache.dropped_examples import DROPPED_EXAMPLES
from seqmill.cache.manifest import Counts
from seqmill.columns.batch import Batch
from seqmill.columns.ledger import Ledger
from seqmill.errors import CacheError, DataError, SpecError
from seqmill.hashing import Hashes, mix, salt_of
from seqmill.options import Location
from seqmill.preprocessors import Preprocessor
from seqmill.spec.task import TRAIN, Task

OFFSET_BITS = 22  # that differ within a region
REGION_BITS = 32  # of the hash that names a region

DROP = np.dtype([("place", "<u8"), ("reason", "<u2")])


class ListPart(NamedTuple):
    """A run with one row of `DROP`s for each region, whose hash is the row's key."""

    first_region: int
    last_region: int
    run: SpilledRun


def region_hashes(task_salt: int | Hashes, files: np.ndarray, offsets: np.ndarray) -> Hashes:
    hashes = mix(mix(files.astype(np.uint64), task_salt), offsets >> OFFSET_BITS)
    return hashes >> np.uint64(64 - REGION_BITS)


def place_hashes(files: np.ndarray, offsets: np.ndarray, identities: np.ndarray) -> Hashes:
    """The pass carries only the low half of each identity, so the rest of the place is added."""
    return mix(mix(mix(files.astype(np.uint64), 0), offsets), identities.astype(np.uint32))


class DropListed(Preprocessor):
    """Runs on train alone. It is no part of the task's definition, but its list is an input."""

    name = "deduplicate"

    def __init__(
        self,
        task: str,
        parts: list[ListPart],
        reasons: Mapping[int, str],
        counts: Mapping[str, int],
        fingerprint_file: str,
        samples: bytes,
    ) -> None:
        self._salt, self._parts, self._reasons, self._counts = salt_of(task), parts, reasons, counts
        self._fingerprint_file, self._samples = fingerprint_file, samples

    def apply(self, batch: Batch, ledger: Ledger, salt: int) -> Batch:
        regions = region_hashes(self._salt, batch.files, batch.offsets)
        places = place_hashes(batch.files, batch.offsets, batch.identities)
        reasons = np.full(len(batch), -1)
        for region in np.unique(regions).tolist():
            first = bisect.bisect_left(self._parts, region, key=lambda part: part.last_region)
            stop = bisect.bisect_right(self._parts, region, key=lambda part: part.first_region)
            rows = np.flatnonzero(regions == region)
            for part in self._parts[first:stop]:
                listed, why = _read_region(part.run, region)
                if len(listed):
                    found = listed.searchsorted(places[rows]).clip(max=len(listed) - 1)
                    is_listed = listed[found] == places[rows]
                    reasons[rows[is_listed]] = why[found[is_listed]]
        for reason in np.unique(reasons[reasons >= 0]).tolist():
            kept = reasons != reason
            batch, reasons = ledger.keep(batch, kept, self._reasons[reason]), reasons[kept]
        return batch

    def check_counts(self, counts: Counts) -> None:
        """Raises unless the build has met every example on the list."""
        for reason, listed in self._counts.items():
            if (met := counts.dropped.get(reason, 0)) < listed:
                raise DataError(
                    f"{listed:,} examples were to be dropped ({reason}), but the build met only "
                    f"{met:,} of them.\nThe source and the preprocessors must give the same "
                    "examples each time. Take random numbers from a step's `rng` argument."
                )

    def columns_needed(self, after: frozenset[str] | None) -> frozenset[str] | None:
        return after

    def opened_files(self) -> tuple[Location, ...]:
        return (Location.of(self._fingerprint_file),)

    def artifacts(self) -> Mapping[str, bytes]:
        return {DROPPED_EXAMPLES: self._samples}


def drop_list_of(task: Task) -> DropListed | None:
    return next((step for step in task.preprocessors if isinstance(step, DropListed)), None)


def check_drop_list(task: Task, split: str) -> None:
    """Refuses to give the examples of a split with the duplicates still among them."""
    if split == TRAIN and task.removes_duplicates and not drop_list_of(task):
        raise SpecError(
            f"task {task.name} has `deduplicate` or `remove_overlap`, which only a build applies.\n"
            "Run `seqmill build` and read its cache, or remove these options."
        )


def without_drop_list(task: Task) -> Task:
    """The task as its spec has it."""
    if not drop_list_of(task):
        return task
    return dataclasses.replace(task, preprocessors=task.preprocessors[:-1])


@functools.lru_cache(maxsize=8)
def _read_region(run: SpilledRun, region: int) -> tuple[Hashes, np.ndarray]:
    """The places to drop, sorted, and the reason for each."""
    try:
        regions = _read_regions(run)
        row = int(regions.searchsorted(np.uint64(region)))
        if regions[row] != region:
            return np.zeros(0, np.uint64), np.zeros(0, np.uint16)
        drops = run.cut([row, row + 1])[0].load().records.values.view(DROP)
    except OSError as error:
        raise CacheError(
            f"its list of duplicates cannot be read: {error}\nBuild again, with --force."
        ) from error
    order = np.argsort(drops["place"])
    return drops["place"][order], drops["reason"][order]


_read_regions = functools.lru_cache(maxsize=256)(SpilledRun.read_keys)
