"""Errors that a user can mend. Each says where, what, and what to do."""

import contextlib
import difflib
from collections.abc import Iterable, Iterator

_MOST_LISTED = 12


class SeqmillError(Exception):
    """A failure that the command line prints without a traceback."""

    exit_status = 1


class SpecError(SeqmillError):
    """A mistake in a spec, an argument or the command line."""

    exit_status = 2


class SourceFailed(SpecError):
    """A source that cannot be opened, such as a missing data set. A build goes on without it."""


class DataError(SeqmillError):
    """Source data that cannot be used. It fails its own task and no other."""


class RecordError(DataError):
    """A DataError in one record, whose place the build turns into a file name and a line."""

    def __init__(self, file: int, offset: int, problem: str) -> None:
        super().__init__(file, offset, problem)
        self.file, self.offset, self.problem = file, offset, problem

    def __str__(self) -> str:
        return self.problem


class CacheError(SeqmillError):
    """A cache that is missing, stale, damaged or in use."""


class JobError(SeqmillError):
    """A job that did not finish, or that finished with failed tasks."""


@contextlib.contextmanager
def naming(subject: str) -> Iterator[None]:
    """Has a SpecError say what it is about, such as `task en_de`."""
    try:
        yield
    except SpecError as error:
        kind = SourceFailed if isinstance(error, SourceFailed) else SpecError
        raise kind(f"{subject}: {error}") from error.__cause__


def nearest(name: str, known: Iterable[str]) -> list[str]:
    """The known name that is most like `name`, if any is."""
    by_lower_case = {str(each).lower(): each for each in known}
    return [
        by_lower_case[each] for each in difflib.get_close_matches(name.lower(), by_lower_case, 1)
    ]


def suggest(name: str, known: Iterable[str]) -> str:
    """A sentence that offers the known name nearest to `name`, or else lists the known ones."""
    names = sorted(map(str, known))
    if near := nearest(name, names):
        return f"Did you mean {near[0]!r}?"
    more = ", ..." if len(names) > _MOST_LISTED else ""
    return f"Known: {', '.join(names[:_MOST_LISTED])}{more}." if names else "There are none."


def unknown(kind: str, name: str, known: Iterable[str]) -> SpecError:
    return SpecError(f"unknown {kind} {name!r}. {suggest(name, known)}")
