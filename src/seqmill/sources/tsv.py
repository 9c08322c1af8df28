"""Tab-separated values, in which quotes are ordinary characters."""

import dataclasses
from typing import Literal

import numpy as np
import pyarrow.compute as pc

from seqmill.columns.batch import Batch
from seqmill.columns.ledger import Ledger
from seqmill.options import options
from seqmill.sources.line_source import Header
from seqmill.sources.lines import Spans
from seqmill.sources.table import TableDataSource

# As pandas and Excel write a cell with quotes in it. `"Go."` is not, and stays as it is.
_QUOTED_AS_IN_CSV = r'^"[^"]*(""[^"]*)+"$'


@options
class TsvDataSource(TableDataSource):
    """Tab-separated lines, in which quotes are ordinary characters.

    Without `columns`, each file's first line names them.
    """

    _: dataclasses.KW_ONLY
    quotes: Literal["literal"] | None = None  # says so also for a field that looks like CSV's

    def parse(
        self, lines: Spans, header: Header, columns: frozenset[str] | None, ledger: Ledger
    ) -> Batch:
        batch = super().parse(lines, header, columns, ledger)
        if self.quotes or b'""' not in lines.excerpt.data:
            return batch
        problems = {
            row: "a field is in quotes, and doubles the quotes inside it."
            for column in batch.columns.values()
            for row in np.flatnonzero(pc.match_substring_regex(column, _QUOTED_AS_IN_CSV)).tolist()
        }
        remedy = f"{self._use_csv} If the quotes are part of the text, set `quotes: literal`"
        return ledger.reject_rows(batch, problems, "ambiguous quotes", remedy)

    def wrong_count(self, header: Header, found: int, line: Spans) -> str:
        problem = super().wrong_count(header, found, line)
        fields = line.text()[0].as_py().split(self.delimiter)
        if self.quotes or all(each.startswith('"') == each.endswith('"') for each in fields):
            return problem
        return (
            f"{problem.removesuffix('.')}. A quoted field may go on past its end. {self._use_csv}"
        )

    @property
    def _use_csv(self) -> str:
        written = self.delimiter.replace("\t", "\\t")
        return f'If pandas or Excel wrote the file, use `type: csv` with `delimiter: "{written}"`.'
