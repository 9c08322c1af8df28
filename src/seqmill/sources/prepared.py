"""What TFDS and Hugging Face data sets share: splits that the data set itself lists, and slices."""

import abc
import functools
import json
from collections.abc import Callable, Iterator, Sequence
from typing import Annotated, Any, NamedTuple

import pydantic

from seqmill import storage
from seqmill.errors import SpecError, naming, unknown
from seqmill.options import OneOrMore, options
from seqmill.sources.base import Piece, Split
from seqmill.sources.hold_out import DivisibleDataSource
from seqmill.sources.record_files import WHOLE_FILE
from seqmill.sources.slices import Slice, parse_slices
from seqmill.sources.split_files import TRAIN
from seqmill.storage import File

ALL_ROWS = range(1 << 62)

_ALL_SPLITS = "all"
_NO_DATA = "To load the spec on a machine without the data, list the source's `splits`."


class StoredSplit(NamedTuple):
    shards: Sequence[File]
    count_rows: Callable[[], Sequence[int]]  # of each shard; called only for a slice
    metadata: Sequence[File]  # the files that describe it


class Part(NamedTuple):
    """The rows that a split takes from one shard."""

    file: File
    rows: range
    size: int


def _by_name(splits: Any) -> Any:
    names = [splits] if isinstance(splits, str) else splits
    return {name: name for name in names} if isinstance(names, list | tuple) else splits


Selection = Annotated[
    dict[str, OneOrMore[str]],
    pydantic.BeforeValidator(
        _by_name, json_schema_input_type=str | list[str] | dict[str, str | list[str]]
    ),
]


@options
class PreparedDataSource(DivisibleDataSource):
    """A split's files are its shards, then its metadata. A whole shard's `detail` is its rows."""

    selection: Selection = pydantic.Field(
        default_factory=dict, validation_alias="splits", kw_only=True
    )

    @abc.abstractmethod
    def stored_names(self) -> Sequence[str]:
        """The names of the splits that the data set holds."""

    @abc.abstractmethod
    def stored_split(self, name: str) -> StoredSplit: ...

    @functools.cached_property
    def given_splits(self) -> tuple[str, ...]:
        try:
            return tuple(self.selection or self.stored_names())
        except SpecError as error:
            raise SpecError(f"{error}\n{_NO_DATA}") from None

    def _slices(self, split: str) -> Iterator[Slice]:
        names = self.stored_names()
        for expression in self.selection.get(split, ()):
            for each in parse_slices(expression):
                if each.split in names:
                    yield each
                elif each == Slice(_ALL_SPLITS):
                    yield from map(Slice, names)
                else:
                    raise unknown("split of the data set:", each.split, names)
        if not self.selection:
            yield Slice(split)

    def parts(self, split: str) -> tuple[list[Part], list[File]]:
        """What a given split takes from each shard, and the files that describe those shards."""
        parts: list[Part] = []
        metadata: dict[File, None] = {}
        with naming(f"split {split}"):
            for each in self._slices(split):
                stored = self.stored_split(each.split)
                metadata |= dict.fromkeys(stored.metadata)
                if each.is_whole:
                    parts += [Part(file, ALL_ROWS, file.size) for file in stored.shards]
                    continue
                lengths = stored.count_rows()
                rows, first = each.rows(lengths), 0
                for file, length in zip(stored.shards, lengths, strict=True):
                    if own := range(max(rows.start - first, 0), min(rows.stop - first, length)):
                        parts.append(Part(file, own, file.size * len(own) // length))
                    first += length
        return parts, list(metadata)

    def list_files(self, split: str) -> list[File]:
        parts, metadata = self.parts(self.origin(split))
        return [*(part.file for part in parts), *metadata]

    def notes(self) -> list[str]:
        if TRAIN not in self.selection:
            return []
        trained_on: dict[File, list[range]] = {}
        for part in self.parts(TRAIN)[0]:
            trained_on.setdefault(part.file, []).append(part.rows)
        return [
            f"split {split}: shares examples with {TRAIN}, as the spec says."
            for split in self.selection
            if split != TRAIN
            and any(
                rows.start < part.rows.stop and part.rows.start < rows.stop
                for part in self.parts(split)[0]
                for rows in trained_on.get(part.file, ())
            )
        ]

    def estimate_size(self, split: Split) -> int:
        parts, _ = self.parts(self.origin(split.name))
        return round(sum(part.size for part in parts) * self.share(split.name))

    def cut(self, split: Split, piece_bytes: int) -> Iterator[Piece]:
        for position, (_, rows, size) in enumerate(self.parts(self.origin(split.name))[0]):
            yield Piece(position, 0, WHOLE_FILE, size, needs_scan=size > piece_bytes, detail=rows)


def read_json(file: File) -> Any:
    try:
        return json.loads(storage.read(file.path))
    except ValueError as error:
        raise SpecError(f"{file.path} is damaged ({error}). Fetch the data set again.") from None


def files_in(folder: str, names: Sequence[str]) -> list[File]:
    """These files of a data set, all of which must be there."""
    listed = {file.path: file for file in storage.list_files(folder)}
    files = []
    for path in (storage.join(folder, name) for name in names):
        if not (file := listed.get(path) or storage.stat(path)):
            raise SpecError(f"{path} is missing from its data set. Fetch the data set again.")
        files.append(file)
    return files
