"""Works out each task's rate, in each phase of a mixture, from the rules and the deliveries."""

import dataclasses
import math
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

from seqmill.cache.mixtures import MixtureRules, walk
from seqmill.cache.rates import CountRate, Rate, Unit, checked_number
from seqmill.errors import SeqmillError, SpecError, naming, unknown
from seqmill.reading.cached_task import CachedTask
from seqmill.reading.delivery import Delivered, Delivery, as_stored
from seqmill.reading.shares import Selection
from seqmill.user_code.loading import describe_exception, function_name


@dataclasses.dataclass(frozen=True)
class Member:
    """What a rate function is given: a task, or a nested mixture, with its counts."""

    name: str
    tasks: list[CachedTask]
    split_read: str
    delivered: Delivered

    def num_examples(self, split: str = "train") -> float:
        return sum(each.examples for each in self._deliveries(split))

    def num_tokens(self, split: str = "train") -> float:
        return sum(each.tokens for each in self._deliveries(split))

    def get_cached_stats(self, split: str = "train") -> dict[str, int]:
        """The stored counts, under the names that seqio gives them."""
        stats = {"examples": 0}
        for task in self.tasks:
            if info := task.manifest.splits.get(self._counted(task, split)):
                stats["examples"] += info.counts.examples
                for name, counts in info.counts.features.items():
                    total, longest = f"{name}_tokens", f"{name}_max_tokens"
                    stats[total] = stats.get(total, 0) + counts.plain_tokens
                    stats[longest] = max(stats.get(longest, 0), counts.plain_longest)
        return stats

    @property
    def cache_dir(self) -> str:
        """seqio's rate functions look here to tell whether there are counts."""
        return self.tasks[0].layout.task_folder(self.name)

    def _deliveries(self, split: str) -> list[Delivery]:
        return [self.delivered(task, self._counted(task, split)) for task in self.tasks]

    def _counted(self, task: CachedTask, split: str) -> str:
        # A task that has only a test split would otherwise get rate 0, and vanish from it.
        return split if split in task.splits else self.split_read

    def __getattr__(self, attribute: str) -> Any:
        """The rest of the task's definition, such as `output_features`."""
        tasks = vars(self).get("tasks", ())
        if len(tasks) == 1 and hasattr(tasks[0].definition, attribute):
            return getattr(tasks[0].definition, attribute)
        raise AttributeError(attribute)


class Weights(NamedTuple):
    """How much of each task comes, relative to the others."""

    unit: Unit
    of: dict[str, float]
    # Tasks whose shares among themselves were stated in tokens. No task is in two of these groups.
    token_groups: tuple[frozenset[str], ...] = ()


class Rater:
    """Applies the rules of a selection to one split."""

    def __init__(self, selection: Selection, split: str, delivered: Delivered) -> None:
        self._selection, self._split, self._delivered = selection, split, delivered
        self._splits = selection.splits
        names = walk(selection.name, selection.mixtures)
        self._mixtures = [selection.mixtures[name] for name in names if name in selection.mixtures]

    def phase_starts(self) -> list[int]:
        """The numbers of tokens after which any mixture takes other rates, and 0."""
        return sorted({0, *(each.after_tokens for mix in self._mixtures for each in mix.phases)})

    def max_epochs(self) -> dict[str, float]:
        """A limit on a nested mixture holds for each of its tasks. Of several, the lowest holds."""
        limits: dict[str, float] = {}
        for mixture in self._mixtures:
            for member, limit in mixture.max_epochs.items():
                for name in walk(member, self._selection.mixtures):
                    limits[name] = min(limit, limits.get(name, limit))
        return limits

    def rates(self, tokens: int) -> Weights:
        """The rates that hold after so many tokens.

        A nested task gets its parent's rate times its share there, summed over all paths.
        """
        below = {name: Weights("examples", {name: 1.0}) for name in self._selection.tasks}
        for mixture in self._mixtures:
            rules = mixture.rates_after(tokens)
            units = mixture.units(rules)
            unit: Unit = "examples" if "examples" in units.values() else "tokens"
            rates: dict[str, float] = {}
            groups: list[frozenset[str]] = []
            in_tokens: set[str] = set()
            for member, rule in rules.items():
                rate = self._rate(mixture, member, rule, below[member])
                inner = below[member].of
                if len(inner) > 1:
                    inner = normalized(self.convert(below[member], units[member]))
                else:
                    inner = normalized(inner)
                if rate and units[member] == "tokens":
                    in_tokens |= {leaf for leaf, part in inner.items() if part}
                elif rate:
                    groups += below[member].token_groups
                own = Weights(units[member], {leaf: rate * part for leaf, part in inner.items()})
                for leaf, part in self.convert(own, unit).items():
                    rates[leaf] = rates.get(leaf, 0.0) + part
            below[mixture.name] = Weights(unit, rates, _disjoint([*groups, frozenset(in_tokens)]))
        return below[self._selection.name]

    def shares(self, rates: Weights, unit: Unit) -> dict[str, float]:
        """The share of each task that has examples in the split, and a rate above 0."""
        tasks, split = self._selection.tasks, self._split
        drawn = {name: rates.of[name] for name, task in tasks.items() if task.num_examples(split)}
        shares = normalized(self.convert(Weights(rates.unit, drawn), unit))
        return {name: share for name, share in shares.items() if share}

    def token_groups(self, rates: Weights) -> list[dict[str, float]]:
        """The shares of tokens within each group in which several tasks are drawn."""
        drawn, groups = self.shares(rates, "examples"), []
        for group in rates.token_groups:
            own = Weights("examples", {name: drawn[name] for name in drawn if name in group})
            if len(own.of) > 1:
                groups.append(normalized(self.convert(own, "tokens")))
        return groups

    def convert(self, weights: Weights, unit: Unit) -> dict[str, float]:
        if weights.unit == unit:
            return weights.of
        converted = {}
        for name, weight in weights.of.items():
            task = self._selection.tasks[name]
            # As in seqio, a task that lacks the split still takes its part of a nested mixture.
            split = next((each for each in (self._split, *task.splits) if each in task.splits), "")
            size = self._delivered(task, split).tokens_per_example if weight else 0.0
            converted[name] = weight * size if unit == "tokens" or not size else weight / size
        return converted

    def _rate(self, mixture: MixtureRules, member: str, rule: Rate, below: Weights) -> float:
        is_stored = isinstance(rule, CountRate) and rule.stored
        tasks = [self._selection.tasks[leaf] for leaf in below.of]
        counted = Member(member, tasks, self._split, as_stored if is_stored else self._delivered)
        with naming(f"mixture {mixture.name}, member {member}"):
            if isinstance(rule, CountRate) and rule.split not in {"train", *self._splits}:
                raise unknown("split to count:", rule.split, self._splits)
            return checked_number(_applied(rule, counted) if callable(rule) else rule)


def _disjoint(groups: list[frozenset[str]]) -> tuple[frozenset[str], ...]:
    """Joins the groups that have a task in common."""
    joined: list[frozenset[str]] = []
    for group in filter(None, groups):
        overlapping = [each for each in joined if each & group]
        joined = [each for each in joined if not each & group] + [group.union(*overlapping)]
    return tuple(joined)


def _applied(rule: Callable[[Member], float], member: Member) -> float:
    try:
        return rule(member)
    except SeqmillError:
        raise
    except Exception as error:
        raise SpecError(f"{function_name(rule)} raised {describe_exception(error)}") from error


def normalized(weights: Mapping[str, float]) -> dict[str, float]:
    total = math.fsum(weights.values())
    return {name: weight / total if total else 0.0 for name, weight in weights.items()}
