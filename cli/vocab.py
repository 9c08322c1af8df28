"""`seqmill vocab`."""

from typing import Annotated

import typer

from seqmill import pipelines
from seqmill.cli import arguments
from seqmill.cli.terminal import say


def vocab(
    context: typer.Context,
    spec: arguments.SpecArgument,
    only: Annotated[
        list[str] | None,
        typer.Option(
            "--only",
            metavar="NAME",
            help="Train only these vocabularies, or those of these tasks. Can be repeated.",
        ),
    ] = None,
    workers: arguments.WorkersOption = None,
    force: Annotated[
        bool, typer.Option("--force", help="Replace existing files. Their ids will change.")
    ] = False,
    cache: Annotated[
        str | None,
        typer.Option("--cache", metavar="DIR", help="Needed to learn from an analysed task."),
    ] = None,
    seed: arguments.SeedOption = None,
) -> None:
    """Train the vocabularies that have `train` and no file yet. Other options go to Beam.

    Example: seqmill vocab spec.yaml
    """
    result = pipelines.train_vocabularies(
        spec,
        only=only or (),
        workers=workers,
        force=force,
        beam_args=arguments.beam_arguments(context),
        cache=cache,
        seed=seed,
    )
    for path in result.kept:
        say(f"{path} exists and is kept; --force replaces it")
    for path in result.made:
        say(f"{path} is {'trained' if result.is_finished else 'to be trained by the job'}")
    if not result.kept and not result.made:
        say("There is no vocabulary to train.")
