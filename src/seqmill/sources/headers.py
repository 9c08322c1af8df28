"""Matches the names in a table's header, and says why one does not fit."""

import collections
import re
from collections.abc import Collection, Iterable

from seqmill.columns.spellings import plain_name
from seqmill.errors import nearest

DELIMITER_NAMES = {"\t": "tab", ",": "comma", ";": "semicolon", "|": "bar"}


def shares_a_name(header: Iterable[str], columns: Iterable[str]) -> bool:
    return not set(map(plain_name, header)).isdisjoint(map(plain_name, columns))


def name_pattern(name: str) -> str:
    """A regular expression for the name in any case and spacing. Its case folding is ASCII's."""
    words = re.split(r"[\s_]+", name)
    spellings = {"[ _]+".join(map(re.escape, each)) for each in (words, map(str.lower, words))}
    return f"(?i:{'|'.join(sorted(spellings))})"


def first_repeated(names: Iterable[str]) -> str | None:
    counts = collections.Counter(filter(None, names))
    return next((name for name, count in counts.items() if count > 1), None)


def no_wanted_column(header: Collection[str], columns: Collection[str]) -> str:
    """The message does not quote the header, which may really be a row of private data."""
    near = [each for name in sorted(columns) for each in nearest(name, header)]
    return (
        f"the header has none of the task's columns ({', '.join(sorted(columns))})."
        + (f" Did you mean {near[0]!r}?" if near else "")
        + "\nMake them with a `rekey` or `template` step, or correct the names. "
        "If the file has no header, set `columns` on the source."
    )


def delimiter_hint(line: str, delimiter: str, columns: int = 2) -> str:
    """A sentence that names the delimiter which a line seems to have instead, if there is one."""
    fitting = [each for each in DELIMITER_NAMES if each != delimiter]
    fitting = [each for each in fitting if line.count(each) >= max(columns - 1, 1)]
    if not fitting:
        return ""
    likely = min(fitting, key=lambda each: (each != "\t", line.count(each)))
    written = likely.replace("\t", "\\t")
    return (
        f" It holds a {DELIMITER_NAMES[likely]}: if that separates the columns, "
        f'set `delimiter: "{written}"`.'
    )
