"""Decides which files of a parallel corpus belong together, and which language each is in."""

import os
from collections.abc import Mapping, Sequence

from seqmill.errors import SpecError, suggest
from seqmill.options import Location
from seqmill.sources.matching import Note, data_files, real_path, shown
from seqmill.sources.streams import COMPRESSION_SUFFIXES
from seqmill.storage import File


def pair_up(
    patterns: Mapping[str, Location], split: str, note: Note | None
) -> list[dict[str, File]]:
    """The groups of aligned files that one glob for each column stands for.

    Files go together if the globs' wildcards stand for the same text. A file that is named
    without a wildcard goes with every group, except one in which it would meet itself.
    """
    matches = {column: data_files(pattern, split, note) for column, pattern in patterns.items()}
    single = {
        column: files[0] for column, files in matches.items() if files[0].path == patterns[column]
    }
    several = {
        column: _by_stem(files, patterns[column])
        for column, files in matches.items()
        if column not in single
    }
    if not several:
        return [single]
    stems = sorted({stem for files in several.values() for stem in files})
    for column, files in several.items():
        for stem in stems:
            if stem not in files:
                lone = next(others[stem] for others in several.values() if stem in others)
                raise SpecError(
                    f"split {split}: {shown(lone)} has no partner among the {len(files)} files of "
                    f"{patterns[column]}. Add it, or list the pairs of files one by one."
                )
    shared = set(map(real_path, single.values()))
    groups = [{column: files[stem] for column, files in several.items()} for stem in stems]
    groups = [each for each in groups if shared.isdisjoint(map(real_path, each.values()))]
    if not groups:
        raise SpecError(f"split {split}: {min(shared)} would be paired only with itself.")
    for each in groups:
        if len(set(map(real_path, each.values()))) < len(each):
            raise SpecError(
                f"split {split}: the globs pair a file with itself "
                f"({', '.join(map(shown, each.values()))}). Let each glob match one side, such as "
                "`*.en` and `*.de`, or name one side without a wildcard."
            )
    return [single | each for each in groups]


def _by_stem(files: Sequence[File], pattern: Location) -> dict[str, File]:
    """The files by the text that the glob's wildcards stand for.

    Pairing sorted lists would not do: a.en sorts before a.extra.en, but a.fr after a.extra.fr.
    """
    written = os.path.normpath(pattern.written)
    wildcards = [position for position, each in enumerate(written) if each in "*?[]"]
    if not wildcards:  # a folder, in which the files have the same names as their partners
        return {file.path.removeprefix(pattern): file for file in files}
    head, tail = len(pattern) - len(written) + wildcards[0], len(written) - wildcards[-1] - 1
    return {file.path[head : len(file.path) - tail]: file for file in files}


def language_of(file: File, languages: Sequence[str]) -> str:
    """The `de` of `corpus.de`, `corpus.de.txt` or `corpus.de.txt.gz`."""
    parts = os.path.basename(file.path).split(".")
    for endings in (COMPRESSION_SUFFIXES, [".txt"]):
        if len(parts) > 1 and f".{parts[-1].lower()}" in endings:
            parts.pop()
    if parts[-1] not in languages:
        raise SpecError(
            f"the suffix {parts[-1]!r} of {shown(file)} is not in `languages`. "
            f"{suggest(parts[-1], languages)} Declare it, or give the pair an `index` file."
        )
    return parts[-1]
