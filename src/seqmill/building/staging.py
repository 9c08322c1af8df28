"""Prepares a cache for a job. The caller holds the cache's lock."""

import uuid
from collections.abc import Iterable

from seqmill import storage
from seqmill.building.block_store import BlockStore, LocalBlockStore
from seqmill.building.job import Job, LockHolder
from seqmill.building.plan import TaskPlan, unit_bytes_for
from seqmill.building.shuffle import rounds_needed
from seqmill.cache.layout import Layout
from seqmill.cache.lease import Lease
from seqmill.errors import SpecError

# Each unit costs requests and leaves a report, so a job with more input gets larger units.
_MOST_UNITS = 1 << 17
_LARGEST_UNIT_BYTES = 128 << 20
# An unshuffled split's runs are listed in one Beam element, which runners limit to 2 GB.
_MOST_UNSHUFFLED_BYTES = 10**13


def store_vocabularies(layout: Layout, plans: Iterable[TaskPlan]) -> None:
    """Copies each vocabulary into the cache, or mends its copy."""
    contents = {
        plan.features[name].vocabulary.sha256: feature.vocabulary.content
        for plan in plans
        for name, feature in plan.task.output_features.items()
    }
    for sha256, content in contents.items():
        path = layout.vocabulary_file(sha256)
        if not storage.exists(path) or storage.read(path) != content:
            storage.write(path, content, durable=True)


def new_job(
    layout: Layout,
    plans: list[TaskPlan],
    *,
    spill: bool,
    unit_bytes: int | None = None,
    rounds: int | None = None,
    lock_holder: LockHolder = "nobody",
    lease: Lease | None = None,
) -> Job:
    for plan in plans:
        _check_size(plan)
    input_bytes = sum(plan.size for plan in plans)
    grown = min(1 << (input_bytes // _MOST_UNITS).bit_length(), _LARGEST_UNIT_BYTES)
    unit_bytes = unit_bytes or max(unit_bytes_for(plans), grown)
    splits = [split for plan in plans for split in plan.splits.values() if split.shuffled]
    needed = [rounds_needed(split.size // unit_bytes, split.shards) for split in splits]
    id_ = uuid.uuid4().hex
    staging = layout.own_path("staging", id_)
    job = Job(
        layout,
        id_,
        staging,
        LocalBlockStore.of(layout) if spill else BlockStore(storage.join(staging, "runs")),
        unit_bytes,
        rounds or max(needed, default=1),
        input_bytes,
        lock_holder,
        lease,
    )
    return job.with_plans(plans)


def _check_size(plan: TaskPlan) -> None:
    for name, split in plan.splits.items():
        if not split.shuffled and split.size > _MOST_UNSHUFFLED_BYTES:
            raise SpecError(
                f"task {plan.task.name}, split {name}: a split that keeps its order can have at "
                f"most {_MOST_UNSHUFFLED_BYTES // 10**12} TB of input.\n"
                "Let it be shuffled, or divide it among several tasks."
            )


def clear_staging(layout: Layout) -> None:
    storage.remove_folder(layout.own_path("staging"))
