"""A task as a cache holds it now."""

import dataclasses
import os
import shlex
from collections.abc import Mapping
from typing import Protocol

from seqmill import storage
from seqmill.cache.layout import COMPLETED, Layout
from seqmill.cache.manifest import Manifest
from seqmill.cache.shard_file import ShardFile, check_size, shard_files
from seqmill.errors import CacheError, SpecError, unknown
from seqmill.token_preprocessors import TokenPreprocessor, built_in_step
from seqmill.vocabularies import Vocabulary


class FeatureDefinition(Protocol):
    @property
    def vocabulary(self) -> Vocabulary: ...


class TaskDefinition(Protocol):
    """What the reader takes from a spec's Task: the parts that may be the user's own code."""

    @property
    def output_features(self) -> Mapping[str, FeatureDefinition]: ...

    @property
    def token_preprocessors(self) -> tuple[TokenPreprocessor, ...]: ...


@dataclasses.dataclass(frozen=True, eq=False)
class CachedTask:
    layout: Layout
    manifest: Manifest
    file_sizes: Mapping[str, int]  # as found when the task was opened
    definition: TaskDefinition | None = None

    @property
    def name(self) -> str:
        return self.manifest.task

    @property
    def splits(self) -> tuple[str, ...]:
        return tuple(self.manifest.splits)

    def num_examples(self, split: str) -> int:
        info = self.manifest.splits.get(split)
        return info.counts.examples if info else 0

    def num_tokens(self, split: str) -> int:
        """The stored ids of all features, without the final EOS of each."""
        info = self.manifest.splits.get(split)
        return sum(each.tokens for each in info.counts.features.values()) if info else 0

    def num_bytes(self, split: str) -> int:
        return sum(shard.size for shard in self.manifest.splits[split].shards)

    def shards(self, split: str) -> list[ShardFile]:
        """The shards that hold examples. Raises CacheError if any file has the wrong size."""
        if split not in self.splits:
            raise unknown(f"split of task {self.name}:", split, self.splits)
        shards = shard_files(self.layout, self.manifest, split)
        for shard in shards:
            expected = {shard.path: shard.entry.size, shard.index_path: shard.entry.index_size}
            for path, size in expected.items():
                check_size(path, self.file_sizes.get(os.path.basename(path)), size)
        return [shard for shard in shards if shard.entry.examples]

    def steps(self) -> tuple[TokenPreprocessor, ...]:
        for info in self.manifest.token_preprocessors:
            if info.options.get("needs") == "seqio":
                raise SpecError(
                    f"task {self.name} has the read-time step {info.name}, which only seqio can "
                    "run.\nRead the task through seqio, with use_cached=True."
                )
            if not info.built_in and self.definition is None:
                raise SpecError(
                    f"task {self.name} has the read-time step {info.name}, and a cache holds no "
                    "code.\nPass the spec that defines it, as in open_cache(path, spec)."
                )
        if self.definition is not None:
            return self.definition.token_preprocessors
        return tuple(map(built_in_step, self.manifest.token_preprocessors))


def find_task(layout: Layout, name: str) -> CachedTask | None:
    """The task, or None if it was never built here. Refuses one that is half published."""
    manifest = layout.read_manifest(name)
    if manifest is None:
        return None
    files = storage.list_files(layout.task_folder(name))
    sizes = {os.path.basename(file.path): file.size for file in files}
    if COMPLETED not in sizes:
        raise CacheError(
            f"task {name} in {layout.root} is not complete: a build is publishing it, or was "
            f"stopped while it did.\nWait for that build, or run `{build_command(layout, name)}`."
        )
    # Otherwise COMPLETED might vouch for a later build than the manifest's.
    if layout.read_manifest(name) != manifest:
        raise CacheError(f"task {name} was rebuilt while it was being opened.\nOpen it again.")
    return CachedTask(layout, manifest, sizes)


def build_command(layout: Layout, name: str) -> str:
    return f"seqmill build SPEC --cache {shlex.quote(layout.root)} --only {shlex.quote(name)}"
