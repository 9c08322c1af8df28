"""`seqmill preview`."""

from collections.abc import Mapping, Sequence
from typing import Annotated, Any

import typer

from seqmill import storage
from seqmill.api.loading import load_spec
from seqmill.cache.layout import Layout
from seqmill.cli import arguments, view_options
from seqmill.cli.terminal import print_json, quoted, say
from seqmill.errors import DataError, SpecError, suggest, unknown
from seqmill.inspecting.preview import Preview, Stage, Tokens, preview_task
from seqmill.learning.analyses import with_analysis

_MOST_TOKENS = 100
_MOST_EXAMPLES = 5  # of those that a step makes from one record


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
    seed: arguments.SeedOption = 0,
    cache: Annotated[
        str | None, typer.Option("--cache", metavar="DIR", help="Needed for an analysed task.")
    ] = None,
    as_json: view_options.JsonOption = False,
) -> None:
    """Print a task's first records after each step. Nothing is built.

    \b
    Example: seqmill preview spec.yaml en_de -n 5
    """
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
        _print_records(result)
        if not result.error:
            _print_notes(result, has_lengths=bool(wanted_lengths))
    if result.error:
        raise DataError(result.error)


def _print_records(result: Preview) -> None:
    for record in result.records:
        say(record.place, style="bold")
        for stage in record.stages:
            _print_stage(stage)
        say()
    if result.as_read:
        say("As read, from these records alone", style="bold")
        _print_stage(Stage(", ".join([*result.read_time_steps, "trimming"]), result.as_read))
        say()


def _print_stage(stage: Stage) -> None:
    say(f"  {stage.step}", style="cyan")
    _print_examples(stage.examples)
    for reason, count in stage.dropped.items():
        say(f"    dropped{f' {count:,}' * (count > 1)}: {reason}", style="yellow")
    for problem in stage.problems:
        say(f"    {problem}", style="yellow")


def _print_examples(examples: Sequence[Mapping[str, Any]]) -> None:
    for number, example in enumerate(examples[:_MOST_EXAMPLES], 1):
        if len(examples) > 1:
            say(f"   example {number} of {len(examples):,}", style="dim")
        for name, value in example.items():
            if isinstance(value, Tokens):
                _print_tokens(name, value)
            else:
                say(f"    {name}: {quoted(value)}")


def _print_tokens(name: str, tokens: Tokens) -> None:
    more = " …" * (len(tokens.ids) > _MOST_TOKENS)
    # Quotes set off the pieces that would otherwise not be seen, or not be seen as one.
    pieces = [
        each if each.isprintable() and each.split() == [each] else repr(each)
        for each in tokens.pieces[:_MOST_TOKENS]
    ]
    unknowns = f", {tokens.unknown:,} unknown" * bool(tokens.unknown)
    say(f"    {name}: length {len(tokens.ids):,}{unknowns}")
    say(f"      pieces: {' '.join(pieces)}{more}")
    say(f"      ids: {' '.join(map(str, tokens.ids[:_MOST_TOKENS]))}{more}")


def _print_notes(result: Preview, *, has_lengths: bool) -> None:
    for reason, count in result.dropped_by_source.items():
        say(f"The source dropped {count:,} of its first {result.read:,}: {reason}", style="yellow")
    for each in result.skipped_by_source:
        say(f"Skipped {each.place}: {each.problem}", style="yellow")
    if not any(record.stages[-1].examples for record in result.records):
        say("No example was found at the start of this split.", style="yellow")
    elif result.read_time_steps and not has_lengths:
        say(f"Give --lengths to see the result of {', '.join(result.read_time_steps)}.")
    elif has_lengths and not result.as_read:
        say("The read-time steps made no example from so few records. Raise --count.")
