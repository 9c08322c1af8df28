"""`seqmill show`."""

from collections.abc import Iterator, Sequence

from seqmill.api.opening import open_cache
from seqmill.cli import arguments, view_options
from seqmill.cli.terminal import print_json, print_table, quoted, say
from seqmill.errors import CacheError
from seqmill.inspecting.lengths import PERCENTILES, share
from seqmill.inspecting.mixtures import MixtureSummary
from seqmill.inspecting.overview import Overview, summarize
from seqmill.inspecting.tasks import SplitSummary
from seqmill.inspecting.wording import (
    STORED_NOTE,
    amount,
    file_size,
    moment,
    percent,
    shortened,
)
from seqmill.reading.shares import TaskShare

_GROUPS_SHOWN = 10  # of each split, unless its task was asked for by name
_LONGEST_GROUP = 200


def show(
    cache: arguments.CacheArgument,
    name: view_options.NameArgument = None,
    split: view_options.SplitOption = None,
    lengths: view_options.LengthsOption = None,
    too_long: view_options.TooLongOption = None,
    language_model: view_options.LanguageModelOption = False,
    budget: view_options.BudgetOption = None,
    samples: view_options.SamplesOption = 0,
    spec: view_options.SpecOption = None,
    as_json: view_options.JsonOption = False,
) -> None:
    """Print counts, lengths, drops and each mixture's real shares.

    \b
    Example: seqmill show cache all --lengths inputs=512,targets=114 --budget 34B
    """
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
    if as_json:
        print_json(overview)
    else:
        _print_counts(overview)
        _print_earlier_builds(overview)
        _print_lengths(overview)
        _print_trimming(overview)
        _print_drops(overview)
        _print_groups(overview, None if name in overview.tasks else _GROUPS_SHOWN)
        for each, mixture in overview.mixtures.items():
            _print_mixture(each, mixture)
        _print_samples(overview)
    problems = overview.problems()
    if name and problems:
        raise CacheError("\n".join(problems))
    for problem in problems:
        say(f"warning: {problem}", style="yellow", stderr=True)


def _splits(overview: Overview) -> Iterator[tuple[str, str, SplitSummary]]:
    for task, summary in overview.tasks.items():
        yield from ((task, name, split) for name, split in summary.splits.items())


def _section(
    title: str,
    header: Sequence[str],
    rows: Sequence[Sequence[object]],
    text_columns: int,
    notes: Sequence[str] = (),
) -> None:
    if rows:
        say(title, style="bold")
        print_table(header, rows, text=range(text_columns))
        for note in notes:
            say(note, style="dim")
        say()


def _print_counts(overview: Overview) -> None:
    rows: list[list[object]] = [
        [
            *(task, name, split.read, sum(split.dropped.values()), split.examples, split.tokens),
            *(split.shards, file_size(split.bytes)),
        ]
        for task, name, split in _splits(overview)
    ]
    rows += [[task, "(cannot be read)"] for task, each in overview.tasks.items() if each.problem]
    header = ["task", "split", "read", "dropped", "examples", "tokens", "shards", "size"]
    _section("Tasks", header, rows, 2)


def _print_earlier_builds(overview: Overview) -> None:
    rows = [
        [
            b.task,
            b.name,
            moment(b.replaced_at) if b.replaced_at else "unfinished",
            file_size(b.size),
        ]
        for b in overview.earlier_builds
    ]
    note = "They are kept for the runs that read them, until `seqmill prune`."
    _section("Earlier builds", ["task", "build", "replaced", "size"], rows, 3, [note])


def _print_lengths(overview: Overview) -> None:
    rows = [
        [
            *(task, name, feature, f"{each.mean:,.1f}", *each.percentiles.values()),
            *(each.longest, percent(each.unknown_share)),
        ]
        for task, name, split in _splits(overview)
        for feature, each in split.features.items()
    ]
    percentiles = [f"p{each}" for each in PERCENTILES]
    header = ["task", "split", "feature", "mean", *percentiles, "longest", "unknown"]
    masked = [
        f"{task}, split {name}: the loss mask of {feature} trains on {each.trained:,} tokens, "
        f"{percent(share(each.trained, each.tokens))}."
        for task, name, split in _splits(overview)
        for feature, each in split.features.items()
        if each.trained < each.tokens
    ]
    _section("Lengths", header, rows, 3, [STORED_NOTE, *masked])


