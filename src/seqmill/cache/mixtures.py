"""The mixtures that a cache records: one file each, holding rules and never counts."""

import dataclasses
from collections.abc import Iterable, Mapping
from typing import Annotated, Any, NamedTuple

import msgspec

from seqmill import storage
from seqmill.cache import sealed_json
from seqmill.cache.layout import Layout, check_name
from seqmill.cache.rates import CountRate, Rate, Unit, rate_from_data, rate_to_data
from seqmill.errors import CacheError, SpecError

MOST_NESTED = 50

_FOLDER = "mixtures"
_SUFFIX = ".json"
_VERSION = 2


class PhaseRules(NamedTuple):
    after_tokens: int
    rates: dict[str, Rate]  # of the members whose rates change then


@dataclasses.dataclass
class MixtureRules:
    """A mixture as a reader needs it, whether it comes from a cache or from a spec."""

    name: str
    rates: dict[str, Rate]  # by the name of each task or nested mixture
    shares_of: Unit | None = None  # what a plain number, or a function's result, is a share of
    max_epochs: dict[str, float] = dataclasses.field(default_factory=dict)  # by member
    phases: list[PhaseRules] = dataclasses.field(default_factory=list)

    def rates_after(self, tokens: int) -> dict[str, Rate]:
        rates = dict(self.rates)
        for phase in self.phases:
            rates |= phase.rates if phase.after_tokens <= tokens else {}
        return rates

    def every_rate(self) -> list[Rate]:
        return [*self.rates.values(), *(r for phase in self.phases for r in phase.rates.values())]

    def units(self, rates: Mapping[str, Rate]) -> dict[str, Unit]:
        """What each rate is a share of. Unless `shares_of` says, numbers go by the rules beside."""
        of_rules: dict[str, Unit] = {
            name: "examples" if rate.stored else rate.by
            for name, rate in rates.items()
            if isinstance(rate, CountRate)
        }
        rules = [rate for rate in self.every_rate() if isinstance(rate, CountRate)]
        all_by_tokens = {(rule.by, rule.stored) for rule in rules} == {("tokens", False)}
        of_numbers = self.shares_of or ("tokens" if all_by_tokens else "examples")
        return {name: of_rules.get(name, of_numbers) for name in rates}

    def with_rates(self, rates: Mapping[str, Rate]) -> "MixtureRules":
        """These rates hold in every phase."""
        phases = [PhaseRules(after, own | dict(rates)) for after, own in self.phases]
        changed = self.rates | dict(rates)
        return MixtureRules(self.name, changed, self.shares_of, self.max_epochs, phases)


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


_RateData = float | dict[str, Any]


class _Member(msgspec.Struct, omit_defaults=True):
    name: str
    rate: _RateData
    max_epochs: Annotated[float, msgspec.Meta(gt=0)] | None = None


class _Phase(msgspec.Struct):
    after_tokens: Annotated[int, msgspec.Meta(gt=0)]
    rates: dict[str, _RateData]


class _Record(msgspec.Struct, omit_defaults=True):
    """Version 1 has only `name` and `tasks`. Its readers ignore other keys, and would mix wrongly.

    So version 2, which is written only when needed, lists `members` instead, and they refuse it.
    """

    name: str
    tasks: list[_Member] = []
    format_version: int = 1
    members: list[_Member] = []
    shares_of: Unit | None = None
    phases: list[_Phase] = []


class _Versioned(msgspec.Struct):
    format_version: int = 1


def _record_of(mixture: MixtureRules) -> _Record:
    members = [
        _Member(name, rate_to_data(rate), mixture.max_epochs.get(name))
        for name, rate in mixture.rates.items()
    ]
    if not (mixture.shares_of or mixture.max_epochs or mixture.phases):
        return _Record(mixture.name, members)
    phases = [
        _Phase(after, {name: rate_to_data(rate) for name, rate in rates.items()})
        for after, rates in mixture.phases
    ]
    return _Record(mixture.name, [], _VERSION, members, mixture.shares_of, phases)


def _rules_of(record: _Record) -> MixtureRules:
    members = record.members or record.tasks
    rates = {each.name: rate_from_data(each.rate) for each in members}
    if not rates or any(phase.rates.keys() - rates.keys() for phase in record.phases):
        raise msgspec.DecodeError("its list of tasks is incomplete")
    for name in rates:
        check_name(name)
    phases = [
        PhaseRules(each.after_tokens, {n: rate_from_data(rate) for n, rate in each.rates.items()})
        for each in record.phases
    ]
    limits = {each.name: each.max_epochs for each in members if each.max_epochs}
    return MixtureRules(record.name, rates, record.shares_of, limits, phases)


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
        content = sealed_json.encode(_record_of(mixture))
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
        if msgspec.json.decode(content, type=_Versioned).format_version > _VERSION:
            raise CacheError(f"{path} was written by a later release.\nUpgrade seqmill.")
        record = sealed_json.decode(content, _Record)
        if record.name != name:
            raise msgspec.DecodeError(f"it holds the mixture {record.name}")
        return _rules_of(record)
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
