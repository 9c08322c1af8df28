"""Chooses the files of each split, so that a wildcard leaks no evaluation data into training."""

import contextlib
import fnmatch
import functools
import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, NamedTuple

from seqmill.errors import SpecError
from seqmill.options import Location
from seqmill.sources.matching import Note, data_files, identities, shown, some_of
from seqmill.sources.streams import COMPRESSION_SUFFIXES
from seqmill.storage import File

TRAIN = "train"

_FOR_EVALUATION = ("validation", "valid", "val", "dev", "test", "eval")

Group = tuple[File, ...]  # one file, or the aligned files of a parallel source


class Found(NamedTuple):
    """What one entry in a split's list stands for."""

    patterns: tuple[Location, ...]  # one for each file of a group
    groups: list[Group]

    def by_wildcard(self, group: Group) -> list[File]:
        """The files that were not named outright."""
        return [file for file in group if file.path not in self.patterns]


def find_files(pattern: Location, split: str, note: Note | None, any_name: bool = False) -> Found:
    files = data_files(pattern, split, note, any_name=any_name)
    return Found((pattern,), [(file,) for file in files])


class SplitFiles:
    """Lists each split at most once. `find` turns one of a split's entries into files."""

    def __init__(
        self,
        entries: Mapping[str, Sequence[Any]],
        find: Callable[[Any, str, Note | None], Found] = find_files,
    ) -> None:
        self._entries, self._find = entries, find
        self._found: dict[str, list[Found]] = {}

    def notes(self) -> list[str]:
        notes: list[tuple[str, str]] = []

        def add(split: str, text: str) -> None:
            notes.append((split, text))

        for split in self._entries:
            self._listed(split, functools.partial(add, split))
        groups = {
            split: self.groups(split, functools.partial(add, split)) for split in self._entries
        }
        key = self._keys()
        trained_on = set(map(key, groups.pop(TRAIN, [])))
        for split, own in groups.items():
            if shared := [file for group in own if key(group) in trained_on for file in group]:
                add(split, f"also read for {TRAIN}, as the spec says: {some_of(shared)}.")
        return [f"split {split}: {text}" for split, text in notes]

    def groups(self, split: str, note: Note | None = None) -> list[Group]:
        """The split's files in the order of its entries, each once."""
        entries = self._listed(split)
        if split == TRAIN:
            kept = self._without_other_splits(entries)
        elif split in _FOR_EVALUATION and TRAIN in self._entries:
            kept = self._without_train(entries)
        else:
            kept = [group for found in entries for group in found.groups]
        identity = identities(file for found in entries for file in _files(found.groups))
        first: dict[tuple[str, ...], Group] = {}
        for group in kept:
            first.setdefault(tuple(identity[file.path] for file in group), group)
        every, remaining = (
            (file for found in entries for file in _files(found.groups)),
            _files(kept),
        )
        if note and (left_out := set(every) - set(remaining)):
            note(f"left out because another split has it: {some_of(left_out)}.")
        return list(first.values())

    def _listed(self, split: str, note: Note | None = None) -> list[Found]:
        if split not in self._found:
            found = [self._find(entry, split, note) for entry in self._entries[split]]
            _refuse_copies(found, split)
            self._found[split] = found
        return self._found[split]

    def _without_other_splits(self, entries: list[Found]) -> list[Group]:
        rivals = []
        for split in self._entries.keys() - {TRAIN} if _has_wildcards(entries) else ():
            for entry in self._entries[split]:
                # An entry that cannot be listed fails when its own split is read.
                with contextlib.suppress(SpecError):
                    rivals.append(self._find(entry, split, None))
        key = self._keys(rivals)
        rival_keys = [key(_files(rival.groups)) for rival in rivals]
        kept = []
        for found in entries:
            own = key(_files(found.groups))
            taken = frozenset[str]().union(
                *(
                    theirs
                    for rival, theirs in zip(rivals, rival_keys, strict=True)
                    # A split that takes in the whole entry, such as `all`, does so on purpose.
                    if not (theirs > own or (theirs == own and _is_as_wide(rival, found)))
                )
            )
            kept += [
                each for each in found.groups if taken.isdisjoint(key(found.by_wildcard(each)))
            ]
        if not kept:
            raise SpecError(
                f"split {TRAIN}: every file that it matches belongs to another split, such as "
                f"{shown(entries[0].groups[0][0])}.\nAdd training files. To use the same files for "
                "both, give both splits the same path or glob."
            )
        return kept

    def _without_train(self, entries: list[Found]) -> list[Group]:
        """For a wildcard that is wider than train's, as with `data/*` beside `data/train*`."""
        train: list[Group] = []
        with contextlib.suppress(SpecError):
            train = self.groups(TRAIN) if _has_wildcards(entries) else []
        key = self._keys()
        taken, kept = key(_files(train)), []
        for found in entries:
            others = [
                each for each in found.groups if taken.isdisjoint(key(found.by_wildcard(each)))
            ]
            kept += others or found.groups  # with no others, the same files were named on purpose
        return kept

    def _keys(self, more: Iterable[Found] = ()) -> Callable[[Iterable[File]], frozenset[str]]:
        """Gives files in a form that is the same for a link to one, and for its compressed copy."""
        listed = [*more, *(found for entries in self._found.values() for found in entries)]
        identity = identities(file for found in listed for file in _files(found.groups))
        return lambda files: frozenset(_uncompressed(identity[file.path]) for file in files)


def _files(groups: Iterable[Group]) -> list[File]:
    return [file for group in groups for file in group]


def _has_wildcards(entries: Iterable[Found]) -> bool:
    return any(found.by_wildcard(group) for found in entries for group in found.groups)


def _is_as_wide(one: Found, other: Found) -> bool:
    """Whether `one`, as it is written, would match whatever `other` does."""
    return all(
        any(
            pattern == wide or pattern.startswith(f"{wide}/") or fnmatch.fnmatchcase(pattern, wide)
            for wide in one.patterns
        )
        for pattern in other.patterns
    )


def _uncompressed(path: str) -> str:
    stem, suffix = os.path.splitext(path)
    return stem if suffix.lower() in COMPRESSION_SUFFIXES else path


def _refuse_copies(entries: Iterable[Found], split: str) -> None:
    first: dict[str, File] = {}
    for file in (
        f for found in entries for group in found.groups for f in found.by_wildcard(group)
    ):
        if (other := first.setdefault(_uncompressed(file.path), file)).path != file.path:
            raise SpecError(
                f"split {split}: both {shown(other)} and {shown(file)} match, and one looks like "
                "a compressed copy of the other.\nRemove one, or narrow the glob. If they differ, "
                "list both by name."
            )
