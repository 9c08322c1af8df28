"""A task or mixture with all that it draws from, and the part that each task has in it."""

import dataclasses
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from seqmill.cache.mixtures import MixtureRules
from seqmill.cache.rates import as_rate, is_single_rate
from seqmill.errors import SpecError, naming, unknown
from seqmill.reading.cached_task import CachedTask
from seqmill.reading.delivery import Basis

if TYPE_CHECKING:
    from seqmill.reading.catalog import Catalog


@dataclasses.dataclass(frozen=True)
class TaskShare:
    """One task's part in one split of a mixture. Without that split, its shares are 0."""

    task: str
    has_split: bool
    examples: int  # as stored
    tokens: int  # as stored, without the final EOS
    rate: float
    example_share: float  # of what the reader delivers, like all that follows
    token_share: float
    has_steps: bool
    delivered_examples: int  # in one epoch
    delivered_tokens: int  # with EOS, without padding
    basis: Basis
    max_epochs: float | None
    assumed_lengths: dict[str, int]  # those that a step needs, and that the caller did not give


@dataclasses.dataclass(frozen=True)
class Selection:
    name: str
    tasks: Mapping[str, CachedTask]
    mixtures: Mapping[str, MixtureRules]
    catalog: "Catalog | None" = None  # where other tasks are found, such as a saved state names

    @property
    def is_mixture(self) -> bool:
        return self.name in self.mixtures

    @property
    def splits(self) -> set[str]:
        return {each for task in self.tasks.values() for each in task.splits}

    def check_split(self, split: str) -> None:
        if split not in self.splits:
            raise unknown(f"split of {self.name}:", split, self.splits)

    def with_tasks(self, tasks: Mapping[str, CachedTask]) -> "Selection":
        """The same, with other builds of some tasks."""
        return dataclasses.replace(self, tasks={**self.tasks, **tasks})

    def with_rates(self, rates: Any) -> "Selection":
        """Takes other rates by the names of members, or one rule for all of the mixture's own."""
        if rates is None:
            return self
        if not self.is_mixture:
            raise SpecError(f"{self.name} is a task, and only a mixture takes `rates`.")
        if is_single_rate(rates):
            rates = dict.fromkeys(self.mixtures[self.name].rates, as_rate(rates))
            changed = [self.mixtures[self.name]]
        else:
            changed = list(self.mixtures.values())
        members = {member for mixture in changed for member in mixture.rates}
        for name in rates.keys() - members:
            raise unknown(f"member of mixture {self.name} in `rates`:", str(name), members)
        replaced = dict(self.mixtures)
        for each in changed:
            with naming(f"mixture {each.name}"):
                own = {name: as_rate(rates[name]) for name in each.rates if name in rates}
            replaced[each.name] = each.with_rates(own)
        return dataclasses.replace(self, mixtures=replaced)
