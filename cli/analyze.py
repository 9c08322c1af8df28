"""`seqmill analyze`."""

from typing import Annotated

import typer

from seqmill import pipelines
from seqmill.cli import arguments
from seqmill.cli.terminal import say


def analyze(
    context: typer.Context,
    spec: arguments.SpecArgument,
    cache: arguments.CacheOption,
    only: arguments.OnlyOption = None,
    workers: arguments.WorkersOption = None,
    seed: arguments.SeedOption = None,
    force: Annotated[bool, typer.Option("--force", help="Repeat up-to-date analyses.")] = False,
) -> None:
    """Run the tasks' tensorflow-transform analyzers on train. Other options go to Beam.

    Example: seqmill analyze spec.yaml --cache cache
    """
    result = pipelines.analyze(
        spec,
        cache,
        only=only or (),
        workers=workers,
        seed=seed,
        force=force,
        beam_args=arguments.beam_arguments(context),
    )
    for task in result.kept:
        say(f"the analysis of {task} is up to date")
    for task in result.made:
        say(f"{task} is {'analysed' if result.is_finished else 'to be analysed by the job'}")
    if not result.kept and not result.made:
        say("There is no task to analyse.")
