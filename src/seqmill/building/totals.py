"""Adds up the counts of a split's parts, and refuses totals that show a loss."""

from collections.abc import Iterable, Sequence

from seqmill.building.counting import add_counts
from seqmill.cache.manifest import Counts, SkippedRecord
from seqmill.columns.ledger import BAD_RECORDS_KEPT, BLANK_REASONS, BadRecord
from seqmill.errors import DataError
from seqmill.sources.base import DataSource, Split

_FEWEST_FOR_A_SHARE = 1000


def checked_total(
    source: DataSource, split: Split, parts: Sequence[Counts], bad: Iterable[BadRecord]
) -> tuple[Counts, list[SkippedRecord]]:
    """The split's counts, and the first bad records that were skipped."""
    counts, skipped = add_counts(parts), located(source, split, sorted(bad)[:BAD_RECORDS_KEPT])
    source.check_total(split, counts.read)
    _check_counts(source, counts, skipped)
    return counts, skipped


def located(source: DataSource, split: Split, bad: Sequence[BadRecord]) -> list[SkippedRecord]:
    places = source.locate_all(split, [(each.file, each.offset) for each in bad])
    return [SkippedRecord(at, each.problem) for at, each in zip(places, bad, strict=True)]


def _check_counts(source: DataSource, counts: Counts, skipped: list[SkippedRecord]) -> None:
    drops = ", ".join(f"{count:,} {reason}" for reason, count in counts.dropped.items()) or "none"
    first = f"\nThe first bad record is {skipped[0].place}: {skipped[0].problem}" if skipped else ""
    if counts.read + counts.added - sum(counts.dropped.values()) != counts.examples:
        raise DataError(
            f"the counts do not add up: {counts.read:,} read, {counts.added:,} added and "
            f"{counts.examples:,} left; dropped: {drops}.\n"
            "A preprocessor class must drop and add examples through its ledger."
        )
    records = counts.read - sum(counts.dropped.get(reason, 0) for reason in BLANK_REASONS)
    if records >= _FEWEST_FOR_A_SHARE and counts.bad > source.max_bad_share * records:
        raise DataError(
            f"{counts.bad:,} of {records:,} records are bad, more than "
            f"{source.max_bad_share * 100:g}%.{first}\n"
            "Fix the data, or raise `max_bad_share` on the source."
        )
    if not counts.examples:
        raise DataError(
            f"no example is left of {counts.read:,} records read; dropped: {drops}.{first}\n"
            "Check the files and the preprocessors, or remove the split."
        )
