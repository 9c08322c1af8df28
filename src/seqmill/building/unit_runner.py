"""The one loop that takes a task's records from its source through its steps, keeping the ledger.

Builds, full passes, uncached reads, `ReadTask` and previews all run it, so they cannot disagree.
"""

import contextlib
import traceback
from collections.abc import Callable, Iterable, Iterator

from seqmill.building.counting import Tally, count_batch, tally_ledger
from seqmill.building.drop_list import DropListed, check_drop_list
from seqmill.building.portions import preprocess_in_portions
from seqmill.building.tokenizing import Tokenized, Tokenizer, columns_used
from seqmill.cache.manifest import Counts
from seqmill.columns.batch import BATCH_BYTES, Batch
from seqmill.columns.ledger import Ledger
from seqmill.errors import DataError, RecordError, SeqmillError, unknown
from seqmill.hashing import salt_of
from seqmill.preprocessors import Preprocessor
from seqmill.sources.base import Piece, Split
from seqmill.spec.task import TRAIN, Task

_PIECE_BYTES = 8 << 20


class UnitRunner:
    """Runs a task on pieces of one split, and accounts for every record of them."""

    def __init__(self, task: Task, split: Split, seed: int) -> None:
        self.task, self.split, self.seed = task, split, seed
        self.ledger = Ledger(skip_bad=task.source.on_bad_record == "skip")
        self.tokenizer = Tokenizer(task)
        self._made: list[Counts] = []

    def tokenized(self, pieces: Iterable[Piece]) -> Iterator[Tokenized]:
        """The examples as they are stored, in batches that are not empty."""
        check_drop_list(self.task, self.split.name)
        for batch in self._preprocessed(pieces):
            if (tokenized := self.tokenizer.tokenize(batch, self.ledger)).batch:
                self._made.append(count_batch(self.task, tokenized))
                yield tokenized

    def examples(
        self, pieces: Iterable[Piece], last_step: Callable[[Batch, Ledger], Batch] | None = None
    ) -> Iterator[Batch]:
        """The examples as the preprocessors leave them, with `last_step` in place of tokenizing."""
        for batch in self._preprocessed(pieces):
            batch = self.tokenizer.written.unmark(batch)
            if batch := last_step(batch, self.ledger) if last_step else batch:
                self._made.append(Counts(examples=len(batch)))
                yield batch

    def tally(self) -> Tally:
        """Of all that `tokenized` or `examples` has given so far."""
        return tally_ledger(self.ledger, self._made)

    def records(self, pieces: Iterable[Piece]) -> Iterator[Batch]:
        """The source's records, with the batches of small files joined."""
        columns = source_columns(self.task)
        waiting: list[Batch] = []
        waiting_bytes = 0
        for piece in pieces:
            for number, batch in enumerate(self._read(piece, columns)):
                waiting.append(batch)
                # A piece with a second batch is large, whatever size the source guessed for it.
                waiting_bytes += BATCH_BYTES if number else piece.size
                if waiting_bytes >= BATCH_BYTES // 2:
                    yield Batch.concatenate(waiting)
                    waiting, waiting_bytes = [], 0
        if waiting:
            yield Batch.concatenate(waiting)

    def steps(self, batch: Batch) -> Iterator[tuple[Preprocessor, Batch]]:
        """Each preprocessor with the batch that it leaves, until no example is left."""
        for position, step in enumerate(self.task.preprocessors):
            if position == self.tokenizer.written.first_step:
                batch = self.tokenizer.written.mark(batch)
            if batch and (self.split.name == TRAIN or not isinstance(step, DropListed)):
                salt = salt_of("preprocess", self.seed, self.split.name, position)
                batch = step.apply(batch, self.ledger, salt)
                yield step, batch

    def preprocess(self, batch: Batch) -> Batch:
        for _, after_step in self.steps(batch):
            batch = after_step
        return batch

    def _preprocessed(self, pieces: Iterable[Piece]) -> Iterator[Batch]:
        for batch in self.records(pieces):
            yield from preprocess_in_portions(self.task.name, batch, self.steps)

    def _read(self, piece: Piece, columns: frozenset[str] | None) -> Iterator[Batch]:
        # A record counts as read if the source yields it, or drops it while it makes a batch. The
        # steps write to the same ledger between batches, so only the change during a read counts.
        ledger, lost_before = self.ledger, self.ledger.net_loss
        for batch in self.task.source.read(self.split, piece, columns, ledger):
            ledger.read += len(batch) + ledger.net_loss - lost_before
            if batch:
                yield batch
            lost_before = ledger.net_loss
        ledger.read += ledger.net_loss - lost_before


def list_split(task: Task, name: str) -> Split:
    """The split's files, and the source's columns that only optional features are made from."""
    if name not in task.splits:
        raise unknown(f"split of task {task.name}:", name, task.splits)
    optional = {name for name, each in task.stored_features.items() if not each.required}
    for_required: frozenset[str] | None = columns_used(task) - optional
    for step in reversed(task.preprocessors):
        for_required = step.columns_behind(for_required)
    if (for_all := source_columns(task)) is not None and for_required is not None:
        optional = set(for_all - for_required)
    return Split(name, task.source.list_files(name), frozenset(optional))


def all_pieces(task: Task, split: Split, piece_bytes: int = _PIECE_BYTES) -> Iterator[Piece]:
    for piece in task.source.cut(split, piece_bytes):
        if piece.needs_scan:
            yield from task.source.scan(split, piece, piece_bytes, source_columns(task))
        else:
            yield piece


def source_columns(task: Task) -> frozenset[str] | None:
    """The columns that the task needs from its source; None for all."""
    columns: frozenset[str] | None = columns_used(task)
    for step in reversed(task.preprocessors):
        columns = step.columns_needed(columns)
    return columns


@contextlib.contextmanager
def located_errors(task: Task, split: Split) -> Iterator[None]:
    """Turns whatever a task's data or code raises into a DataError that names task and place.

    I/O errors pass unchanged, since another attempt may succeed.
    """
    try:
        yield
    except RecordError as error:
        place = task.source.locate(split, error.file, error.offset)
        raise DataError(f"task {task.name}, {place}: {error.problem}") from error.__cause__
    except (SeqmillError, PermissionError) as error:
        raise DataError(f"task {task.name}, split {split.name}: {error}") from error.__cause__
    except (OSError, EOFError):
        raise
    except Exception as error:
        frame = traceback.extract_tb(error.__traceback__)[-1]
        raise DataError(
            f"task {task.name}, split {split.name}: {type(error).__name__}: {error}\n"
            f"It was raised in {frame.filename} line {frame.lineno}."
        ) from error
