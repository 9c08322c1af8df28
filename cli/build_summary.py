"""What `seqmill build` prints when it ends."""

import shlex
from collections.abc import Iterator

from seqmill import pipelines, storage
from seqmill.cache.earlier_builds import list_builds
from seqmill.cache.layout import Layout
from seqmill.cache.manifest import Manifest
from seqmill.cli.terminal import print_table, say
from seqmill.inspecting.left_out import without_train
from seqmill.inspecting.wording import file_size

HIGH_UNKNOWN_SHARE = 0.01


def print_summary(cache: str, result: pipelines.BuildResult, seconds: float) -> None:
    layout = Layout(storage.absolute(cache))
    manifests = [each for each in map(layout.read_manifest, result.built) if each]
    if manifests:
        say()
        header = ["task", "split", "read", "dropped", "examples", "tokens", "shards", "MB"]
        print_table(header, (row for each in manifests for row in _rows(each)), text=(0, 1))
        say()
    notes = [note for manifest in manifests for note in _notes(manifest)]
    for note in [*notes, *without_train(layout, [*result.built, *result.up_to_date])]:
        say(f"note: {note}", style="yellow")
    say(
        f"{len(result.built)} built, {len(result.up_to_date)} up to date, "
        f"{len(result.failed)} failed, in {seconds:.1f} s"
    )
    if earlier := list_builds(layout):
        say(
            f"Earlier builds take {file_size(sum(each.size for each in earlier))}. When no run "
            f"reads them any more, `seqmill prune {shlex.quote(cache)}` removes them."
        )


def _rows(manifest: Manifest) -> Iterator[list[object]]:
    for name, split in manifest.splits.items():
        counts = split.counts
        yield [
            *(manifest.task, name, counts.read, sum(counts.dropped.values()), counts.examples),
            sum(feature.tokens for feature in counts.features.values()),
            len(split.shards),
            f"{sum(shard.size for shard in split.shards) / 1e6:,.1f}",
        ]


def _notes(manifest: Manifest) -> Iterator[str]:
    for name, split in manifest.splits.items():
        where = f"task {manifest.task}, split {name}"
        if split.first_skipped:
            first = split.first_skipped[0]
            yield (
                f"{where}: {split.counts.bad:,} bad records were skipped. "
                f"The first is {first.place}: {first.problem}"
            )
        for feature, counts in split.counts.features.items():
            if counts.unknown > HIGH_UNKNOWN_SHARE * counts.tokens:
                yield (
                    f"{where}: {counts.unknown / counts.tokens:.1%} of the tokens of {feature} are "
                    "unknown. The vocabulary may not cover this text."
                )
