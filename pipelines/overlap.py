"""Measures how much a spec's splits repeat themselves and each other."""

import os
import uuid
from collections.abc import Sequence
from typing import Any

from seqmill import storage
from seqmill.api.loading import SpecLike, load_spec, select_tasks
from seqmill.building.job import Job
from seqmill.cache.layout import Layout
from seqmill.errors import SpecError
from seqmill.learning.analyses import runnable_tasks
from seqmill.learning.duplicates.survey import SplitOverlap, read_survey, save_survey, survey_of
from seqmill.learning.passes import plan_pass
from seqmill.pipelines.full_pass import run_job, working_folder
from seqmill.pipelines.runners import Runner
from seqmill.spec.deduplication import Deduplicate, RemoveOverlap


def measure_overlap(
    spec: SpecLike,
    *,
    only: Sequence[str] = (),
    near: bool = False,
    words: int | None = None,
    workers: int | None = None,
    cache: str | os.PathLike[str] | None = None,
    seed: int | None = None,
    beam_args: Sequence[str] = (),
) -> list[SplitOverlap]:
    """The figures of each split before anything is dropped, as `seqmill overlap` prints them.

    `cache` is needed only for a task with a `tf_transform` step, and for a cluster's working files.
    """
    runner = Runner(beam_args, workers)
    layout = None if cache is None else Layout(storage.absolute(cache))
    if not runner.waits or not (runner.is_local or layout):
        raise SpecError(
            "on a cluster, this command has to wait for its job, and needs a folder that the "
            "workers share.\nGive --cache, and neither --template_location nor --dry_run."
        )
    selected = select_tasks(load_spec(spec), only)
    plans = [
        plan_pass(*each, splits=each[0].splits) for each in runnable_tasks(selected, layout, seed)
    ]
    names = tuple(task.name for task in selected)
    check = RemoveOverlap(names) if words is None else RemoveOverlap(names, words)
    search = survey_of(plans, Deduplicate("near" if near else "exact"), check.words)
    runner.check_reachable([layout.root] if layout else [], "the cache")
    with working_folder(runner, layout.own_path("duplicates") if layout else "") as folder:
        path = storage.join(folder, f"overlap-{uuid.uuid4().hex}.json")

        def survey(job: Job) -> Any:
            from seqmill.transforms.duplicates import FindDuplicates

            return FindDuplicates(
                job, search, {}, lambda _, found: save_survey(job, search, path, found)
            )

        run_job(runner, plans, survey, [], folder)
        figures = read_survey(path)
        storage.remove(path)
    return figures
