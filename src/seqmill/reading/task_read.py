"""What a read takes from one task, and how it makes examples of that."""

import dataclasses
import math
from collections.abc import Collection

from seqmill.cache.manifest import FeatureInfo
from seqmill.hashing import digest_of
from seqmill.reading.cached_task import CachedTask
from seqmill.reading.settings import ReadSettings, ShardInfo
from seqmill.reading.state import Recipe, Track
from seqmill.reading.task_examples import ExampleMaker
from seqmill.reading.task_records import StoredSplit
from seqmill.token_preprocessors import TokenPreprocessor


@dataclasses.dataclass(frozen=True, eq=False)
class TaskRead:
    cached: CachedTask
    stored: StoredSplit
    maker: ExampleMaker
    recipe: Recipe
    build: str
    data: str
    records: int
    tokens: int  # as stored
    max_epochs: float | None

    def end_in(self, lane: ShardInfo, num_epochs: int | None) -> int | None:
        """How many records the lane reads in all, or None if there is no end."""
        epochs = min(num_epochs or math.inf, self.max_epochs or math.inf)
        return None if epochs == math.inf else lane.count_before(round(epochs * self.records))

    def track(self, pool_bytes: int, window: int) -> Track:
        name = self.cached.name
        return Track(name, self.build, self.data, self.records, pool_bytes, window, self.recipe)


def maker_for(task: CachedTask, settings: ReadSettings) -> ExampleMaker:
    converter, steps = settings.feature_converter, task.steps()
    for step in steps:
        _described_step(step)  # before the step runs, and changes anything that it refers to
    return ExampleMaker(
        task.manifest,
        steps,
        settings.lengths,
        settings.too_long,
        for_language_model=converter is not None and converter.is_language_model,
    )


def read_of(
    task: CachedTask,
    maker: ExampleMaker,
    split: str,
    columns: Collection[str],
    max_epochs: float | None = None,
) -> TaskRead:
    manifest, fitter = task.manifest, maker.fitter
    wanted = maker.fields_for(columns)
    recipe = Recipe(
        "[" + ", ".join(map(_described_step, maker.steps)) + "]",
        ", ".join(_described_feature(*each) for each in sorted(manifest.features.items())),
        ", ".join(
            f"{how} {name} at {fitter.lengths[name]}" for name, how in fitter.policies.items()
        ),
    )
    return TaskRead(
        dataclasses.replace(task, definition=None),  # whose functions may not pickle
        StoredSplit(task.name, task.shards(split), manifest.fields, wanted, maker.ids_needed()),
        maker,
        recipe,
        task.build,
        data_digest(task, split),
        task.num_examples(split),
        task.num_tokens(split),
        max_epochs,
    )


def data_digest(task: CachedTask, split: str) -> str:
    info = task.manifest.splits.get(split)
    return digest_of([shard.index_sha256 for shard in info.shards] if info else None)[:16]


def _described_step(step: TokenPreprocessor) -> str:
    info = step.info()
    options = [
        f"{name}={value}" for name, value in sorted(info.options.items()) if value is not None
    ]
    code = [] if info.built_in else [f"code {step.code_digest}"]
    return f"{info.name}({', '.join(options + code)})"


def _described_feature(name: str, feature: FeatureInfo) -> str:
    vocabulary = feature.vocabulary
    ids = digest_of([vocabulary.sha256, vocabulary.size, vocabulary.eos_id])[:8]
    return f"{name} (ids {ids}{', BOS' * feature.add_bos}{', EOS' * feature.add_eos})"
