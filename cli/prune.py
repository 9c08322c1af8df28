"""`seqmill prune`."""

import contextlib
from typing import Annotated

import typer

from seqmill.api.opening import open_cache
from seqmill.cache import pruning
from seqmill.cache.lock import locked
from seqmill.cache.mixtures import forget_mixture
from seqmill.cli import arguments
from seqmill.cli.terminal import say
from seqmill.errors import CacheError
from seqmill.inspecting.wording import file_size, moment
from seqmill.reading.cache import Cache


def prune(
    cache: arguments.CacheArgument,
    keep: Annotated[
        int,
        typer.Option(
            "--keep", metavar="N", min=0, help="Keep each task's latest N earlier builds."
        ),
    ] = 0,
    spec: Annotated[
        str | None,
        typer.Option(
            "--spec", metavar="SPEC", help="Offer to remove the tasks and mixtures that it lacks."
        ),
    ] = None,
    yes: Annotated[bool, typer.Option("--yes", help="Remove those without asking.")] = False,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Only print what would go.")] = False,
) -> None:
    """Delete earlier builds. A run that still reads one of them will fail.

    \b
    Example: seqmill prune cache --keep 1 --dry-run
    """
    opened = open_cache(cache, spec)
    layout = opened.layout
    if not opened.task_names():
        raise CacheError(f"{layout.root} holds no task.\nGive the folder that --cache named.")
    verb = "Would remove" if dry_run else "Removed"
    with contextlib.nullcontext() if dry_run else locked(layout):
        tasks, mixtures = _offer(opened, accepted=yes or dry_run) if spec else ({}, [])
        builds = pruning.surplus_builds(layout, keep, leaving=tasks)
        for build in builds:
            if not dry_run:
                pruning.remove_build(layout, build)
            when = f"replaced {moment(build.replaced_at)}" if build.replaced_at else "unfinished"
            say(f"{verb} build {build.name} of {build.task}: {file_size(build.size)}, {when}")
        for mixture in mixtures:
            if not dry_run:
                forget_mixture(layout, mixture)
            say(f"{verb} mixture {mixture}")
        for task, size in tasks.items():
            if not dry_run:
                pruning.remove_task(layout, task)
            say(f"{verb} task {task}: {file_size(size)}")
    if builds or tasks or mixtures:
        freed = sum(build.size for build in builds) + sum(tasks.values())
        say(f"{verb} {file_size(freed)} in all.")
    else:
        say("Nothing was removed.")


def _offer(cache: Cache, *, accepted: bool) -> tuple[dict[str, int], list[str]]:
    """The tasks, with their sizes, and the mixtures that the spec lacks, if they are to go."""
    defined, tasks = cache.catalog.definitions, {}
    for name in cache.task_names():
        if name not in defined.tasks:
            with contextlib.suppress(CacheError):  # another program's folder, with a manifest.json
                tasks[name] = pruning.task_size(cache.layout, name)
    mixtures = [name for name in cache.mixture_names() if name not in defined.mixtures]
    if accepted or not (tasks or mixtures):
        return tasks, mixtures
    say("The spec no longer has:")
    for name, size in tasks.items():
        say(f"  task {name}, {file_size(size)}")
    for name in mixtures:
        say(f"  mixture {name}")
    try:
        if input("Remove these? [y/N] ").strip().lower() in ("y", "yes"):
            return tasks, mixtures
    except EOFError:  # nobody is there to answer
        say()
    say("They stay. --yes removes them without asking.")
    return {}, []
