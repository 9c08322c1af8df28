"""One build of a task in a cache: the newest, or an earlier one that a run still reads."""

import dataclasses
import os
import shlex
from collections.abc import Mapping
from typing import Protocol

import msgspec

from seqmill import storage
from seqmill.cache.earlier_builds import build_name, find_build, list_builds, read_kept_manifest
from seqmill.cache.layout import COMPLETED, PUBLISHING, Layout, shard_file_sizes
from seqmill.cache.manifest import Manifest
from seqmill.cache.shard_file import MovingFolder, ShardFile, check_size, pruned, shard_files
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
    def read_steps(self) -> tuple[TokenPreprocessor, ...]: ...


@dataclasses.dataclass(frozen=True, eq=False)
class CachedTask:
    layout: Layout
    manifest: Manifest
    file_sizes: Mapping[str, int]  # as found when the task was opened
    definition: TaskDefinition | None = None
    kept_in: str | None = None  # the folder of a build that is no longer in the task's own
    # Why the spec refuses the newest build, if this earlier one stands in for it.
    newest_refused: str | None = None

    @property
    def name(self) -> str:
        return self.manifest.task

    @property
    def build(self) -> str:
        """The name of this build, which comes from its content."""
        return build_name(self.manifest)

    def earlier_builds(self) -> list[str]:
        """The names of the task's kept builds, the most recently replaced first."""
        return [each.name for each in list_builds(self.layout, self.name) if each.replaced_at]

    def check_is_newest(self) -> None:
        """Only a run that goes on from a saved state may read a build that stands in."""
        if self.newest_refused:
            raise CacheError(
                f"{self.newest_refused}\nThis spec matches the earlier build {self.build}, which "
                "only a run that was reading it can go on with, from its saved states."
            )

    def at_build(self, build: str) -> "CachedTask":
        """The task as that build made it. Raises CacheError if the cache no longer has it."""
        if build == self.build:
            return self
        if folder := find_build(self.layout, self.name, build):
            manifest = read_kept_manifest(folder)
            task = CachedTask(self.layout, manifest, _sizes_in(folder), kept_in=folder)
        elif (newest := find_task(self.layout, self.name)) and newest.build == build:
            task = newest  # it was published after this task was opened
        else:
            raise pruned(self.name, build)
        if self.definition is None:
            return task
        # The spec decides how ids are read, but the build says what its own ids mean.
        is_alike = _meaning_of_ids(task.manifest) == _meaning_of_ids(self.manifest)
        manifest = msgspec.structs.replace(
            task.manifest,
            features=(self if is_alike else task).manifest.features,
            token_preprocessors=self.manifest.token_preprocessors,
        )
        return dataclasses.replace(task, manifest=manifest, definition=self.definition)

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
        folder = MovingFolder.of(self.layout, self.manifest, self.kept_in)
        shards = shard_files(folder, self.manifest, split)
        for shard in shards:
            check_size(shard.path, self.file_sizes.get(shard.name), shard.entry.size)
            found = self.file_sizes.get(shard.index_name)
            check_size(shard.index_path, found, shard.entry.index_size)
        return [shard for shard in shards if shard.entry.examples]

    def steps(self) -> tuple[TokenPreprocessor, ...]:
        for info in self.manifest.token_preprocessors:
            if not info.built_in and self.definition is None:
                raise SpecError(
                    f"task {self.name} has the read-time step {info.name}, and a cache holds no "
                    "code.\nPass the spec that defines it, as in open_cache(path, spec)."
                )
        if self.definition is not None:
            return self.definition.read_steps
        return tuple(map(built_in_step, self.manifest.token_preprocessors))


def find_task(layout: Layout, name: str) -> CachedTask | None:
    """The task's newest whole build, or None if it was never built here."""
    manifest = layout.read_manifest(name)
    if manifest is None:
        return None
    sizes = _sizes_in(layout.task_folder(name))
    has_its_shards = shard_file_sizes(manifest).items() <= sizes.items()
    if COMPLETED in sizes and has_its_shards:
        return CachedTask(layout, manifest, sizes)
    # A rebuild may be replacing the files. If so, it has kept this build, or has the same bytes.
    if folder := find_build(layout, name, build_name(manifest)):
        return CachedTask(layout, manifest, _sizes_in(folder), kept_in=folder)
    # A second attempt at publishing may have removed COMPLETED and died. Whole shards are read
    # without it, which is safe since each block is checked against the manifest.
    if not (has_its_shards or PUBLISHING in sizes or layout.is_complete(name)):
        raise CacheError(
            f"task {name} in {layout.root} is not complete: it lacks shards and {COMPLETED}.\n"
            f"Copy the whole task, or run `{build_command(layout, name)}`."
        )
    return CachedTask(layout, manifest, sizes)


def _sizes_in(folder: str) -> dict[str, int]:
    return {os.path.basename(file.path): file.size for file in storage.list_files(folder)}


def _meaning_of_ids(manifest: Manifest) -> object:
    features = manifest.features.items()
    return {name: (each.vocabulary, each.add_bos, each.store_eos) for name, each in features}


def build_command(layout: Layout, name: str) -> str:
    return f"seqmill build SPEC --cache {shlex.quote(layout.root)} --only {shlex.quote(name)}"
