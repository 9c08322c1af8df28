"""A mixture: tasks and other mixtures, each with a rate."""

import dataclasses
from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Any

from seqmill.cache.layout import check_name
from seqmill.cache.mixtures import MixtureRules
from seqmill.cache.rates import Rate, as_rate
from seqmill.errors import SpecError, naming, unknown
from seqmill.spec.readable import Readable

if TYPE_CHECKING:
    from seqmill.spec.registry import Spec

__all__ = ["Mixture"]


@dataclasses.dataclass(init=False)
class Mixture(MixtureRules, Readable):
    """Each of `tasks` is a name, `(name, rate)` or `{"name": ..., "rate": ...}`.

    Entries without a rate take `default_rate`. If no rate is given at all, the rates are equal.
    """

    # The first spec that it was added to, which says what those names mean.
    spec: "Spec | None" = dataclasses.field(compare=False, repr=False)

    def __init__(self, name: str, tasks: Iterable[Any], default_rate: Any = None) -> None:
        check_name(name)
        self.name, self.spec = name, None
        with naming(f"mixture {name}"):
            self.rates = _rates_by_member(tasks, default_rate)


def _rates_by_member(tasks: Iterable[Any], default_rate: Any) -> dict[str, Rate]:
    if isinstance(tasks, str | Mapping) or not isinstance(tasks, Iterable):
        raise SpecError("`tasks` must be a list, such as [a, {name: b, rate: 2}].")
    entries = [_name_and_rate(entry) for entry in tasks]
    if not entries:
        raise SpecError("`tasks` is empty. List a task.")
    if default_rate is None and all(rate is None for _, rate in entries):
        default_rate = 1.0
    default = None if default_rate is None else as_rate(default_rate)
    rates: dict[str, Rate] = {}
    for name, given in entries:
        if name in rates:
            raise SpecError(f"{name} is listed twice. List it once, with the rate that you want.")
        rate = default if given is None else as_rate(given)
        if rate is None:
            raise SpecError(f"{name} has no rate. Give it one, or set `default_rate`.")
        rates[name] = rate
    return rates


def _name_and_rate(entry: Any) -> tuple[str, Any]:
    member, rate = entry, None
    if isinstance(entry, Mapping):
        for key in entry.keys() - {"name", "rate"}:
            raise unknown("key", str(key), ["name", "rate"])
        member, rate = entry.get("name"), entry.get("rate")
    elif isinstance(entry, tuple | list) and len(entry) == 2:
        member, rate = entry
    name = getattr(member, "name", member)  # a Task or Mixture stands for its name
    if not isinstance(name, str):
        raise SpecError("each of `tasks` must be a name, (name, rate) or {name: ..., rate: ...}.")
    check_name(name)
    return name, rate
