"""What the build needs from a source."""

import abc
import dataclasses
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, ClassVar, Literal, TypeVar

import pydantic

from seqmill.columns.batch import Batch
from seqmill.columns.ledger import Ledger
from seqmill.options import NOT_IN_DEFINITION, options
from seqmill.storage import File

T = TypeVar("T")


@dataclasses.dataclass(frozen=True)
class Piece:
    """A part of a split that one worker reads alone. Pieces come in source order."""

    file: int  # the position of its file in the split
    start: int  # in the source's own terms: bytes, rows or row groups
    stop: int
    size: int  # about how many bytes of text it holds, for even work and for progress
    needs_scan: bool = False  # too large, and can only be divided by reading it: see `scan`
    data: bytes | None = None  # content that `scan` has read already and hands on to `read`
    detail: Any = None  # anything else small that `read` needs, such as the header


@dataclasses.dataclass(frozen=True)
class Split:
    """One split of a source, with its files as they were when the job was planned."""

    name: str
    files: Sequence[File]
    optional: frozenset[str] = frozenset()  # the columns that the task can do without


@options
class DataSource(abc.ABC):
    """Records in named splits. Bad data raises DataError; I/O errors pass, to be retried.

    A record's place is its file and its offset there. Neither the records nor their places may
    depend on how the split was cut into pieces.
    """

    version: ClassVar[int] = 1  # raise it when the same options give other records

    _: dataclasses.KW_ONLY
    on_bad_record: Literal["fail", "skip"] = "fail"
    max_bad_share: pydantic.NonNegativeFloat = dataclasses.field(
        default=0.01, metadata=NOT_IN_DEFINITION
    )

    @property
    @abc.abstractmethod
    def splits(self) -> tuple[str, ...]:
        """The names of the splits."""

    @abc.abstractmethod
    def list_files(self, split: str) -> list[File]:
        """Every file that the split depends on, without reading any. Raises SpecError."""

    def notes(self) -> list[str]:
        """What a user should know about the choice of files, such as that some are left out."""
        return []

    def estimate_size(self, split: Split) -> int:
        """About how many bytes of text the split holds. It sets the default number of shards."""
        return sum(file.size for file in split.files)

    @abc.abstractmethod
    def cut(self, split: Split, piece_bytes: int) -> Iterator[Piece]:
        """Pieces of at most about `piece_bytes` that cover the split. It may read headers."""

    def scan(
        self, split: Split, piece: Piece, piece_bytes: int, columns: frozenset[str] | None = None
    ) -> Iterator[Piece]:
        """Reads through a piece that `needs_scan` to divide it. Only `columns` need be kept."""
        raise NotImplementedError

    @abc.abstractmethod
    def read(
        self, split: Split, piece: Piece, columns: frozenset[str] | None, ledger: Ledger
    ) -> Iterator[Batch]:
        """The piece's records, with at least those of `columns` that exist; None asks for all."""

    @abc.abstractmethod
    def locate(self, split: Split, file: int, offset: int) -> str:
        """A place in words, such as `data/train.tsv line 1207`. It may read the file."""

    def locate_all(self, split: Split, places: Sequence[tuple[int, int]]) -> list[str]:
        """Several places, each a file and an offset, for sources that find them faster together."""
        return [self.locate(split, file, offset) for file, offset in places]

    def check_total(self, split: Split, records: int) -> None:  # noqa: B027
        """Raises DataError if the split should not have had this many records."""


def in_groups(items: Iterable[T], size_of: Callable[[T], int], most: int) -> Iterator[list[T]]:
    """Neighbouring items whose sizes add up to at most `most`. A larger item is a group alone."""
    group: list[T] = []
    total = 0
    for item in items:
        size = size_of(item)
        if group and total + size > most:
            yield group
            group, total = [], 0
        group.append(item)
        total += size
    if group:
        yield group
