"""Decides whether a cached task has to be built again."""

import dataclasses

import msgspec

from seqmill import storage
from seqmill.building.inputs import content_changes, fingerprint, quick_changes, record_inputs
from seqmill.building.plan import TaskPlan
from seqmill.cache.layout import MANIFEST, PUBLISHING, Layout, file_sizes
from seqmill.cache.manifest import Manifest, NewerFormatError
from seqmill.cache.publishing import own_files
from seqmill.errors import CacheError
from seqmill.spec.definition import differences


@dataclasses.dataclass(frozen=True)
class Verdict:
    plan: TaskPlan
    reasons: list[str]  # why the task has to be built; none if it is up to date
    amended: Manifest | None = None  # an up-to-date task's manifest, if it has news to record


def judge(layout: Layout, plan: TaskPlan, *, force: bool = False) -> Verdict:
    """Changes nothing. Raises if the task's folder may not be written."""
    name = plan.task.name
    try:
        manifest = layout.read_manifest(name)
    except NewerFormatError:
        raise
    except CacheError:
        own_files(layout, name)
        return Verdict(plan, ["its manifest is damaged or belongs to another task"])
    if manifest is None or not layout.is_complete(name):
        was_started = own_files(layout, name)
        return Verdict(plan, ["an earlier build did not finish" if was_started else "it is new"])
    reasons = (
        list(differences(manifest.definition, plan.definition, of_paths=False))
        or list(quick_changes(plan, manifest.inputs))
        or _damage(layout, manifest)
        or (["--force was given"] if force else [])
    )
    if reasons:
        return Verdict(plan, reasons)
    inputs = record_inputs(plan, manifest.inputs)
    if reasons := list(content_changes(manifest.inputs, inputs)):
        return Verdict(plan, reasons)
    steps = [step.info() for step in plan.task.token_preprocessors]
    current = msgspec.structs.replace(
        manifest,
        definition=plan.definition,
        fingerprint=fingerprint(plan, inputs),
        inputs=inputs,
        features=plan.features,
        token_preprocessors=steps,
    )
    return Verdict(plan, [], current if current.encode() != manifest.encode() else None)


def bring_up_to_date(layout: Layout, verdict: Verdict) -> None:
    """Records what changed about a task whose records did not."""
    name = verdict.plan.task.name
    if verdict.amended:
        storage.write(layout.task_file(name, MANIFEST), verdict.amended.encode(), durable=True)
    storage.remove(layout.task_file(name, PUBLISHING))  # left by a kill just after COMPLETED


def _damage(layout: Layout, manifest: Manifest) -> list[str]:
    folder = layout.task_folder(manifest.task)
    listed = {file.path: file for file in storage.list_files(folder)}
    problems = []
    for name, size in file_sizes(manifest).items():
        path = storage.join(folder, name)
        found = listed.get(path) or storage.stat(path)
        if found is None or found.size != size:
            problems.append(f"{name} {'has the wrong size' if found else 'is missing'}")
    return problems
