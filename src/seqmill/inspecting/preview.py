"""Follows a task's first records through its steps, with the code that a build runs."""

import dataclasses
from collections.abc import Mapping
from typing import Any

import numpy as np
import pyarrow as pa
from msgspec import Struct

from seqmill.building.counting import located
from seqmill.building.tokenizing import Tokenized
from seqmill.building.unit_runner import UnitRunner, all_pieces, list_split, located_errors
from seqmill.cache.manifest import SkippedRecord
from seqmill.columns.batch import BATCH_BYTES, Batch
from seqmill.columns.ledger import Ledger
from seqmill.errors import DataError, unknown
from seqmill.inspecting.samples import trained_texts
from seqmill.reading.task_examples import ExampleMaker
from seqmill.records.decoding import decode_records
from seqmill.records.encoding import encode_records
from seqmill.sources.base import Split
from seqmill.spec.definition import manifest_without_cache
from seqmill.spec.task import Task

MOST_SEARCHED = 1000  # records, in search of one that is kept


class Tokens(Struct, frozen=True, omit_defaults=True):
    ids: list[int]
    pieces: list[str]
    unknown: int
    loss_mask: list[bool] | None = None
    trained: list[str] | None = None  # the text of each run that the mask trains on


class Stage(Struct, frozen=True):
    """What has become of one record after one step. Tokenized features are `Tokens`."""

    step: str
    examples: list[dict[str, Any]]
    dropped: dict[str, int] = {}  # by reason
    problems: list[str] = []  # of those that were dropped as bad


@dataclasses.dataclass(frozen=True)
class Record:
    place: str
    stages: list[Stage]


@dataclasses.dataclass
class Preview:
    task: str
    split: str
    records: list[Record] = dataclasses.field(default_factory=list)
    read_time_steps: list[str] = dataclasses.field(default_factory=list)
    # What a reader would make of all these records together, if lengths were given.
    as_read: list[dict[str, Any]] = dataclasses.field(default_factory=list)
    # The source reads a batch at a time, so these three reach beyond `records`.
    read: int = 0
    dropped_by_source: dict[str, int] = dataclasses.field(default_factory=dict)
    skipped_by_source: list[SkippedRecord] = dataclasses.field(default_factory=list)
    error: str | None = None  # what a build would fail with; all before it is kept


def preview_task(
    task: Task,
    split: str | None = None,
    *,
    count: int = 3,
    seed: int = 0,
    lengths: Mapping[str, int] | None = None,
) -> Preview:
    """The first `count` records and, if all of those are dropped, the first one that is kept."""
    for name in (lengths or {}).keys() - task.output_features.keys():
        raise unknown(f"feature of task {task.name}:", name, task.output_features)
    listed = list_split(task, split or ("train" if "train" in task.splits else task.splits[0]))
    steps = [step.info().name for step in task.token_preprocessors]
    preview = Preview(task.name, listed.name, read_time_steps=steps)
    tracer = _Tracer(task, listed, seed, preview)
    try:
        with located_errors(task, listed):
            tracer.follow_first(count)
        if lengths and tracer.kept:
            preview.as_read = _as_read(task, tracer.kept, lengths, seed)[:count]
    except DataError as error:
        preview.error = str(error)
    return preview


