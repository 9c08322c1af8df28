"""Checks that a task came out whole, and publishes it."""

from collections.abc import Iterable

from seqmill import storage
from seqmill.building.failures import failing_task
from seqmill.building.inputs import check_unchanged, fingerprint, record_inputs
from seqmill.building.job import Job
from seqmill.building.plan import TaskPlan
from seqmill.building.reports import SplitReport
from seqmill.building.uses import gather_uses
from seqmill.building.writing import WrittenShard
from seqmill.cache.layout import index_name, shard_name
from seqmill.cache.manifest import FileEntry, Manifest, SplitInfo
from seqmill.cache.metadata import metadata_files
from seqmill.cache.publishing import is_published, publish
from seqmill.errors import JobError
from seqmill.hashing import digest


def finish_task(job: Job, task: str, results: Iterable[SplitReport | WrittenShard]) -> str | None:
    """Publishes the task, or returns why it failed."""
    if is_published(job.layout, task, job.id):
        return None
    results = list(results)
    reports = {each.split: each for each in results if isinstance(each, SplitReport)}
    written = [each for each in results if isinstance(each, WrittenShard)]
    errors = (report.error for _, report in sorted(reports.items()) if report.error)
    if error := next(errors, None) or job.failure_of(task):
        job.note_failure(task, error)
        return error
    with failing_task(job, task) as failure:
        plan = job.plans[task]
        splits = {name: _split_info(plan, reports[name], written) for name in plan.splits}
        inputs = record_inputs(plan, gather_uses(job, task))
        check_unchanged(plan)  # after hashing, so that the hashes are of what was read
        files = metadata_files(plan.task.fields, splits)
        for step in plan.task.preprocessors:
            files |= step.artifacts()
        manifest = Manifest(
            task=task,
            build_id=job.id,
            fingerprint=fingerprint(plan, inputs),
            definition=plan.definition,
            inputs=inputs,
            fields=plan.task.fields,
            features=plan.features,
            token_preprocessors=[step.info() for step in plan.task.read_steps],
            splits=splits,
            files={name: FileEntry(len(data), digest(data)) for name, data in files.items()},
        )
        with job.publishing():
            publish(
                job.layout, manifest, job.staged_folder(task), files, _shard_paths(plan, written)
            )
    return failure.message


def finish_job(job: Job, errors: Iterable[str | None]) -> None:
    """The last step: clears the staging folder, and fails the job if a task failed."""
    if failures := sorted(error for error in errors if error):
        # The plan and the messages stay, for a retry of this step and for a launcher that waits.
        for folder in ("tasks", "runs"):
            storage.remove_folder(storage.join(job.staging, folder))
    else:
        job.clean_up()
    if job.lease and job.lock_holder == "job":
        job.lease.release()
    if failures:
        raise JobError("\n\n".join(failures))


def _shard_paths(plan: TaskPlan, written: list[WrittenShard]) -> dict[str, str]:
    paths = {}
    for shard in written:
        for name_of in (shard_name, index_name):
            name = name_of(shard.split, shard.number, plan.splits[shard.split].shards)
            paths[name] = storage.join(shard.folder, name)
    return paths


def _split_info(plan: TaskPlan, report: SplitReport, written: list[WrittenShard]) -> SplitInfo:
    split = plan.splits[report.split]
    entries = {shard.number: shard.entry for shard in written if shard.split == report.split}
    examples = sum(entry.examples for entry in entries.values())
    if len(entries) != split.shards or examples != report.counts.examples:
        raise JobError(
            f"task {report.task}, split {report.split}: {report.counts.examples:,} examples were "
            f"made for {split.shards} shards, but {examples:,} arrived in {len(entries)}.\n"
            "The runner lost or repeated data. Build again."
        )
    shards = [entries[number] for number in range(split.shards)]
    return SplitInfo(split.shuffled, report.counts, shards, report.first_skipped)
