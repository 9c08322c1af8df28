"""The text that a vocabulary learns from, and how much of it each task has."""

import collections
import dataclasses
import re
from collections.abc import Iterable, Iterator

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from seqmill.building.job import Job
from seqmill.building.processing import UnitReport
from seqmill.building.units import Unit
from seqmill.columns.batch import Batch
from seqmill.columns.casting import TEXT
from seqmill.columns.ledger import Ledger
from seqmill.columns.nested import with_paths
from seqmill.errors import DataError
from seqmill.hashing import Hashes, mix, salt_of
from seqmill.learning.passes import UnitReading, check_pass
from seqmill.learning.training_requests import TrainingRequest
from seqmill.spec.task import Task

# At four bytes each, this stays below the length at which SentencePiece silently skips a sentence.
LONGEST_CHARACTERS = 512

_UP_TO_A_SPACE = re.compile(
    rf".{{1,{LONGEST_CHARACTERS}}}(?:\s|\Z)|.{{{LONGEST_CHARACTERS}}}", re.DOTALL
)


@dataclasses.dataclass(frozen=True)
class TextReport:
    unit: UnitReport
    text_bytes: int


class UnitTexts:
    """A unit's texts, with hashes of their places. `report` is whole once they are taken."""

    def __init__(self, job: Job, goal: TrainingRequest, unit: Unit) -> None:
        self._features = goal.features[unit.task]
        self._reading = UnitReading(job, unit, self._as_text)
        self._task = unit.task
        self._text_bytes = 0

    def __iter__(self) -> Iterator[tuple[pa.Array, Hashes]]:
        for batch in self._reading:
            for name in self._features:
                texts = pc.fill_null(batch.columns[name], "")
                self._text_bytes += int(byte_lengths(texts).sum())
                yield texts, mix(batch.identities, salt_of(self._task, name))

    @property
    def report(self) -> TextReport:
        return TextReport(self._reading.report, self._text_bytes)

    def _as_text(self, task: Task, batch: Batch, ledger: Ledger) -> Batch:
        batch = with_paths(batch, self._features)
        for name in self._features:
            is_optional = not task.stored_features[name].required
            batch = ledger.require(batch, {name: TEXT}, nullable=is_optional)
        return batch


def measure_unit(job: Job, goal: TrainingRequest, unit: Unit) -> TextReport:
    texts = UnitTexts(job, goal, unit)
    collections.deque(texts, maxlen=0)
    return texts.report


@dataclasses.dataclass(frozen=True)
class TextSizes:
    reports: dict[str, list[UnitReport]]  # by task
    text_bytes: dict[str, int]
    weights: dict[str, float]  # of a byte of each task, where one of the largest task weighs 1

    def check(self, job: Job, goal: TrainingRequest) -> None:
        for task, reports in self.reports.items():
            check_pass(job, task, reports)
        if not any(self.text_bytes.values()):
            raise no_text(goal)


def take_census(goal: TrainingRequest, text_reports: Iterable[TextReport]) -> TextSizes:
    reports: dict[str, list[UnitReport]] = {task: [] for task in goal.features}
    sizes = dict.fromkeys(goal.features, 0)
    for report in text_reports:
        reports[report.unit.task].append(report.unit)
        sizes[report.unit.task] += report.text_bytes
    largest, exponent = max(sizes.values()), 1 / goal.training.temperature - 1
    weights = {task: (size / largest) ** exponent if size else 0 for task, size in sizes.items()}
    return TextSizes(reports, sizes, weights)


def no_text(goal: TrainingRequest) -> DataError:
    return DataError(
        f"{goal.title}: its tasks have no text to learn from.\n"
        "Check their files and preprocessors, and the `features` under `train`."
    )


def byte_lengths(texts: pa.Array) -> np.ndarray:
    return pc.binary_length(texts).to_numpy()


def unit_interval(hashes: Hashes) -> np.ndarray:
    """Numbers spread evenly from 0 up to, but never reaching, 1."""
    return (hashes >> np.uint64(11)) / 2.0**53


def cut_long(texts: pa.Array) -> tuple[pa.Array, np.ndarray, np.ndarray]:
    """The texts with long ones cut up, at spaces if they have any. The order is not kept.

    Also gives the row that each part came from, and its number there.
    """
    is_long = byte_lengths(texts) > LONGEST_CHARACTERS
    short, long = np.flatnonzero(~is_long), np.flatnonzero(is_long)
    if not len(long):
        return texts, short, np.zeros_like(short)
    parts = pa.array(map(_UP_TO_A_SPACE.findall, texts.take(long).to_pylist()), pa.list_(TEXT))
    parents = parts.value_parent_indices().to_numpy()
    numbers = np.arange(len(parents)) - parts.offsets.to_numpy()[parents]
    return (
        pa.concat_arrays([texts.take(short), parts.values]),
        np.concatenate([short, long[parents]]),
        np.concatenate([np.zeros_like(short), numbers]),
    )
