"""The mixtures that a cache records: one file each, holding rules and never counts."""

from collections.abc import Iterable
from typing import Any

import msgspec

from seqmill import storage
from seqmill.cache import sealed_json
from seqmill.cache.layout import Layout, check_name
from seqmill.errors import CacheError, SpecError
from seqmill.spec.mixture import Mixture
from seqmill.spec.rates import rate_from_data, rate_to_data

__all__ = ["forget_mixture", "list_mixtures", "read_mixture", "record_mixtures"]

_FOLDER = "mixtures"
_SUFFIX = ".json"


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


def record_mixtures(layout: Layout, mixtures: Iterable[Mixture]) -> None:
    """Writes the mixtures that are new or have changed."""
    for mixture in mixtures:
        members = [_Member(name, rate_to_data(rate)) for name, rate in mixture.rates.items()]
        content = sealed_json.encode(_Record(mixture.name, members))
        path = _path(layout, mixture.name)
        if _content(path) != content:
            storage.write(path, content)


def forget_mixture(layout: Layout, name: str) -> None:
    storage.remove(_path(layout, name))


def read_mixture(layout: Layout, name: str) -> Mixture | None:
    path = _path(layout, name)
    if (content := _content(path)) is None:
        return None
    try:
        record = sealed_json.decode(content, _Record)
        if record.name != name:
            raise msgspec.DecodeError(f"it holds the mixture {record.name}")
        return Mixture(name, [(each.name, rate_from_data(each.rate)) for each in record.tasks])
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
