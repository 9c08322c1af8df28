"""What the reader will deliver of a mixture, and what must be said beside those figures."""

from collections.abc import Iterator, Mapping
from typing import Any

from msgspec import Struct

from seqmill.converters import DecoderFeatureConverter
from seqmill.inspecting.wording import amount, listed
from seqmill.reading.columns import common_features
from seqmill.reading.forecast import Forecast, Spending
from seqmill.reading.shares import Selection, TaskShare
from seqmill.reading.too_long import TooLong

_FATES = {"drop": "dropped", "split": "split"}


class Reading(Struct, frozen=True):
    """The settings of a read that decide what it delivers."""

    lengths: dict[str, int] = {}
    too_long: TooLong | None = None
    language_model: bool = False  # whether its converter is one for a language model

    @property
    def fate(self) -> str:
        """Of an example that is too long."""
        if self.language_model and not self.too_long and list(self.lengths) == ["targets"]:
            return "split, as for a language model"
        return _FATES.get(str(self.too_long), "trimmed")

    def forecast(self, selection: Selection, split: str) -> Forecast:
        converter = DecoderFeatureConverter() if self.language_model else None
        splits_one = self.too_long == "split" and len(self.lengths) > 1
        too_long: Any = {"targets": "split"} if splits_one else self.too_long
        return Forecast(selection, split, self.lengths, converter, too_long)


class LaterPhase(Struct, frozen=True):
    after_tokens: int
    tasks: list[TaskShare]


class MixtureSummary(Struct, frozen=True):
    split: str
    tasks: list[TaskShare] = []  # at the start
    later_phases: list[LaterPhase] = []
    spending: dict[str, Spending] = {}  # of the budget, by task, over all phases
    notes: list[str] = []
    problem: str | None = None  # why the mixture cannot be read


def summarize_mixture(
    selection: Selection, split: str, reading: Reading, budget: int | None
) -> MixtureSummary:
    forecast = reading.forecast(selection, split)
    phases = [LaterPhase(*each) for each in forecast.phases()]
    names = {each.task for phase in phases for each in phase.tasks if each.example_share}
    if drawn := [task for name, task in selection.tasks.items() if name in names]:
        common_features(selection.name, drawn)  # refuses what the reader would
    spending = forecast.spend(budget) if budget else {}
    tasks = [each for each in phases[0].tasks if each.task in names]
    notes = [*_on_lengths(reading, forecast.assumed), *_on_tasks(tasks)]
    if budget and len(phases) > 1:
        notes.append("Tokens seen and epochs are of the whole run, over all phases.")
    spent = sum(each.tokens for each in spending.values())
    if budget and spending and spent < budget - len(spending):  # each task's part is rounded
        notes.append(f"The data ends after {spent:,} tokens, before the budget is spent.")
    return MixtureSummary(split, phases[0].tasks, phases[1:], spending, notes)


def _on_lengths(reading: Reading, assumed: Mapping[str, int]) -> Iterator[str]:
    if lengths := reading.lengths:
        yield f"As delivered at {_spelt(lengths)}, with long examples {reading.fate}."
    if list(lengths) == ["targets"] and not (reading.too_long or reading.language_model):
        yield "A language-model converter splits them instead: see that with --language-model."
    if assumed:
        yield f"The lengths {_spelt(assumed)} are assumed. Give yours with --lengths."
    elif not lengths:
        yield "Examples are taken whole. Give --lengths to allow for trimming."


def _on_tasks(tasks: list[TaskShare]) -> Iterator[str]:
    if sampled := [each.task for each in tasks if each.basis == "sampled"]:
        yield f"The read-time steps of {listed(sampled)} were run on a sample, as the reader does."
    if unrun := [each.task for each in tasks if each.basis == "stored"]:
        yield f"This ignores the read-time steps of {listed(unrun)}. Give --spec to run them."
    for each in tasks:
        if each.max_epochs:
            yield f"{each.task} stops at {amount(each.max_epochs)} epochs; others share its part."


def _spelt(lengths: Mapping[str, int]) -> str:
    return ",".join(f"{name}={length}" for name, length in lengths.items())
