"""The mixtures that a cache records: one file each, holding rules and never counts."""

import dataclasses
from collections.abc import Iterable, Mapping
from typing import Any

import msgspec

from seqmill import storage
from seqmill.cache import sealed_json
from seqmill.cache.layout import Layout, check_name
from seqmill.cache.rates import Rate, rate_from_data, rate_to_data
from seqmill.errors import CacheError, SpecError

MOST_NESTED = 50

_FOLDER = "mixtures"
_SUFFIX = ".json"


@dataclasses.dataclass
class MixtureRules:
    """A mixture as a reader needs it, whether it comes from a cache or from a spec."""

    name: str
    rates: dict[str, Rate]  # by the name of each task or nested mixture


def namesake_of(task: str) -> str:
    """The name of a mixture that a seqio module has named like one of its tasks.

    As in seqio, the bare name means that mixture when it is read, and the task inside a mixture.
    """
    return f"{task}#mixture"


def walk(name: str, mixtures: Mapping[str, MixtureRules]) -> list[str]:
    """`name` and all that it draws from, once each, members before the mixtures that hold them."""
    depths: dict[str, int] = {}  # how many levels of mixtures each one holds, itself included

    def visit(member: str, path: list[str]) -> None:
        if member in path:
            cycle = " -> ".join([*path[path.index(member) :], member])
            raise SpecError(f"mixture {member} contains itself: {cycle}. Remove one of these.")
        if member not in depths and len(path) <= MOST_NESTED:
            members = mixtures[member].rates if member in mixtures else {}
            for inner in members:
                visit(inner, [*path, member])
            depths[member] = max((depths[inner] + 1 for inner in members), default=0)
        if len(path) + depths.get(member, 0) > MOST_NESTED:
            raise SpecError(
                f"mixture {name} nests mixtures over {MOST_NESTED} deep, which is the limit. "
                "List the tasks in fewer mixtures."
            )

    visit(name, [])
    return list(depths)


class _Member(msgspec.Struct):
    name: str
    rate: float | dict[str, Any]


class _Record(msgspec.Struct):
    name: str
    tasks: list[_Member]


def _path(layout: Layout, name: str) -> str:
    check_name(name)
    return layout.own_path(_FOLDER, *f"{name}{_SUFFIX}".split(":"))


def _content(path: str) -> bytes | None:
    try:
        return storage.read(path)
    except (FileNotFoundError, NotADirectoryError):
        return None


def record_mixtures(layout: Layout, mixtures: Iterable[MixtureRules]) -> None:
    """Writes the mixtures that are new or have changed."""
    for mixture in mixtures:
        members = [_Member(name, rate_to_data(rate)) for name, rate in mixture.rates.items()]
        content = sealed_json.encode(_Record(mixture.name, members))
        path = _path(layout, mixture.name)
        if _content(path) != content:
            storage.write(path, content)


def forget_mixture(layout: Layout, name: str) -> None:
    storage.remove(_path(layout, name))


def read_mixture(layout: Layout, name: str) -> MixtureRules | None:
    path = _path(layout, name)
    if (content := _content(path)) is None:
        return None
    try:
        record = sealed_json.decode(content, _Record)
        if record.name != name:
            raise msgspec.DecodeError(f"it holds the mixture {record.name}")
        for member in record.tasks:
            check_name(member.name)
        return MixtureRules(name, {each.name: rate_from_data(each.rate) for each in record.tasks})
    except (msgspec.DecodeError, UnicodeDecodeError, SpecError) as error:
        raise CacheError(f"{path} is damaged: {error}\nRun `seqmill build` again.") from None


def list_mixtures(layout: Layout) -> list[str]:
    folder = layout.own_path(_FOLDER)
    paths = [file.path for file in storage.list_files(folder, recursive=True)]
    return sorted(
        path.removeprefix(folder + "/").removesuffix(_SUFFIX).replace("/", ":")
        for path in paths
        if path.endswith(_SUFFIX)
    )
