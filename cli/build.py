"""`seqmill build`."""

import time
from typing import Annotated

import typer

from seqmill import pipelines
from seqmill.cli import arguments


def build(
    context: typer.Context,
    spec: arguments.SpecArgument,
    cache: arguments.CacheOption,
    only: arguments.OnlyOption = None,
    workers: arguments.WorkersOption = None,
    seed: arguments.SeedOption = None,
    force: Annotated[bool, typer.Option("--force", help="Rebuild up-to-date tasks too.")] = False,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Only print the plan.")] = False,
    from_seqio_cache: Annotated[
        str | None,
        typer.Option(metavar="DIR", help="Copy a seqio module's examples from seqio's own cache."),
    ] = None,
) -> None:
    """Build the tasks that are new or have changed. Other options go to Beam.

    Example: seqmill build spec.yaml --cache cache --only en_de
    """
    from seqmill.api import loading
    from seqmill.cli.build_summary import print_summary
    from seqmill.cli.progress import BuildDisplay

    started = time.monotonic()
    try:
        with BuildDisplay() as display:
            result = pipelines.build(
                loading.from_seqio_cache(spec, from_seqio_cache) if from_seqio_cache else spec,
                cache,
                only=only or (),
                workers=workers,
                seed=seed,
                force=force,
                dry_run=dry_run,
                beam_args=arguments.beam_arguments(context),
                observer=display,
            )
    except pipelines.TasksFailed as error:
        print_summary(cache, error.result, time.monotonic() - started)
        raise
    if not dry_run:
        print_summary(cache, result, time.monotonic() - started)
