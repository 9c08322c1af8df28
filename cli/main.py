"""The entry point: lists the commands, and turns errors into messages and exit statuses."""

import atexit
import functools
import gc
import logging
from collections.abc import Callable
from typing import Annotated, Any

import typer

from seqmill import installation
from seqmill.cli.analyze import analyze
from seqmill.cli.arguments import TAKES_BEAM_OPTIONS
from seqmill.cli.build import build
from seqmill.cli.deduplicate import deduplicate
from seqmill.cli.export import export
from seqmill.cli.overlap import overlap
from seqmill.cli.preview import preview
from seqmill.cli.prune import prune
from seqmill.cli.report import report
from seqmill.cli.schema import schema
from seqmill.cli.show import show
from seqmill.cli.terminal import say
from seqmill.cli.verify import verify
from seqmill.cli.vocab import vocab
from seqmill.errors import SeqmillError
from seqmill.pipelines.limits import naming_limits
from seqmill.pipelines.quiet import quiet_libraries

_INTERRUPTED = 130
_IN_THE_READER = (show, report, export, prune, schema)  # the other commands need the full install

app = typer.Typer(
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,  # they would print local variables, and so the user's data
    rich_markup_mode=None,
)


def _explaining_errors(command: Callable[..., None]) -> Callable[..., None]:
    @functools.wraps(command)
    def run(*args: Any, **kwargs: Any) -> None:
        try:
            if command not in _IN_THE_READER:
                installation.require_full_install(f"`seqmill {command.__name__}`")
            with quiet_libraries(), naming_limits():
                command(*args, **kwargs)
        except BrokenPipeError:
            raise  # as under `| head`; typer ends quietly
        except SeqmillError as error:
            say(f"error: {error}", stderr=True)
            raise typer.Exit(error.exit_status) from None
        except (OSError, EOFError) as error:
            problem = str(error).partition(" [while running")[0]
            say(f"error: {problem}\nMend that, then run the same command again.", stderr=True)
            raise typer.Exit(1) from None
        except KeyboardInterrupt:
            say("Interrupted. Run the same command again to go on.", stderr=True)
            raise typer.Exit(_INTERRUPTED) from None

    return run


def _print_version(asked: bool) -> None:
    if asked:
        say(f"seqmill {installation.version()}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Print the version.")
    ] = False,
) -> None:
    """Turn raw text into cached, shuffled TFRecords, and look at what was built."""


for _job in (build, vocab, analyze, deduplicate, overlap, verify):
    app.command(context_settings=TAKES_BEAM_OPTIONS)(_explaining_errors(_job))
for _view in (preview, show, report, export, prune, schema):
    app.command()(_explaining_errors(_view))


def main() -> None:
    # Collecting garbage would take a third of the time of importing Beam, and as long at exit.
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)
    # An interrupted job's threads may still log while the process ends.
    logging.getLogger().addHandler(logging.NullHandler())
    app(prog_name="seqmill")
