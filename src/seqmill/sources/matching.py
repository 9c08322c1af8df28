"""Finds the files that a path, a folder or a glob stands for."""

import collections
import glob
import os
from collections.abc import Callable, Iterable, Sequence
from typing import NoReturn

from seqmill import storage
from seqmill.errors import SpecError
from seqmill.options import Location
from seqmill.sources.bookkeeping import (
    UNFINISHED_DOWNLOAD,
    is_about_the_data,
    is_bookkeeping,
    is_left_by_tools,
)
from seqmill.sources.partitions import partitions_at_end
from seqmill.sources.shard_names import check_shards
from seqmill.storage import File

# Is told what a user should know about the choice of files, such as that some were left out.
Note = Callable[[str], None]


def match(pattern: Location, split: str) -> list[File]:
    """All files that match, or else all those beneath the folders that match."""
    return storage.glob(pattern.written, pattern.base) or _beneath(pattern) or _none(pattern, split)


def data_files(
    pattern: Location, split: str, note: Note | None = None, *, any_name: bool = False
) -> list[File]:
    """As `match`, less the files that are not data. A file that is named outright always is.

    With `any_name`, a README or a name that starts with `_` may be data, as in a corpus of code.
    """
    matched = storage.glob(pattern.written, pattern.base)
    if [file.path for file in matched] == [pattern]:
        return matched
    takes_all = pattern.endswith(("/*", "/**"))
    files = _only_data(matched, pattern, takes_all, any_name)
    is_folder = not files
    if is_folder:
        matched += (beneath := _beneath(pattern))
        files = _only_data(beneath, pattern, True, any_name)
    if not files:
        _none(pattern, split, matched)
    if any("_delta_log" in file.name.split("/") for file in matched):
        raise SpecError(
            f"split {split}: {pattern} holds a Delta table, whose files include deleted rows and "
            "old copies of rows.\nExport the table as plain Parquet files."
        )
    unfinished = [file for file in files if file.name.endswith(UNFINISHED_DOWNLOAD)]
    if 0 < len(unfinished) < len(files):  # if all have the ending, it is the user's own
        raise SpecError(
            f"split {split}: {pattern} matches what looks like an unfinished download: "
            f"{some_of(unfinished)}.\nFinish or remove it. If it is data, name it outright."
        )
    is_sample = check_shards(files, None if is_folder else pattern, split)
    if note:
        if is_sample:
            note(f"{pattern.written} has only the first of its numbered shards.")
        if passed := [file for file in set(matched) - set(files) if file.size]:
            note(f"passed over as not being data: {some_of(passed)}.")
        if not is_folder and pattern.endswith("*") and not pattern.endswith("**"):
            _note_subfolders(pattern, note, any_name)
    return files


def _note_subfolders(pattern: Location, note: Note, any_name: bool) -> None:
    if deeper := _only_data(_beneath(pattern), pattern, True, any_name):
        note(
            f"{pattern.written} does not reach into subfolders, which hold {some_of(deeper)}. "
            "To read those too, name the folder."
        )


def _beneath(pattern: Location) -> list[File]:
    literal = storage.glob(storage.join(glob.escape(pattern.written), "**"), pattern.base)
    if not literal and glob.has_magic(pattern.written):
        return storage.glob(storage.join(pattern.written, "**"), pattern.base)
    # A file's name gives its partition columns, so it keeps those of the folder itself.
    prefix = partitions_at_end(pattern.written)
    return [File(file.path, file.size, file.stamp, prefix + file.name) for file in literal]


def _only_data(files: list[File], pattern: Location, takes_all: bool, any_name: bool) -> list[File]:
    # A glob such as `_parts*` asks for names that start with `_`.
    written = pattern.written.split("/")
    wild = next((n for n, part in enumerate(written) if glob.has_magic(part)), len(written))
    asks_for_underscore = any(part.startswith("_") for part in written[wild:])
    is_other = is_left_by_tools if any_name or asks_for_underscore else is_bookkeeping
    return [
        file
        for file in files
        if not is_other(file.name)
        and not (takes_all and not any_name and is_about_the_data(file.name))
    ]


def _none(pattern: Location, split: str, passed: Sequence[File] = ()) -> NoReturn:
    remedy = f"It holds no data, only {some_of(passed)}." if passed else "Correct the path."
    raise SpecError(f"split {split}: no file matches {pattern}. {remedy}")


def real_path(file: File) -> str:
    return os.path.realpath(file.path) if storage.is_local(file.path) else file.path


def identities(files: Iterable[File]) -> dict[str, str]:
    """For each path, a text that is the same for all the paths and links of one file."""
    by_path = {file.path: file for file in files}
    counts = collections.Counter(file.stamp for file in by_path.values())
    # Resolving links is slow, and only files with equal stamps can be the same.
    return {
        path: real_path(file) if counts[file.stamp] > 1 else path for path, file in by_path.items()
    }


def distinct(files: Iterable[File]) -> list[File]:
    files = list(files)
    identity = identities(files)
    first: dict[str, File] = {}
    for file in files:
        first.setdefault(identity[file.path], file)
    return list(first.values())


def some_of(files: Iterable[File]) -> str:
    first, *others = sorted(set(map(shown, files)))
    return f"{first} and {len(others):,} more" if others else first


def shown(file: File) -> str:
    """The path as a message gives it: relative to the working directory, if it is inside."""
    return file.path.removeprefix(os.path.join(os.getcwd(), ""))