@dataclasses.dataclass
class _Tracer:
    task: Task
    split: Split
    seed: int
    preview: Preview
    kept: list[Tokenized] = dataclasses.field(default_factory=list)

    def follow_first(self, count: int) -> None:
        runner, searched = self._new_runner(), 0
        # Piece by piece, since `records` would open many small files to fill one batch.
        pieces = all_pieces(self.task, self.split, BATCH_BYTES // 4)
        for batch in (batch for piece in pieces for batch in runner.records([piece])):
            wanted = min(count - len(self.preview.records), len(batch))
            for row in range(wanted):
                self._follow(batch.take(np.array([row])))
            if len(self.preview.records) < count:
                continue
            if not self.kept:
                rest = batch.take(np.arange(wanted, len(batch))[: MOST_SEARCHED - searched])
                searched += len(rest)
                self._follow_first_kept(rest)
            if self.kept or searched >= MOST_SEARCHED:
                break
        ledger = runner.ledger
        self.preview.read, self.preview.dropped_by_source = ledger.read, dict(ledger.dropped)
        self.preview.skipped_by_source = located(self.task.source, self.split, ledger.first_bad)

    def _new_runner(self) -> UnitRunner:
        return UnitRunner(self.task, self.split, self.seed)

    def _follow_first_kept(self, batch: Batch) -> None:
        if left := self._new_runner().preprocess(batch):
            same = (batch.files == left.files[0]) & (batch.offsets == left.offsets[0])
            self._follow(batch.take(np.flatnonzero(same)))

    def _follow(self, batch: Batch) -> None:
        place = self.task.source.locate(self.split, int(batch.files[0]), int(batch.offsets[0]))
        stages = [Stage("source", batch.examples())]
        self.preview.records.append(Record(place, stages))
        runner = self._new_runner()
        for step, after_step in runner.steps(batch):
            batch = after_step
            examples = runner.tokenizer.written.unmark(batch).examples()
            stages.append(_stage(step.name, examples, runner.ledger))
            runner.ledger = Ledger(runner.ledger.skip_bad)  # each stage shows only its own drops
        if not batch:
            return
        tokenized = runner.tokenizer.tokenize(batch, runner.ledger)
        stages.append(_stage("stored", _stored(self.task, tokenized), runner.ledger))
        if tokenized.batch:
            self.kept.append(tokenized)


def _stage(step: str, examples: list[dict[str, Any]], ledger: Ledger) -> Stage:
    return Stage(step, examples, dict(ledger.dropped), [each.problem for each in ledger.first_bad])


def _stored(task: Task, tokenized: Tokenized) -> list[dict[str, Any]]:
    names = [*task.stored_features, *task.passthrough]
    columns = {name: tokenized.columns[name].to_pylist() for name in names}
    return _with_pieces(task, columns, _masks(tokenized.ids))


def _as_read(
    task: Task, kept: list[Tokenized], lengths: Mapping[str, int], seed: int
) -> list[dict[str, Any]]:
    manifest = manifest_without_cache(task, {})
    example_maker = ExampleMaker(manifest, task.read_steps, lengths)
    example_maker.sample()  # checks the steps against the lengths
    columns = {
        name: pa.concat_arrays([each.columns[name] for each in kept]) for name in task.fields
    }
    records = encode_records(columns, task.fields)
    stored = decode_records(records, task.fields, example_maker.fields_for(task.output_features))
    examples = example_maker.finish(stored, task.output_features, seed % 2**64).examples
    ids = {name: examples.ids(name) for name in task.output_features}
    return _with_pieces(task, {name: rows.to_lists() for name, rows in ids.items()}, _masks(ids))


def _masks(features: Mapping[str, Any]) -> dict[str, list[list[bool]]]:
    return {
        name: ids.loss_mask.to_lists() for name, ids in features.items() if ids.mask is not None
    }


def _with_pieces(
    task: Task, columns: Mapping[str, list[Any]], masks: Mapping[str, list[list[bool]]]
) -> list[dict[str, Any]]:
    def shown(name: str, value: Any, number: int) -> Any:
        if name not in task.output_features or value is None:
            return value
        vocabulary = task.output_features[name].vocabulary
        pieces, unknown = list(map(vocabulary.id_to_token, value)), value.count(vocabulary.unk_id)
        if name not in masks:
            return Tokens(value, pieces, unknown)
        mask = masks[name][number]
        return Tokens(value, pieces, unknown, mask, trained_texts(vocabulary, value, mask))

    return [
        {name: shown(name, value, number) for name, value in zip(columns, row, strict=True)}
        for number, row in enumerate(zip(*columns.values(), strict=True))
    ]
