"""`seqmill overlap`."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Annotated

import typer

from seqmill import pipelines
from seqmill.cli import arguments, view_options
from seqmill.cli.terminal import print_json, print_table, say
from seqmill.inspecting.wording import percent

if TYPE_CHECKING:
    from seqmill.learning.duplicates.survey import SplitOverlap


def overlap(
    context: typer.Context,
    spec: arguments.SpecArgument,
    only: arguments.OnlyOption = None,
    near: Annotated[bool, typer.Option("--near", help="Count near duplicates too.")] = False,
    words: Annotated[
        int | None,
        typer.Option("--words", help="How many shared words are an overlap. By default, 13."),
    ] = None,
    cache: Annotated[
        str | None,
        typer.Option("--cache", metavar="DIR", help="Only for analysed tasks, and on a cluster."),
    ] = None,
    workers: arguments.WorkersOption = None,
    seed: arguments.SeedOption = None,
    as_json: view_options.JsonOption = False,
) -> None:
    """Print how much splits repeat themselves and each other. Other options go to Beam.

    Example: seqmill overlap spec.yaml --near
    """
    figures = pipelines.measure_overlap(
        spec,
        only=only or (),
        near=near,
        words=words,
        workers=workers,
        cache=cache,
        seed=seed,
        beam_args=arguments.beam_arguments(context),
    )
    if as_json:
        print_json({"splits": figures})
        return
    _print_repeats(figures)
    _print_shared(figures)
    _print_evaluation([each for each in figures if each.split != "train"])


def _print_repeats(figures: Sequence["SplitOverlap"]) -> None:
    say("Examples that repeat an earlier one of their split", style="bold")
    rows = [
        [e.task, e.split, e.examples, e.repeats, percent(e.repeats / e.examples)] for e in figures
    ]
    print_table(["task", "split", "examples", "repeats", "share"], rows, text=(0, 1))


def _print_shared(figures: Sequence["SplitOverlap"]) -> None:
    rows = [
        [each.task, each.split, other, count, percent(count / each.examples)]
        for each in figures
        for other, count in each.shared.items()
    ]
    say()
    say("Examples that another split has too, without repeats", style="bold")
    if rows:
        print_table(["task", "split", "also in", "examples", "share"], rows, text=(0, 1, 2))
    else:
        say("None.")


def _print_evaluation(figures: Sequence["SplitOverlap"]) -> None:
    def cells(each: "SplitOverlap") -> list[object]:
        if each.in_training is None:
            return ["", "", "not measured: too much evaluation data. Use --only."]
        by_task = ", ".join(f"{task} {count:,}" for task, count in each.in_training_by_task.items())
        return [each.in_training, percent(each.in_training / each.examples), by_task]

    if figures:
        say()
        say("Evaluation examples that overlap with a training split", style="bold")
        rows = [[each.task, each.split, *cells(each)] for each in figures]
        print_table(["task", "split", "examples", "share", "found in"], rows, text=(0, 1, 4))
