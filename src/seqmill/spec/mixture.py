"""A mixture: tasks and other mixtures, each with a rate."""

import dataclasses
import numbers
from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Any, get_args

from seqmill.cache.layout import check_name
from seqmill.cache.mixtures import MixtureRules, PhaseRules
from seqmill.cache.rates import Rate, Unit, as_rate, is_single_rate, parse_tokens
from seqmill.errors import SpecError, naming, unknown
from seqmill.spec.readable import Readable

if TYPE_CHECKING:
    from seqmill.spec.registry import Spec

__all__ = ["Mixture"]

_MOST_EPOCHS = 10**9


@dataclasses.dataclass(init=False)
class Mixture(MixtureRules, Readable):
    """Each of `tasks` is a name, `(name, rate)` or `{"name": ..., "rate": ..., "max_epochs": ...}`.

    Entries without a rate take `default_rate`. If no rate is given at all, the rates are equal.
    Each of `phases` is `{"after_tokens": ..., "rates": ...}`.
    """

    # The first spec that it was added to, which says what those names mean.
    spec: "Spec | None" = dataclasses.field(default=None, compare=False, repr=False)

    def __init__(
        self,
        name: str,
        tasks: Iterable[Any],
        default_rate: Any = None,
        *,
        shares_of: Unit | None = None,
        phases: Iterable[Mapping[str, Any]] | None = None,
    ) -> None:
        check_name(name)
        self.name, self.shares_of, self.spec = name, shares_of, None
        with naming(f"mixture {name}"):
            if shares_of not in (None, *get_args(Unit)):
                raise unknown("`shares_of`:", str(shares_of), get_args(Unit))
            entries = list(map(_entry, _listed(tasks, "tasks", "[a, {name: b, rate: 2}]")))
            self.rates = _rates_by_member([each[:2] for each in entries], default_rate)
            self.max_epochs = {member: limit for member, _, limit in entries if limit}
            self.phases = []
            for phase in _listed(phases or (), "phases", "[{after_tokens: 9B, rates: {a: 2}}]"):
                with naming(f"phase {len(self.phases) + 1}"):
                    self.phases.append(self._next_phase(phase))

    def _next_phase(self, phase: Any) -> PhaseRules:
        keys = ["after_tokens", "rates"]
        for key in phase.keys() - keys if isinstance(phase, Mapping) else ():
            raise unknown("key", str(key), keys)
        if not isinstance(phase, Mapping) or len(phase) < len(keys):
            raise SpecError("expected {after_tokens: ..., rates: ...}.")
        after, rates = parse_tokens(phase["after_tokens"]), phase["rates"]
        if self.phases and after <= self.phases[-1].after_tokens:
            raise SpecError(
                "`after_tokens` counts from the start of the run, so it must be above that of the "
                "phase before."
            )
        if is_single_rate(rates):
            rates = dict.fromkeys(self.rates, rates)
        for name in rates.keys() - self.rates.keys():
            raise unknown("entry in `rates`:", str(name), self.rates)
        return PhaseRules(after, {name: as_rate(rate) for name, rate in rates.items()})


def _listed(given: Any, key: str, example: str) -> Iterable[Any]:
    if isinstance(given, str | Mapping) or not isinstance(given, Iterable):
        raise SpecError(f"`{key}` must be a list, such as {example}.")
    return given


def _rates_by_member(entries: list[tuple[str, Any]], default_rate: Any) -> dict[str, Rate]:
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


def _entry(entry: Any) -> tuple[str, Any, float | None]:
    member, rate, limit = entry, None, None
    if isinstance(entry, Mapping):
        keys = ["name", "rate", "max_epochs"]
        for key in entry.keys() - keys:
            raise unknown("key", str(key), keys)
        member, rate, limit = map(entry.get, keys)
    elif isinstance(entry, tuple | list) and len(entry) == 2:
        member, rate = entry
    name = getattr(member, "name", member)  # a Task or Mixture stands for its name
    if not isinstance(name, str):
        raise SpecError("each of `tasks` must be a name, (name, rate) or {name: ..., rate: ...}.")
    check_name(name)
    is_number = isinstance(limit, numbers.Real) and not isinstance(limit, bool)
    if limit is not None and not (is_number and 0 < limit <= _MOST_EPOCHS):
        raise SpecError(f"{name} has `max_epochs` {limit!r}. Give a number above 0, up to 1e9.")
    return name, rate, limit and float(limit)
