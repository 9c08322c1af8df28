"""Expands a YAML task that has `for_each` into one entry for each value."""

import glob
from collections.abc import Mapping
from typing import Any

from seqmill import storage
from seqmill.errors import SpecError
from seqmill.options import Location
from seqmill.sources.bookkeeping import is_bookkeeping

MOST_MEMBERS = 10_000

_EXAMPLES = 'such as {lang: [de, fr]} or {month: "crawl/*"}'


def family_members(family: str, for_each: Any, entry: Mapping[str, Any]) -> dict[str, Any]:
    """Each member's entry by its name, with the member's value in place of `${variable}`."""
    if not isinstance(for_each, Mapping) or len(for_each) != 1:
        raise SpecError(f"`for_each` takes one variable with its values, {_EXAMPLES}.")
    ((variable, given),) = for_each.items()
    values = _folders(Location.of(given)) if isinstance(given, str) else _listed(given)
    if len(values) > MOST_MEMBERS:
        raise SpecError(f"`for_each` has {len(values):,} values. The limit is {MOST_MEMBERS:,}.")
    placeholder = f"${{{variable}}}"
    members = {f"{family}_{value}": _filled(entry, placeholder, value) for value in values}
    if len(members) < len(values):
        raise SpecError("`for_each` lists a value twice. List each once.")
    if entry in members.values():
        raise SpecError(
            f"nothing uses {placeholder}, so every task would be the same. Put it in the source's "
            f'path, as in "data/{placeholder}".'
        )
    return members


def _listed(values: Any) -> list[str]:
    if not isinstance(values, list) or not values:
        raise SpecError(f"`for_each` needs a list of values or a glob of folders, {_EXAMPLES}.")
    for value in values:
        if type(value) not in (str, int):  # the float 2024.10 would become 2024.1
            raise SpecError(f"`for_each`: {value!r} is not a word or an integer. Put it in quotes.")
    return list(map(str, values))


def _folders(pattern: Location) -> list[str]:
    """What the `*` stands for in each matching folder that holds data, in sorted order."""
    written = pattern.written.rstrip("/")
    before, star, after = written.partition("*")
    if not star or glob.has_magic(before + after):
        raise SpecError(f"`for_each` needs a list, or a glob with exactly one `*`, {_EXAMPLES}.")
    # A file's name starts at the folder that holds the wildcard.
    start, end = before.rpartition("/")[2], after.partition("/")[0]
    folders = {
        file.name.partition("/")[0]
        for file in storage.glob(storage.join(written, "**"), pattern.base)
        if not is_bookkeeping(file.name)
    }
    if not folders:
        raise SpecError(
            f"`for_each`: no folder with files in it matches {pattern}. Correct the glob. "
            "To read a cache on a machine without the data, open it without the spec."
        )
    return sorted(each.removeprefix(start).removesuffix(end) for each in folders)


def _filled(template: Any, placeholder: str, value: str) -> Any:
    if isinstance(template, Mapping):
        return {
            _filled(key, placeholder, value): _filled(each, placeholder, value)
            for key, each in template.items()
        }
    if isinstance(template, list):
        return [_filled(each, placeholder, value) for each in template]
    if isinstance(template, str):
        return template.replace(placeholder, value)
    return template
