"""`seqmill verify`."""

import typer

from seqmill import pipelines
from seqmill.cli import arguments
from seqmill.cli.terminal import say


def verify(
    context: typer.Context, cache: arguments.CacheArgument, workers: arguments.WorkersOption = None
) -> None:
    """Check every byte of a cache. The exit status is 0 only if all is well.

    Example: seqmill verify cache
    """
    from seqmill.pipelines.runners import Runner

    beam_args = arguments.beam_arguments(context)
    tasks = pipelines.verify(cache, workers=workers, beam_args=beam_args)
    if Runner(beam_args).waits:
        say(f"Every file matches its manifest. Tasks checked: {len(tasks):,}.")
    else:
        say("The job has not run yet, so nothing has been checked.")
