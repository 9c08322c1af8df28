"""The arguments that several commands take."""

import difflib
from typing import Annotated

import typer

from seqmill.errors import SpecError, suggest

SpecArgument = Annotated[
    str, typer.Argument(metavar="SPEC", help="A YAML file, or a Python file or module.")
]
CacheArgument = Annotated[str, typer.Argument(metavar="DIR", help="The cache folder.")]
CacheOption = Annotated[
    str, typer.Option("--cache", metavar="DIR", help="The cache folder: local, gs:// or s3://.")
]
OnlyOption = Annotated[
    list[str] | None,
    typer.Option(
        "--only",
        metavar="NAME_OR_REGEX",
        help="Take only these tasks, or the tasks of these mixtures. Can be repeated.",
    ),
]
WorkersOption = Annotated[
    int | None,
    typer.Option("--workers", min=1, help="Local processes. By default, one for each core."),
]
SeedOption = Annotated[
    int | None,
    typer.Option(
        "--seed",
        help="Seeds the shuffle and random preprocessors. "
        "By default, a task keeps the seed it was built with, or gets 0.",
    ),
]

# For commands that hand the options they do not know to Beam.
TAKES_BEAM_OPTIONS = {"allow_extra_args": True, "ignore_unknown_options": True}


def beam_arguments(context: typer.Context) -> list[str]:
    """The leftover arguments, unless they look like a slip in one of the command's own."""
    own = [name for parameter in context.command.params for name in parameter.opts]
    takes_value = False
    for argument in context.args:
        name = argument.partition("=")[0]
        if not argument.startswith("--") and not takes_value:
            raise SpecError(f"unexpected argument {argument!r}. See --help.")
        if argument.startswith("--") and (near := difflib.get_close_matches(name, own, cutoff=0.8)):
            raise SpecError(f"unknown option {name}. {suggest(name, near)}")
        takes_value = argument.startswith("--") and "=" not in argument
    return context.args
