import dataclasses

import numpy as np
import pyarrow as pa
import pytest

from seqmill.columns.batch import Batch, columns_of
from seqmill.columns.ledger import Ledger
from seqmill.preprocessors import as_preprocessor


@dataclasses.dataclass
class Outcome:
    examples: list
    rows: list  # the source row of each example
    identities: list
    dropped: dict
    added: int
    bad: list  # (row, problem)

    def __getitem__(self, name):
        return [example[name] for example in self.examples]


def _run(rows, steps, size, arrow, skip_bad, salt):
    ledger, batches = Ledger(skip_bad=skip_bad), []
    for start in range(0, len(rows), size):
        part = rows[start : start + size]
        columns = columns_of(part)
        if arrow:
            columns = {name: pa.array(values) for name, values in columns.items()}
        batch = Batch.at(0, np.arange(start, start + len(part)), columns)
        for position, step in enumerate(steps):
            batch = step.apply(batch, ledger, salt + position)
        batches.append(batch)
    return Outcome(
        examples=[example for batch in batches for example in batch.examples()],
        rows=[row for batch in batches for row in batch.offsets.tolist()],
        identities=[each for batch in batches for each in batch.identities.tolist()],
        dropped=dict(ledger.dropped),
        added=ledger.added,
        bad=sorted((error.offset, error.problem.split(". ")[0]) for error in ledger.first_bad),
    )


@pytest.fixture
def run():
    """Applies steps to rows, and checks that the size of the batches makes no difference."""

    def run(rows, *steps, arrow=False, skip_bad=False, salt=0):
        steps = [as_preprocessor(step) for step in steps]
        whole = _run(rows, steps, len(rows), arrow, skip_bad, salt)
        for size in (1, 3):
            batched = _run(rows, steps, size, arrow, skip_bad, salt)
            assert batched == whole
            assert _types(batched) == _types(whole)  # 1 equals 1.0
        return whole

    return run


def _types(outcome):
    return [{name: type(value) for name, value in each.items()} for each in outcome.examples]
