"""Decides whether a cached task, or any other saved result of a plan, has to be made again."""

import dataclasses
from collections.abc import Callable
from typing import Any

import msgspec

from seqmill import storage
from seqmill.building.inputs import content_changes, fingerprint, quick_changes, record_inputs
from seqmill.building.plan import TaskPlan
from seqmill.building.used_files import compare_uses
from seqmill.cache.layout import MANIFEST, PUBLISHING, Layout, file_sizes
from seqmill.cache.manifest import Inputs, Manifest, NewerFormatError
from seqmill.cache.publishing import own_files
from seqmill.errors import CacheError
from seqmill.spec.definition import differences


@dataclasses.dataclass(frozen=True)
class Verdict:
    plan: TaskPlan
    reasons: list[str]  # why the task has to be built; none if it is up to date
    # Set if the records are up to date but the manifest is not, as when an input was only touched.
    amended: Manifest | None = None


def compare(
    plan: TaskPlan, definition: dict[str, Any], inputs: Inputs, damage: Callable[[], list[str]]
) -> tuple[list[str], Inputs]:
    """Why a result made from `definition` and `inputs` is stale; if it is not, the inputs now.

    `damage` tells what is wrong with the saved result itself. The cheaper checks come first, so
    that input files are hashed only if nothing else has changed.
    """
    if reasons := (
        list(differences(definition, plan.definition, of_paths=False))
        or list(quick_changes(plan, inputs))
        or damage()
    ):
        return reasons, inputs
    reasons, uses = compare_uses(plan.code, inputs.uses)
    now = inputs if reasons else record_inputs(plan, uses, inputs)
    return reasons or list(content_changes(inputs, now)), now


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
    forced = ["--force was given"] if force else []
    reasons, inputs = compare(
        plan, manifest.definition, manifest.inputs, lambda: _damage(layout, manifest) or forced
    )
    if reasons:
        return Verdict(plan, reasons)
    steps = [step.info() for step in plan.task.read_steps]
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