def _print_trimming(overview: Overview) -> None:
    rows: list[list[object]] = [
        [task, name, feature, cut.length, percent(cut.example_share), percent(cut.token_share)]
        for task, name, split in _splits(overview)
        for feature, each in split.features.items()
        if (cut := each.trimmed)
    ]
    if not rows:
        return
    stepped = [[task, "*"] for task, each in overview.tasks.items() if each.read_time_steps]
    notes = ["* Its read-time steps come first, and decide the lengths."] if stepped else []
    header = ["task", "split", "feature", "length", "examples cut", "tokens lost"]
    _section("Trimming", header, [*rows, *stepped], 3, notes)


def _print_drops(overview: Overview) -> None:
    rows = [
        [task, name, reason, count, percent(share(count, split.read + split.added))]
        for task, name, split in _splits(overview)
        for reason, count in split.dropped.items()
    ]
    _section("Dropped", ["task", "split", "reason", "records", "share"], rows, 3)
    skipped = [
        [task, each.place, each.problem]
        for task, _, split in _splits(overview)
        for each in split.first_skipped
    ]
    _section("First bad records that were skipped", ["task", "place", "problem"], skipped, 3)
    duplicates = [
        [task, each.reason, each.dropped.place, each.matched.place]
        for task, _, split in _splits(overview)
        for each in split.first_duplicates
    ]
    header, note = ["task", "reason", "place", "matched"], "With --samples, their texts are shown."
    _section("First duplicates that were dropped", header, duplicates, 4, [note])


def _print_groups(overview: Overview, most: int | None) -> None:
    rows: list[list[object]] = []
    for task, name, split in _splits(overview):
        groups = list(split.groups.items())
        # A line feed in a value would pass for a row of its own.
        shown = [
            (shortened(group, _LONGEST_GROUP).replace("\n", r"\n"), count)
            for group, count in groups[:most]
        ]
        if rest := groups[len(shown) :]:
            shown.append((f"({len(rest):,} more)", sum(count for _, count in rest)))
        rows += [[task, name, group, n, percent(n / split.examples)] for group, n in shown]
    _section("Groups", ["task", "split", "group", "examples", "share"], rows, 3)


def _print_mixture(name: str, mixture: MixtureSummary) -> None:
    title = f"Shares of {name}, split {mixture.split}"
    # Steps and splitting make other examples than are stored.
    recut = any(each.delivered_examples != each.examples for each in mixture.tasks)
    header = ["task", "examples", *["delivered"] * recut, "rate", "example share", "token share"]

    def row(each: TaskShare) -> list[object]:
        if not each.has_split:
            return [each.task, f"no {mixture.split} split: left out"]
        counts = [each.examples, *[each.delivered_examples] * recut, amount(each.rate)]
        return [each.task, *counts, percent(each.example_share), percent(each.token_share)]

    def spent(each: TaskShare) -> list[object]:
        part = mixture.spending.get(each.task)
        return [part.tokens, amount(part.epochs)] if part else []

    of_budget = ["tokens seen", "epochs"] * bool(mixture.spending)
    rows = [row(each) + spent(each) for each in mixture.tasks]
    _section(title, header + of_budget, rows, 1, mixture.notes)
    for phase in mixture.later_phases:
        rows = list(map(row, phase.tasks))
        _section(f"{title}, after {phase.after_tokens:,} tokens", header, rows, 1)


def _print_samples(overview: Overview) -> None:
    for task, name, split in _splits(overview):
        for each in split.first_duplicates if split.samples else ():
            say(f"Dropped from {task}: {each.reason}", style="bold")
            for excerpt in (each.dropped, each.matched):
                say(f"  {excerpt.place}: {quoted(excerpt.text)}")
            say()
        for number, sample in enumerate(split.samples, 1):
            say(f"Sample {number} of {task}, split {name}", style="bold")
            for column, value in sample.shown().items():
                say(f"  {column}: {quoted(value)}")
            say()
