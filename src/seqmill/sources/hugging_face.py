"""Data sets that Hugging Face's `datasets` saved, and other Arrow files."""

import contextlib
import functools
from collections.abc import Iterator, Sequence
from typing import Any

import pyarrow as pa

from seqmill import storage
from seqmill.errors import DataError, SpecError
from seqmill.options import Location, options
from seqmill.sources import streams
from seqmill.sources.arrow_rows import ArrowDataSource, Rows, explaining_damage, without_views
from seqmill.sources.base import Piece, Split, in_groups
from seqmill.sources.matching import data_files, shown
from seqmill.sources.prepared import (
    ALL_ROWS,
    Part,
    PreparedDataSource,
    StoredSplit,
    files_in,
    read_json,
)
from seqmill.sources.split_files import TRAIN, SplitFiles
from seqmill.storage import File

_LIST_OF_SPLITS, _LIST_OF_SHARDS = "dataset_dict.json", "state.json"
_FILE_FORMAT = b"ARROW1"  # the stream format, which `datasets` writes, has no such mark
_END_OF_STREAM = b"\xff\xff\xff\xff\0\0\0\0"


@options
class HuggingFaceDataSource(ArrowDataSource, PreparedDataSource):
    """The folder that `save_to_disk` wrote at `path`, or without a path, Arrow files by split."""

    path: Location | None = None

    def __post_init__(self) -> None:
        if self.path is None and not self.selection:
            raise SpecError("give the `path` of a saved data set, or Arrow files as `splits`.")
        super().__post_init__()
        _ = self._patterns  # relative paths are resolved while the spec is being loaded

    @functools.cached_property
    def _patterns(self) -> dict[str, list[Location]]:
        by_split = {} if self.path else self.selection
        return {split: list(map(Location.of, each)) for split, each in by_split.items()}

    def parts(self, split: str) -> tuple[list[Part], list[File]]:
        if self.path:
            return super().parts(split)
        groups = SplitFiles(self._patterns).groups(split)
        return [Part(file, ALL_ROWS, file.size) for (file,) in groups], []

    def notes(self) -> list[str]:
        return super().notes() if self.path else SplitFiles(self._patterns).notes()

    def _file(self, name: str) -> File | None:
        return storage.stat(storage.join(str(self.path), name))

    def stored_names(self) -> Sequence[str]:
        if listing := self._file(_LIST_OF_SPLITS):
            return read_json(listing)["splits"]
        if not self._file(_LIST_OF_SHARDS):
            self._loose_files()
        return [TRAIN]

    def stored_split(self, name: str) -> StoredSplit:
        folder, metadata = str(self.path), []
        if listing := self._file(_LIST_OF_SPLITS):
            folder, metadata = storage.join(folder, name), [listing]
        if listing or self._file(_LIST_OF_SHARDS):
            metadata += files_in(folder, [_LIST_OF_SHARDS])
            names = [each["filename"] for each in read_json(metadata[-1])["_data_files"]]
            shards = files_in(folder, names)
        else:
            shards = self._loose_files()
        return StoredSplit(shards, lambda: list(map(_count_rows, shards)), metadata)

    def _loose_files(self) -> list[File]:
        """A folder is not taken, since it may hold the files of any number of splits."""
        assert self.path
        if not storage.glob(self.path.written, self.path.base):
            raise SpecError(
                f"{self.path} is not a folder that `save_to_disk` wrote, or an Arrow file. "
                "Nothing is downloaded: save the data set first. For other Arrow files, leave out "
                '`path` and write `splits: {train: "data/*.arrow"}`.'
            )
        return data_files(self.path, TRAIN)

    def rows(
        self, split: Split, piece: Piece, keys: frozenset[str] | None, most_bytes: int
    ) -> Iterator[Rows]:
        row = piece.detail.start
        with _opened(split.files[piece.file]) as (names, batches):
            wanted = [name for name in names if keys is None or name in keys]
            selected = (each.select(wanted) for each in _within(batches, piece.detail))
            divided = (part for each in selected for part in _divided(each, most_bytes))
            for group in in_groups(divided, lambda each: each.nbytes + len(each), most_bytes):
                rows = without_views(pa.concat_batches(group) if len(group) > 1 else group[0])
                yield row, rows, names
                row += len(rows)


def _within(batches: Iterator[pa.RecordBatch], rows: range) -> Iterator[pa.RecordBatch]:
    first = 0
    for batch in batches:
        if len(part := batch[max(rows.start - first, 0) : rows.stop - first]):
            yield part
        if (first := first + len(batch)) >= rows.stop:
            return


def _divided(batch: pa.RecordBatch, most_bytes: int) -> Iterator[pa.RecordBatch]:
    try:
        batch.validate(full=True)  # Arrow trusts a file's offsets, and would crash on wrong ones
    except pa.ArrowInvalid as error:
        if "UTF8" not in str(error):  # which makes only its own record bad
            raise
    step = max(len(batch) * most_bytes // max(batch.nbytes, 1), 1)
    return (batch.slice(start, step) for start in range(0, len(batch), step))


@functools.lru_cache(1 << 16)
def _count_rows(file: File) -> int:
    # Mapping a file spares reading all of it, since the counts are in the batches' headers.
    with _opened(file, mapped=storage.is_local(file.path)) as (_, batches):
        return sum(map(len, batches))


@contextlib.contextmanager
def _opened(file: File, mapped: bool = False) -> Iterator[tuple[list[str], Iterator[Any]]]:
    """The names of the file's columns, and its batches."""
    stream = pa.memory_map(file.path) if mapped else storage.open_input(file.path)
    with stream, explaining_damage(file, "an Arrow file"):
        is_stream = stream.read(len(_FILE_FORMAT)) != _FILE_FORMAT
        stream.seek(0)
        if not is_stream:
            reader = pa.ipc.open_file(stream)
            yield reader.schema.names, map(reader.get_batch, range(reader.num_record_batches))
            return
        reader = pa.ipc.open_stream(stream)
        # Arrow would take a stream that is cut between two batches for a whole one.
        if streams.read_range(file, file.size - len(_END_OF_STREAM), file.size) != _END_OF_STREAM:
            raise DataError(f"{shown(file)} is cut short: it has no end mark. Fetch it again.")
        yield reader.schema.names, iter(reader)
