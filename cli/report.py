"""`seqmill report`."""

import os
from typing import Annotated

import typer

from seqmill import storage
from seqmill.api.opening import open_cache
from seqmill.cli import arguments, view_options
from seqmill.cli.terminal import say
from seqmill.errors import SpecError
from seqmill.inspecting.overview import summarize


def report(
    cache: arguments.CacheArgument,
    name: view_options.NameArgument = None,
    out: Annotated[
        str, typer.Option("--out", metavar="FILE.html", help="The page to write.")
    ] = "report.html",
    split: view_options.SplitOption = None,
    lengths: view_options.LengthsOption = None,
    too_long: view_options.TooLongOption = None,
    language_model: view_options.LanguageModelOption = False,
    budget: view_options.BudgetOption = None,
    samples: view_options.SamplesOption = 2,
    spec: view_options.SpecOption = None,
) -> None:
    """Write one HTML page of shares, lengths, drops and samples.

    \b
    Example: seqmill report cache --out report.html
    """
    if not out.lower().endswith((".html", ".htm")):  # or a slip could replace a spec or data
        raise SpecError(f"--out {out!r} must end in .html.")
    overview = summarize(
        open_cache(cache, spec),
        name,
        split=split,
        lengths=view_options.parse_lengths(lengths),
        too_long=too_long,
        language_model=language_model,
        budget=view_options.parse_budget(budget),
        samples=samples,
    )
    from seqmill.inspecting.report import render_report  # Jinja is slow to import

    title = name or os.path.basename(storage.absolute(cache).rstrip("/"))
    storage.write(storage.absolute(out), render_report(overview, title).encode())
    for problem in overview.problems():
        say(f"warning: {problem}", style="yellow", stderr=True)
    say(
        f"Wrote {out}."
        + " It quotes your data; --samples 0 leaves the samples out." * bool(samples)
    )
