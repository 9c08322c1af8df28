"""What a read will deliver, worked out as the reader does it, but without reading."""

import dataclasses
import math
from collections.abc import Mapping
from typing import NamedTuple

from msgspec import Struct

from seqmill.converters import FeatureConverter
from seqmill.errors import DataError, SpecError
from seqmill.reading.cached_task import CachedTask
from seqmill.reading.delivery import Basis, Delivery, as_stored, deliveries
from seqmill.reading.phases import Rater, normalized
from seqmill.reading.settings import ReadSettings
from seqmill.reading.shares import Selection, TaskShare
from seqmill.reading.task_examples import ExampleMaker
from seqmill.reading.task_read import maker_for
from seqmill.reading.too_long import TooLong

_ASSUMED_LENGTHS = (512, 128, 32)  # the first at which the steps work; sentinels may be few


class PhaseShares(NamedTuple):
    after_tokens: int
    tasks: list[TaskShare]


class Spending(Struct, frozen=True):
    """One task's part of a budget. Tokens are as delivered: with EOS, without padding."""

    tokens: int
    epochs: float
    basis: Basis


class Forecast:
    """A feature without a length stays whole, unless a step needs one: see `assumed`."""

    def __init__(
        self,
        selection: Selection,
        split: str = "train",
        lengths: Mapping[str, int] | None = None,
        feature_converter: FeatureConverter | None = None,
        too_long: TooLong | Mapping[str, TooLong] | None = None,
    ) -> None:
        self._selection, self._split = selection, split
        asked = ReadSettings(
            lengths, feature_converter=feature_converter, batch_size=1, too_long=too_long
        )
        tasks = selection.tasks.values()
        stepped = [task for task in tasks if task.manifest.token_preprocessors and _has_code(task)]
        missing = {name for task in stepped for name in task.manifest.features} - {*asked.lengths}
        attempts: list[dict[str, int]] = [{}]
        attempts += [dict.fromkeys(sorted(missing), n) for n in _ASSUMED_LENGTHS if missing]
        errors = []
        for self.assumed in attempts:
            self.lengths = asked.lengths | self.assumed
            self._use(dataclasses.replace(asked, sequence_length=self.lengths))
            try:
                for task in stepped:
                    self._delivered(task, split)
                break
            except (SpecError, DataError) as error:
                errors.append(error)
        else:
            raise errors[bool(missing)]
        self._rater = Rater(selection, split, self._delivered)

    def shares(self) -> list[TaskShare]:
        """Each task's part at the start, including the tasks that lack the split."""
        return self._shares_after(0)

    def phases(self) -> list[PhaseShares]:
        return [PhaseShares(each, self._shares_after(each)) for each in self._rater.phase_starts()]

    def spend(self, budget: int) -> dict[str, Spending]:
        """What a run of so many tokens takes from each task that is drawn in some phase."""
        phases = self.phases()
        drawn = {each.task: each for phase in phases for each in phase.tasks if each.token_share}
        epoch = {name: self._delivery(name).tokens for name in drawn}
        left = {name: epoch[name] * (each.max_epochs or math.inf) for name, each in drawn.items()}
        spent, done = dict.fromkeys(drawn, 0.0), 0.0
        for phase, end in zip(phases, [*(p.after_tokens for p in phases[1:]), budget], strict=True):
            shares = {each.task: each.token_share for each in phase.tasks if each.token_share}
            while shares := normalized({name: shares[name] for name in shares if left[name] > 0}):
                first = min(shares, key=lambda name: left[name] / shares[name])  # to run out
                until_then, until_end = left[first] / shares[first], min(end, budget) - done
                step = max(0, min(until_then, until_end))
                for name, share in shares.items():
                    spent[name] += step * share
                    left[name] -= step * share
                done += step
                if until_end <= until_then:
                    break
                left[first] = 0
        return {
            name: Spending(round(tokens), tokens / epoch[name], drawn[name].basis)
            for name, tokens in spent.items()
        }

    def _use(self, settings: ReadSettings) -> None:
        def maker_of(task: CachedTask) -> ExampleMaker:
            maker = maker_for(task, settings)
            maker.allow_trimming(self.assumed)  # a length that nobody asked for is no mistake
            return maker

        self._known = deliveries(maker_of, len(self._selection.tasks))

    def _delivered(self, task: CachedTask, split: str) -> Delivery:
        return (self._known if _has_code(task) else as_stored)(task, split)

    def _delivery(self, name: str) -> Delivery:
        return self._delivered(self._selection.tasks[name], self._split)

    def _shares_after(self, tokens: int) -> list[TaskShare]:
        rater, split = self._rater, self._split
        rates, limits = rater.rates(tokens), rater.max_epochs()
        of_examples, of_tokens = rater.shares(rates, "examples"), rater.shares(rates, "tokens")
        return [
            TaskShare(
                task=name,
                has_split=split in task.splits,
                examples=task.num_examples(split),
                tokens=task.num_tokens(split),
                rate=rates.of[name],
                example_share=of_examples.get(name, 0.0),
                token_share=of_tokens.get(name, 0.0),
                has_steps=bool(task.manifest.token_preprocessors),
                delivered_examples=round(self._delivery(name).examples),
                delivered_tokens=round(self._delivery(name).tokens),
                basis=self._delivery(name).basis,
                max_epochs=limits.get(name),
                assumed_lengths=self.assumed,
            )
            for name, task in self._selection.tasks.items()
        ]


def _has_code(task: CachedTask) -> bool:
    steps = task.manifest.token_preprocessors
    return task.definition is not None or all(step.built_in for step in steps)
