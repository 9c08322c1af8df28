"""Prints a preview for people to read."""

from collections.abc import Mapping, Sequence
from typing import Any

from seqmill.cli.terminal import quoted, say
from seqmill.inspecting.preview import Preview, Stage, Tokens

_MOST_TOKENS = 100
_MOST_EXAMPLES = 5  # of those that a step makes from one record


def print_preview(result: Preview, *, has_lengths: bool) -> None:
    _print_records(result)
    if not result.error:
        _print_notes(result, has_lengths=has_lengths)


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
    trained = f", {sum(tokens.loss_mask):,} trained on" if tokens.loss_mask else ""
    say(f"    {name}: length {len(tokens.ids):,}{unknowns}{trained}")
    say(f"      pieces: {' '.join(pieces)}{more}")
    say(f"      ids: {' '.join(map(str, tokens.ids[:_MOST_TOKENS]))}{more}")
    for text in tokens.trained or ():
        say(f"      trained on: {quoted(text)}", style="green")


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
