"""Which features and columns a read gives, and what its tasks must have in common for that."""

from collections.abc import Collection, Mapping, Sequence

import msgspec

from seqmill.cache.manifest import TEXT_SUFFIX, FeatureInfo, VocabularyInfo
from seqmill.columns.examples import TASK_COLUMN, Column, Examples
from seqmill.errors import SpecError, unknown
from seqmill.ragged import Ragged
from seqmill.reading.cached_task import CachedTask
from seqmill.reading.settings import ReadSettings


def columns_read(
    samples: Sequence[Examples],
    tasks: Sequence[CachedTask],
    features: Mapping[str, FeatureInfo],
    settings: ReadSettings,
) -> Examples:
    """No examples, but the columns that are read, given those that each task has."""
    common = _common_columns(samples, features)
    widths = getattr(settings.feature_converter, "task_features", ())  # may name no column
    check_lengths(settings.lengths, features, [*common.columns, *widths])
    if isinstance(settings.too_long, Mapping):
        for name in settings.too_long.keys() - features.keys():
            raise unknown("feature in `too_long`:", name, features)
    if settings.feature_converter:
        settings.feature_converter.check(settings.lengths, features)
    fields = [each for task in tasks for each in task.manifest.fields.items()]
    absent = {name for name, field in fields if not field.is_in(settings.split)}
    names = [name for name in _names_read(common, settings) if name not in absent]
    if settings.task_ids and TASK_COLUMN in names:
        raise SpecError(f"`task_ids` adds the column {TASK_COLUMN!r}, which exists. Rename that.")
    return Examples({name: common[name] for name in names})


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
        # A converter must allow for a BOS or a mask if any task has one.
        own_ones = [task.manifest.features[name] for task in having]
        features[name] = msgspec.structs.replace(
            feature,
            add_bos=any(each.add_bos for each in own_ones),
            loss_mask=next((each.loss_mask for each in own_ones if each.loss_mask), None),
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


def _names_read(sample: Examples, settings: ReadSettings) -> list[str]:
    converter = settings.feature_converter
    if converter and (named := converter.reads(settings.lengths)):
        for name in set(named) - sample.columns.keys():
            raise unknown("column for the converter:", name, sample.columns)
        return list(named)
    if settings.batch_size:  # text is for people, and batches are for devices
        return [name for name in sample.columns if not name.endswith(TEXT_SUFFIX)]
    return list(sample.columns)
