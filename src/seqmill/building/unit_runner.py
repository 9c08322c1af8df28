"""Runs a task's source and preprocessors. The build, previews and uncached reads share this."""

import contextlib
import traceback
from collections.abc import Iterable, Iterator

from seqmill.building.tokenizing import Tokenized, columns_used, tokenize
from seqmill.columns.batch import BATCH_BYTES, Batch
from seqmill.columns.ledger import Ledger
from seqmill.errors import DataError, RecordError, SeqmillError, unknown
from seqmill.hashing import salt_of
from seqmill.sources.base import Piece, Split
from seqmill.spec.task import Task

_PIECE_BYTES = 8 << 20


def list_split(task: Task, name: str) -> Split:
    if name not in task.splits:
        raise unknown(f"split of task {task.name}:", name, task.splits)
    optional = {name for name, each in task.stored_features.items() if not each.required}
    for_required: frozenset[str] | None = columns_used(task) - optional
    for step in reversed(task.preprocessors):
        for_required = step.columns_behind(for_required)
    if (for_all := source_columns(task)) is not None and for_required is not None:
        optional = set(for_all - for_required)
    return Split(name, task.source.list_files(name), frozenset(optional))


def new_ledger(task: Task) -> Ledger:
    return Ledger(skip_bad=task.source.on_bad_record == "skip")


def read_tokenized(
    task: Task, split: Split, pieces: Iterable[Piece], ledger: Ledger, seed: int
) -> Iterator[Tokenized]:
    """The pieces' examples as they are stored, in batches that are not empty."""
    for batch in read_pieces(task, split, pieces, ledger):
        batch = preprocess(task, split, batch, ledger, seed)
        if batch and (tokenized := tokenize(task, batch, ledger)).batch:
            yield tokenized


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


def read_pieces(
    task: Task, split: Split, pieces: Iterable[Piece], ledger: Ledger
) -> Iterator[Batch]:
    """The source's records, with the batches of small files joined. Counts them as read."""
    columns = source_columns(task)
    waiting: list[Batch] = []
    waiting_bytes = 0
    for piece in pieces:
        for number, batch in enumerate(_counted(task, split, piece, columns, ledger)):
            waiting.append(batch)
            # A piece with a second batch is large, whatever size the source guessed for it.
            waiting_bytes += BATCH_BYTES if number else piece.size
            if waiting_bytes >= BATCH_BYTES // 2:
                yield Batch.concatenate(waiting)
                waiting, waiting_bytes = [], 0
    if waiting:
        yield Batch.concatenate(waiting)


def _counted(
    task: Task, split: Split, piece: Piece, columns: frozenset[str] | None, ledger: Ledger
) -> Iterator[Batch]:
    lost_before = ledger.net_loss
    for batch in task.source.read(split, piece, columns, ledger):
        ledger.read += len(batch) + ledger.net_loss - lost_before
        if batch:
            yield batch
        lost_before = ledger.net_loss
    ledger.read += ledger.net_loss - lost_before


def step_salt(seed: int, split: str, position: int) -> int:
    return salt_of("preprocess", seed, split, position)


def preprocess(task: Task, split: Split, batch: Batch, ledger: Ledger, seed: int) -> Batch:
    for position, step in enumerate(task.preprocessors):
        if batch:
            batch = step.apply(batch, ledger, step_salt(seed, split.name, position))
    return batch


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
