"""The text that a vocabulary learns from, and how much of it each task has."""

import dataclasses
import re
from collections.abc import Iterable, Iterator, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from seqmill.building.job import Job
from seqmill.building.reports import UnitReport, run_unit
from seqmill.building.unit_runner import UnitRunner
from seqmill.building.units import Unit
from seqmill.columns.batch import Batch
from seqmill.columns.casting import TEXT
from seqmill.columns.ledger import Ledger
from seqmill.columns.nested import with_paths
from seqmill.errors import DataError
from seqmill.hashing import Hashes, mix, salt_of
from seqmill.learning.passes import check_pass
from seqmill.learning.training_requests import TrainingRequest
from seqmill.sources.base import Piece

# SentencePiece silently skips a sentence of over 4,192 bytes, and a character has up to four.
LONGEST_CHARACTERS = 512

_UP_TO_A_SPACE = re.compile(
    rf".{{1,{LONGEST_CHARACTERS}}}(?:\s|\Z)|.{{{LONGEST_CHARACTERS}}}", re.DOTALL
)


@dataclasses.dataclass(frozen=True)
class TextSize:
    """How much text a part of a task has."""

    task: str
    text_bytes: int


def read_texts(
    request: TrainingRequest, runner: UnitRunner, pieces: Sequence[Piece]
) -> Iterator[tuple[pa.Array, Hashes]]:
    """The texts to learn from, with hashes of their places."""
    task = runner.task
    features = {
        column: feature
        for name in request.features[task.name]
        for feature in [task.stored_features[name]]
        for column in filter(None, [feature.prompt, feature.completion or name])
    }

    def as_text(batch: Batch, ledger: Ledger) -> Batch:
        batch = with_paths(batch, features)
        for name, feature in features.items():
            batch = ledger.require(batch, {name: TEXT}, nullable=not feature.required)
        return batch

    for batch in runner.examples(pieces, as_text):
        for name in features:
            texts = pc.fill_null(batch.columns[name], "")
            yield texts, mix(batch.identities, salt_of(task.name, name))


def measure_unit(job: Job, request: TrainingRequest, unit: Unit) -> Iterator[TextSize | UnitReport]:
    def measure(runner: UnitRunner, pieces: Sequence[Piece]) -> list[TextSize]:
        sizes = (byte_lengths(texts).sum() for texts, _ in read_texts(request, runner, pieces))
        return [TextSize(unit.task, int(sum(sizes)))]

    return run_unit(job, unit, measure)


@dataclasses.dataclass(frozen=True)
class TextSizes:
    reports: dict[str, list[UnitReport]]  # by task
    text_bytes: dict[str, int]
    # What a byte of each task counts for, given the temperature. One of the largest task counts 1.
    weights: dict[str, float]

    def check(self, job: Job, request: TrainingRequest) -> None:
        for task, reports in self.reports.items():
            check_pass(job, task, reports)
        if not any(self.text_bytes.values()):
            raise no_text(request)


def add_text_sizes(request: TrainingRequest, items: Iterable[TextSize | UnitReport]) -> TextSizes:
    reports: dict[str, list[UnitReport]] = {task: [] for task in request.features}
    sizes = dict.fromkeys(request.features, 0)
    for item in items:
        if isinstance(item, UnitReport):
            reports[item.task].append(item)
        else:
            sizes[item.task] += item.text_bytes
    largest, exponent = max(sizes.values()), 1 / request.training.temperature - 1
    weights = {task: (size / largest) ** exponent if size else 0 for task, size in sizes.items()}
    return TextSizes(reports, sizes, weights)


def no_text(request: TrainingRequest) -> DataError:
    return DataError(
        f"{request.title}: its tasks have no text to learn from.\n"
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
