"""Checks that a read can work, and works out what it will take from each task."""

import dataclasses
import math
from collections.abc import Collection, Mapping, Sequence

from seqmill.cache.index import BLOCK_BYTES
from seqmill.cache.manifest import TEXT_SUFFIX, FeatureInfo, VocabularyInfo
from seqmill.columns.examples import Column, Examples
from seqmill.errors import SpecError, unknown
from seqmill.hashing import digest_of
from seqmill.ragged import Ragged
from seqmill.reading.cached_task import CachedTask
from seqmill.reading.settings import ReadSettings
from seqmill.reading.shares import Selection
from seqmill.reading.task_examples import ExampleMaker
from seqmill.reading.task_records import StoredSplit

# Changing any of these changes the order, and so needs a new `state.VERSION`.
_ALL_POOLS_BYTES = 32 << 20
_POOL_BYTES = (2 * BLOCK_BYTES, 8 << 20)
_ALL_WINDOWS_TOKENS = 1 << 20
_WINDOW_TOKENS = (1 << 12, 1 << 19)
_ROWS_FOR_STEPS = 32  # a step that joins examples leaves one short row in each window
_MOST_WINDOW_EXAMPLES = 1 << 14


@dataclasses.dataclass(frozen=True, eq=False)
class TaskRead:
    cached: CachedTask
    share: float
    stored: StoredSplit
    example_maker: ExampleMaker
    window: int  # how many records the read-time steps get at once


@dataclasses.dataclass(frozen=True, eq=False)
class Plan:
    name: str
    settings: ReadSettings
    tasks: dict[str, TaskRead]
    features: dict[str, FeatureInfo]
    sample: Examples  # no examples, but the columns that every task gives

    def identity(self) -> dict[str, object]:
        """Everything that decides the stream, and nothing that an identical rebuild changes."""
        tasks = self.tasks.values()
        records = [[each.entry.index_sha256 for each in task.stored.shards] for task in tasks]
        steps = [[step.info() for step in task.example_maker.steps] for task in tasks]
        digested = {
            "tasks": list(self.tasks),
            "data": records,
            "rates": [f"{task.share:.12g}" for task in tasks],
            "features": [task.cached.manifest.features for task in tasks],
            "read-time steps": steps,
        }
        short = {name: digest_of(value)[:16] for name, value in digested.items()}
        return self.settings.describe() | short


def plan_read(selection: Selection, settings: ReadSettings) -> Plan:
    split = settings.split
    shares = _shares(selection, split)
    tasks = [selection.tasks[name] for name in shares]
    features = common_features(selection.name, tasks)
    makers = [ExampleMaker(task.manifest, task.steps(), settings.lengths) for task in tasks]
    sample = _common_columns([example_maker.sample() for example_maker in makers], features)
    check_lengths(settings.lengths, features, sample.columns)
    if settings.feature_converter:
        settings.feature_converter.check(settings.lengths, features)
    absent = {
        n for task in tasks for n, field in task.manifest.fields.items() if not field.is_in(split)
    }
    sample = Examples({n: sample[n] for n in _columns_read(sample, settings) if n not in absent})

    # Memory goes to each task in proportion to what it gives.
    flows = [shares[task.name] / task.num_examples(split) for task in tasks]
    all_bytes = sum(flow * task.num_bytes(split) for flow, task in zip(flows, tasks, strict=True))
    plans = {}
    for task, example_maker, flow in zip(tasks, makers, flows, strict=True):
        part = flow * task.num_bytes(split) / all_bytes
        stored = StoredSplit(
            task.name,
            task.shards(split),
            task.manifest.fields,
            example_maker.fields_for(sample.columns),
            example_maker.ids_needed(),
            _power_of_two(part * _ALL_POOLS_BYTES, *_POOL_BYTES),
        )
        tokens = _power_of_two(part * _ALL_WINDOWS_TOKENS, *_WINDOW_TOKENS)
        if example_maker.steps:
            tokens = max(tokens, _ROWS_FOR_STEPS * sum(settings.lengths.values()))
        window = tokens * task.num_examples(split) // max(1, task.num_tokens(split))
        window = min(window + 1, _MOST_WINDOW_EXAMPLES)
        cached = dataclasses.replace(task, definition=None)  # whose functions may not pickle
        plans[task.name] = TaskRead(cached, shares[task.name], stored, example_maker, window)
    return Plan(selection.name, settings, plans, features, sample)


def _power_of_two(near: float, least: int, most: int) -> int:
    """Rounded, so that hosts agree even if the last digits of their rates do not."""
    return 1 << round(math.log2(min(max(near, least), most)))


def _shares(selection: Selection, split: str) -> dict[str, float]:
    selection.check_split(split)
    shares = {each.task: each.example_share for each in selection.shares(split)}
    if not any(shares.values()):
        raise SpecError(
            f"every task of {selection.name} that has examples in split {split} has rate 0. "
            "Give one a rate above 0."
        )
    return {name: share for name, share in shares.items() if share}


def common_features(mixture: str, tasks: Sequence[CachedTask]) -> dict[str, FeatureInfo]:
    first: dict[str, CachedTask] = {}
    for task in tasks:
        first = dict.fromkeys(task.manifest.features, task) | first
    features = {name: first[name].manifest.features[name] for name in sorted(first)}
    for name, feature in features.items():
        having = [task for task in tasks if name in task.manifest.features]
        for task in having:
            own = task.manifest.features[name]
            if _content(own.vocabulary) != _content(feature.vocabulary):
                raise SpecError(
                    f"mixture {mixture}: tasks {first[name].name} and {task.name} have different "
                    f"vocabularies for {name!r}, so the same id would mean two things.\n"
                    "Build them with one vocabulary, or put them into separate mixtures."
                )
            if own.required and len(having) < len(tasks):
                lacking = next(each for each in tasks if each not in having)
                raise SpecError(
                    f"mixture {mixture}: task {task.name} has the feature {name!r}, and task "
                    f"{lacking.name} does not.\nGive both the same features, or mark this one "
                    "`required: false` to leave it empty where it is missing."
                )
    return features


def _content(vocabulary: VocabularyInfo) -> object:
    return vocabulary.type, vocabulary.sha256, vocabulary.settings


def _common_columns(samples: Sequence[Examples], features: Mapping[str, FeatureInfo]) -> Examples:
    columns: dict[str, Column] = dict.fromkeys(features, Ragged.empty(0))
    for name, column in samples[0].columns.items():
        if all(name in each.columns and _type(each[name]) == _type(column) for each in samples):
            columns[name] = column
    return Examples(columns)


def _type(column: Column) -> object:
    is_list = isinstance(column, Ragged)
    return is_list, (column.values if isinstance(column, Ragged) else column).dtype


def check_lengths(
    lengths: Mapping[str, int], features: Collection[str], columns: Collection[str]
) -> None:
    # One set of lengths may serve tasks that lack some of them, but beside a feature that has no
    # length, an unknown name is a slip.
    if without_length := set(features) - lengths.keys():
        for name in lengths.keys() - set(columns):
            raise unknown("feature in `sequence_length`:", name, without_length)


def _columns_read(sample: Examples, settings: ReadSettings) -> list[str]:
    converter = settings.feature_converter
    if converter and (named := converter.reads(settings.lengths)):
        for name in set(named) - sample.columns.keys():
            raise unknown("column for the converter:", name, sample.columns)
        return list(named)
    if settings.batch_size:  # text is for people, and batches are for devices
        return [name for name in sample.columns if not name.endswith(TEXT_SUFFIX)]
    return list(sample.columns)
