"""Reads tasks that have no cache, by running them once into temporary files."""

import os
import tempfile
import weakref

from seqmill import storage
from seqmill.building.counting import checked_total
from seqmill.building.drop_list import check_drop_list
from seqmill.building.unit_runner import UnitRunner, all_pieces, list_split, located_errors
from seqmill.cache.layout import Layout, shard_file_sizes
from seqmill.cache.manifest import SplitInfo
from seqmill.cache.shard_writer import write_shard
from seqmill.errors import SpecError, unknown
from seqmill.reading.cached_task import CachedTask
from seqmill.reading.shares import Selection
from seqmill.records.encoding import encode_records
from seqmill.sources.base import Split
from seqmill.spec.definition import manifest_without_cache
from seqmill.spec.registry import Spec
from seqmill.spec.task import Task

MOST_SOURCE_BYTES = 2 << 30
_BUILD_SEED = 0  # the default of `seqmill build`, so that random preprocessors do the same


def select_uncached(spec: Spec, name: str, split: str, *, counted: set[str]) -> Selection:
    """Runs `split` of each task, and the `counted` splits on which rates depend."""
    tasks = spec.tasks_of(name)
    split_names = {each for task in tasks for each in task.splits}
    if split not in split_names:
        raise unknown(f"split of {name}:", split, split_names)
    splits = {
        task.name: [list_split(task, each) for each in task.splits if each in {split, *counted}]
        for task in tasks
    }
    for task in tasks:
        for each in splits[task.name]:
            check_drop_list(task, each.name)
    size = sum(file.size for listed in splits.values() for each in listed for file in each.files)
    if size > MOST_SOURCE_BYTES:
        raise SpecError(
            f"{name} has {size / 2**30:.1f} GiB of source files, and use_cached=False takes at "
            f"most {MOST_SOURCE_BYTES >> 30}.\nRun `seqmill build` and pass `cache`, or look at a "
            "few examples with `seqmill preview`."
        )
    layout = _temporary_layout()
    return Selection(
        name,
        {task.name: _run_task(layout, task, splits[task.name]) for task in tasks},
        {mixture.name: mixture for mixture in spec.mixtures_of(name)},
    )


def _temporary_layout() -> Layout:
    """A folder that lasts as long as anything that reads it, and that forks leave alone."""
    layout = Layout(tempfile.mkdtemp(prefix="seqmill-uncached-"))
    weakref.finalize(layout, _remove_if_owner, layout.root, os.getpid())
    return layout


def _remove_if_owner(folder: str, owner: int) -> None:
    if os.getpid() == owner:
        storage.remove_folder(folder)


def _run_task(layout: Layout, task: Task, splits: list[Split]) -> CachedTask:
    infos = {split.name: _run_split(layout, task, split) for split in splits}
    manifest = manifest_without_cache(task, infos)
    return CachedTask(layout, manifest, shard_file_sizes(manifest), task)


def _run_split(layout: Layout, task: Task, split: Split) -> SplitInfo:
    runner, folder = UnitRunner(task, split, _BUILD_SEED), layout.task_folder(task.name)
    with located_errors(task, split):
        tokenized = runner.tokenized(all_pieces(task, split))
        records = (encode_records(each.columns, task.fields) for each in tokenized)
        entry = write_shard(folder, split.name, 0, 1, records, durable=False)
        total, skipped = checked_total(task.source, split, [runner.tally()])
    return SplitInfo(shuffled=False, counts=total, shards=[entry], first_skipped=skipped)
