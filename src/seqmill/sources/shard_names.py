"""Checks that files named like `train-00001-of-00003` make a whole set."""

import collections
import re
from collections.abc import Iterable

from fsspec.utils import glob_translate

from seqmill.errors import SpecError
from seqmill.options import Location
from seqmill.storage import File

_SHARD = re.compile(
    r"(?P<stem>.*[-_./])(?P<number>\d{3,6})-of-(?P<total>\d{3,6})(?P<rest>([^\d/][^/]*)?)"
)


def check_shards(files: Iterable[File], pattern: Location | None, split: str) -> bool:
    """Raises if a shard is missing before a later one. Returns whether the last ones are missing.

    With a `pattern`, only the shards that it would have matched can be missing.
    """
    sets = collections.defaultdict(list)
    for file in files:
        if shard := _SHARD.fullmatch(file.path):
            # What follows the count tells sets apart, except for the hash that the Hub adds.
            sets[shard["stem"], re.sub(r"^-[0-9a-f]{8,}", "", shard["rest"])].append(shard)
    is_sample = False
    for first, *others in sets.values():
        for other in (each for each in others if each["total"] != first["total"]):
            raise SpecError(
                f"split {split}: {first.string} and {other.string} belong to different sets of "
                "shards, as when data is written twice into one folder.\nRemove the older set. "
                "To read both, give each a glob of its own."
            )
        present, total = {int(each["number"]) for each in (first, *others)}, int(first["total"])
        numbers = range(1, total + 1) if total in present else range(total)
        absent = (number for number in numbers if number not in present)
        if (missing := _first_matched(absent, first, pattern)) is None:
            continue
        if missing < max(present):
            raise SpecError(
                f"split {split}: {_path(first, missing)} is missing, though later shards are "
                "there.\nFetch it. To go on without it, write globs that leave out its number."
            )
        is_sample = True
    return is_sample


def _first_matched(
    numbers: Iterable[int], sibling: re.Match[str], pattern: Location | None
) -> int | None:
    matches = re.compile(glob_translate(_file_part(pattern))).match
    names = ((number, _path(sibling, number).rpartition("/")[2]) for number in numbers)
    return next((number for number, name in names if matches(name)), None)


def _file_part(pattern: Location | None) -> str:
    """The shards of a set share a folder, so only the glob's last part can tell them apart."""
    return re.sub(r"\*+", "*", pattern.rpartition("/")[2]) if pattern else "*"


def _path(sibling: re.Match[str], number: int) -> str:
    width = len(sibling["number"])
    return f"{sibling['stem']}{number:0{width}}-of-{sibling['total']}{sibling['rest']}"
