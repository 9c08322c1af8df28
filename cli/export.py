"""`seqmill export`."""

import enum
import os
from typing import Annotated

import typer

from seqmill import storage
from seqmill.api.opening import open_cache
from seqmill.cli import arguments
from seqmill.cli.terminal import say
from seqmill.errors import SpecError
from seqmill.exporting.megatron import export_megatron
from seqmill.exporting.parquet import SUFFIX, export_parquet


class Format(enum.StrEnum):
    megatron = enum.auto()
    parquet = enum.auto()


def export(
    cache: arguments.CacheArgument,
    name: Annotated[str, typer.Argument(metavar="TASK", help="The task to write.")],
    format_: Annotated[Format, typer.Option("--format", help="The format to write.")],
    out: Annotated[
        str,
        typer.Option(
            "--out",
            metavar="PATH",
            help="For megatron, the start of PATH.bin and PATH.idx. For parquet, a folder, or one "
            "file if it ends in .parquet.",
        ),
    ],
    split: Annotated[
        str | None,
        typer.Option("--split", metavar="SPLIT", help="By default train, or all for a folder."),
    ] = None,
    feature: Annotated[
        str | None,
        typer.Option("--feature", metavar="NAME", help="For megatron, if the task has several."),
    ] = None,
) -> None:
    """Write a task for Megatron, or as Parquet, in stored order.

    \b
    Example: seqmill export cache web --format megatron --out megatron/web
    """
    task, path = open_cache(cache).catalog.task(name), storage.absolute(out)
    splits = [split or (task.splits[0] if len(task.splits) == 1 else "train")]
    if format_ is Format.megatron:
        if out.endswith("/") or os.path.isdir(path):
            path = storage.join(path, f"{name.replace(':', '_')}_{splits[0]}")
        paths = export_megatron(task, splits[0], feature, path)
    elif feature:
        raise SpecError("--feature is for --format megatron. Parquet gets every stored field.")
    else:
        splits = splits if split or path.endswith(SUFFIX) else list(task.splits)
        paths = export_parquet(task, splits, path)
    counts = ", ".join(f"{task.num_examples(each):,} examples of {each}" for each in splits)
    files = " and ".join(paths) if len(paths) <= 2 else f"{len(paths):,} files in {path}"
    say(f"Wrote {counts} to {files}.")
    if steps := ", ".join(step.name for step in task.manifest.token_preprocessors):
        say(f"These are the stored ids. The task's read-time steps were not applied: {steps}.")
