"""`seqmill preview`."""

from typing import Annotated

import typer

from seqmill import storage
from seqmill.cache.layout import Layout
from seqmill.cli import arguments, view_options
from seqmill.cli.terminal import print_json
from seqmill.errors import DataError, SpecError, suggest, unknown


def preview(
    spec: arguments.SpecArgument,
    task: Annotated[str, typer.Argument(metavar="TASK", help="A task of the spec.")],
    split: Annotated[
        str | None, typer.Option("--split", metavar="SPLIT", help="By default, train.")
    ] = None,
    count: Annotated[
        int, typer.Option("--count", "-n", metavar="N", min=1, help="How many records.")
    ] = 3,
    lengths: view_options.LengthsOption = None,
    seed: Annotated[int, typer.Option("--seed", help="Seeds random preprocessors.")] = 0,
    cache: Annotated[
        str | None, typer.Option("--cache", metavar="DIR", help="Needed for an analysed task.")
    ] = None,
    as_json: view_options.JsonOption = False,
) -> None:
    """Print a task's first records after each step. Nothing is built.

    \b
    Example: seqmill preview spec.yaml en_de -n 5
    """
    from seqmill.api.loading import load_spec
    from seqmill.cli.preview_text import print_preview
    from seqmill.inspecting.preview import preview_task
    from seqmill.learning.analyses import with_analysis

    wanted_lengths = view_options.parse_lengths(lengths)
    loaded = load_spec(spec)
    if task in loaded.mixtures:
        members = [each.name for each in loaded.tasks_of(task)]
        raise SpecError(f"{task} is a mixture. Name one of its tasks. {suggest('', members)}")
    if task not in loaded.tasks:
        raise unknown("task", task, loaded.tasks)
    definition = loaded.tasks[task]
    if cache:
        definition = with_analysis(definition, Layout(storage.absolute(cache)), seed)
    result = preview_task(definition, split, count=count, seed=seed, lengths=wanted_lengths)
    if as_json:
        print_json(result)
    else:
        print_preview(result, has_lengths=bool(wanted_lengths))
    if result.error:
        raise DataError(result.error)
