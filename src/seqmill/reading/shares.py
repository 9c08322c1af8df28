"""Works out each task's rate and share from a mixture's rules and the cache's counts."""

import dataclasses
import math
from collections.abc import Callable, Mapping
from typing import Any

from seqmill.cache.mixtures import MixtureRules, walk
from seqmill.cache.rates import CountRate, as_rate, checked_number
from seqmill.errors import SeqmillError, SpecError, naming, unknown
from seqmill.reading.cached_task import CachedTask
from seqmill.user_code.loading import describe_exception, function_name


@dataclasses.dataclass(frozen=True)
class TaskShare:
    """One task's part in one split of a mixture. Without that split, its shares are 0."""

    task: str
    has_split: bool
    examples: int
    tokens: int  # as stored: before read-time steps and trimming, and without the final EOS
    rate: float
    example_share: float
    token_share: float  # of stored tokens, so only a guide if `has_steps`
    has_steps: bool


@dataclasses.dataclass(frozen=True)
class Member:
    """What a rate function is given: a task, or a nested mixture, with the cache's counts."""

    name: str
    tasks: list[CachedTask]
    split_read: str

    def num_examples(self, split: str = "train") -> int:
        return sum(task.num_examples(self._counted(task, split)) for task in self.tasks)

    def num_tokens(self, split: str = "train") -> int:
        return sum(task.num_tokens(self._counted(task, split)) for task in self.tasks)

    def get_cached_stats(self, split: str = "train") -> dict[str, int]:
        """The counts under the names that seqio gives them."""
        stats = {"examples": self.num_examples(split)}
        for task in self.tasks:
            info = task.manifest.splits.get(self._counted(task, split))
            for name, counts in info.counts.features.items() if info else ():
                total, longest = f"{name}_tokens", f"{name}_max_tokens"
                stats[total] = stats.get(total, 0) + counts.plain_tokens
                stats[longest] = max(stats.get(longest, 0), counts.plain_longest)
        return stats

    @property
    def cache_dir(self) -> str:
        """seqio's rate functions look here to tell whether there are counts."""
        return self.tasks[0].layout.task_folder(self.name)

    def _counted(self, task: CachedTask, split: str) -> str:
        # A task that has only a test split would otherwise get rate 0, and vanish from it.
        return split if split in task.splits else self.split_read

    def __getattr__(self, attribute: str) -> Any:
        """The rest of the task's definition, such as `output_features`."""
        tasks = vars(self).get("tasks", ())
        if len(tasks) == 1 and hasattr(tasks[0].definition, attribute):
            return getattr(tasks[0].definition, attribute)
        raise AttributeError(attribute)


@dataclasses.dataclass(frozen=True)
class Selection:
    """A task or mixture, with everything that it draws from."""

    name: str
    tasks: Mapping[str, CachedTask]
    mixtures: Mapping[str, MixtureRules]

    @property
    def is_mixture(self) -> bool:
        return self.name in self.mixtures

    @property
    def splits(self) -> set[str]:
        return {each for task in self.tasks.values() for each in task.splits}

    def check_split(self, split: str) -> None:
        if split not in self.splits:
            raise unknown(f"split of {self.name}:", split, self.splits)

    def with_rates(self, rates: Any) -> "Selection":
        """Takes other rates by the names of members, or one rule for all of the mixture's own."""
        if rates is None:
            return self
        if not self.is_mixture:
            raise SpecError(f"{self.name} is a task, and only a mixture takes `rates`.")
        if not isinstance(rates, Mapping) or isinstance(rates.get("by"), str):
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
                new = {name: as_rate(rates.get(name, old)) for name, old in each.rates.items()}
            replaced[each.name] = MixtureRules(each.name, new)
        return dataclasses.replace(self, mixtures=replaced)

    def shares(self, split: str) -> list[TaskShare]:
        rates = self._leaf_rates(split)
        drawn = {name: rates[name] for name, task in self.tasks.items() if task.num_examples(split)}
        example_shares = _normalized(drawn)
        token_shares = _normalized(
            {
                name: share * task.num_tokens(split) / task.num_examples(split)
                for name, share in example_shares.items()
                for task in [self.tasks[name]]
            }
        )
        return [
            TaskShare(
                task=name,
                has_split=split in task.splits,
                examples=task.num_examples(split),
                tokens=task.num_tokens(split),
                rate=rates[name],
                example_share=example_shares.get(name, 0.0),
                token_share=token_shares.get(name, 0.0),
                has_steps=bool(task.manifest.token_preprocessors),
            )
            for name, task in self.tasks.items()
        ]

    def _leaf_rates(self, split: str) -> dict[str, float]:
        """A nested task gets its parent's rate times its share there, summed over all paths."""
        leaves: dict[str, dict[str, float]] = {name: {name: 1.0} for name in self.tasks}
        splits = self.splits
        for name in walk(self.name, self.mixtures):
            if name not in self.mixtures:
                continue
            rates: dict[str, float] = {}
            for member, rule in self.mixtures[name].rates.items():
                counted = Member(member, [self.tasks[leaf] for leaf in leaves[member]], split)
                with naming(f"mixture {name}, member {member}"):
                    if isinstance(rule, CountRate) and rule.split not in {"train", *splits}:
                        raise unknown("split to count:", rule.split, splits)
                    rate = checked_number(_applied(rule, counted) if callable(rule) else rule)
                for leaf, share in _normalized(leaves[member]).items():
                    rates[leaf] = rates.get(leaf, 0.0) + rate * share
            leaves[name] = rates
        return leaves[self.name]


def _applied(rule: Callable[[Member], float], member: Member) -> float:
    try:
        return rule(member)
    except SeqmillError:
        raise
    except Exception as error:
        raise SpecError(f"{function_name(rule)} raised {describe_exception(error)}") from error


def _normalized(weights: Mapping[str, float]) -> dict[str, float]:
    total = math.fsum(weights.values())
    return {name: weight / total if total else 0.0 for name, weight in weights.items()}
