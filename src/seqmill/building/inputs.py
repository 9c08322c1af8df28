"""Records a task's input files, and tells whether they are still the same."""

import concurrent.futures
import os
from collections.abc import Iterator, Sequence

from seqmill import storage
from seqmill.building.plan import OPENED_BY_STEPS, TaskPlan, list_opened
from seqmill.cache.manifest import InputFile, Inputs, Uses
from seqmill.errors import DataError, SpecError
from seqmill.hashing import digest_of

_WORTH_THREADS_BYTES = 8 << 20


def record_inputs(plan: TaskPlan, uses: Uses, earlier: Inputs | None = None) -> Inputs:
    """The inputs as they are now. A file with the size and stamp it had `earlier` is not read."""
    hashes = {
        (file.name, file.size, file.stamp): file.content_hash
        for files in (earlier.files.values() if earlier else ())
        for file in files
    }

    def record(file: storage.File) -> InputFile:
        quick = (_name(file), file.size, file.stamp)
        return InputFile(
            *quick, hashes[quick] if quick in hashes else storage.content_hash(file.path)
        )

    distinct = list({file for files in plan.inputs.values() for file in files})
    is_large = sum(file.size for file in distinct) > _WORTH_THREADS_BYTES * len(distinct)
    with concurrent.futures.ThreadPoolExecutor() as pool:
        recorded = dict(
            zip(distinct, (pool.map if is_large else map)(record, distinct), strict=True)
        )
    files = {split: [recorded[file] for file in each] for split, each in plan.inputs.items()}
    return Inputs(files, plan.libraries, uses)


def fingerprint(plan: TaskPlan, inputs: Inputs) -> str:
    contents = {split: list(map(_content, files)) for split, files in inputs.files.items()}
    parts: list[object] = [plan.definition, contents, inputs.libraries]
    if (uses := inputs.uses) and uses != Uses():
        parts += [uses.libraries, uses.variables, [each.content for each in uses.files.values()]]
    return digest_of(parts)


def quick_changes(plan: TaskPlan, old: Inputs) -> Iterator[str]:
    """The differences that show without reading a file."""
    # Release 0.1.0 noted the version of tokenizers, but ids do not depend on it.
    for name in sorted({*old.libraries, *(libraries := plan.libraries)} - {"tokenizers"}):
        if old.libraries.get(name) != libraries.get(name):
            yield f"{name} went from version {old.libraries.get(name)} to {libraries.get(name)}"
    for split, files in plan.inputs.items():
        before = {(file.name, file.size) for file in old.files.get(split, [])}
        after = {(_name(file), file.size) for file in files}
        names_before, names_after = ({name for name, _ in each} for each in (before, after))
        for name in sorted({name for name, _ in before ^ after}):
            verb = "changed" if name in names_before else "is new"
            yield f"input {name} {verb if name in names_after else 'is gone'}"


def content_changes(old: Inputs, new: Inputs) -> Iterator[str]:
    for split, files in new.files.items():
        if len(files) != len(old.files.get(split, [])):
            yield f"the files of {split or 'the preprocessors'} changed"
            continue
        for before, after in zip(old.files.get(split, []), files, strict=True):
            if _content(before) != _content(after):
                yield f"input {after.name} changed"


def check_unchanged(plan: TaskPlan) -> None:
    """Raises if an input is no longer as it was when the job was planned."""
    for split, files in plan.inputs.items():
        if changed := _first_changed(plan, split, files):
            raise DataError(
                f"task {plan.task.name}: {changed} changed during the build.\n"
                "Build again once nothing is writing to it."
            )


def _first_changed(plan: TaskPlan, split: str, files: Sequence[storage.File]) -> str | None:
    if not files:
        return None
    # One listing, as in planning: asking a store about each file would cost a request apiece.
    try:
        is_step = split == OPENED_BY_STEPS
        now = set(list_opened(plan.task) if is_step else plan.task.source.list_files(split))
    except SpecError:
        now = {found for file in files if (found := storage.stat(file.path))}
    return next((file.path for file in files if file not in now), None)


def _name(file: storage.File) -> str:
    """Folders that a glob matched belong to the name, since a source may take labels from them."""
    return file.name or os.path.basename(file.path)


def _content(file: InputFile) -> tuple[str, int, str]:
    return file.name, file.size, file.content_hash or file.stamp
