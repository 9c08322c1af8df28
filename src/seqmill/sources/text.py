"""Text files with an example on each line."""

from seqmill.columns.batch import Batch
from seqmill.columns.ledger import Ledger
from seqmill.options import options
from seqmill.sources.line_source import Header, LineDataSource
from seqmill.sources.lines import Spans


@options
class TextLineDataSource(LineDataSource):
    """Each line that is not blank is a record with one column, `text`."""

    def parse(
        self, lines: Spans, header: Header, columns: frozenset[str] | None, ledger: Ledger
    ) -> Batch:
        return Batch.at(lines.excerpt.file, lines.offsets, {"text": lines.text()})
