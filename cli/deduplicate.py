"""`seqmill deduplicate`."""

from typing import Annotated

import typer

from seqmill import pipelines
from seqmill.cli import arguments
from seqmill.cli.terminal import say


def deduplicate(
    context: typer.Context,
    spec: arguments.SpecArgument,
    cache: arguments.CacheOption,
    only: arguments.OnlyOption = None,
    workers: arguments.WorkersOption = None,
    seed: arguments.SeedOption = None,
    force: Annotated[bool, typer.Option("--force", help="Repeat up-to-date searches.")] = False,
) -> None:
    """List the duplicates and test-set leaks that a build will drop. Other options go to Beam.

    Example: seqmill deduplicate spec.yaml --cache cache
    """
    result = pipelines.deduplicate(
        spec,
        cache,
        only=only or (),
        workers=workers,
        seed=seed,
        force=force,
        beam_args=arguments.beam_arguments(context),
    )
    for task in result.kept:
        say(f"the duplicates of {task} are known already")
    for task in result.made:
        say(f"the duplicates of {task} are {'listed' if result.is_finished else 'left to the job'}")
    if not result.kept and not result.made:
        say("No task has `deduplicate` or `remove_overlap`.")
