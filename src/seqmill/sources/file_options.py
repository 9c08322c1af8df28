"""The options that say how a source's files were saved, and the reading that follows from them."""

import codecs
import dataclasses
import itertools
from collections.abc import Iterator, Sequence
from typing import Annotated

import pydantic

from seqmill.columns.batch import BATCH_BYTES
from seqmill.columns.ledger import Ledger
from seqmill.options import NOT_IN_DEFINITION, options
from seqmill.sources import streams
from seqmill.sources.base import Split
from seqmill.sources.excerpts import Excerpt, lines_between, whole_lines
from seqmill.sources.matching import shown
from seqmill.sources.other_formats import empty_download, of_no_other_format
from seqmill.sources.streams import Compression
from seqmill.storage import File


def _canonical_encoding(name: str) -> str:
    try:
        "".encode(name)
    except LookupError:
        raise ValueError(f"{name!r} is not a text encoding that Python knows") from None
    return codecs.lookup(name).name.removesuffix("-sig")


@options
class CompressedFiles:
    _: dataclasses.KW_ONLY
    compression: Compression = "auto"  # by each file's suffix
    max_record_bytes: pydantic.PositiveInt = dataclasses.field(
        default=256 << 20, metadata=NOT_IN_DEFINITION
    )

    def compression_of(self, file: File) -> Compression:
        return streams.compression_of(file, self.compression)

    def is_plain(self, file: File) -> bool:
        """Whether the file's bytes are its content, so that it can be read from anywhere."""
        return self.compression_of(file) == "none"

    def content_size(self, file: File) -> int:
        is_compressed = self.compression_of(file) != "none"
        return file.size * (streams.TYPICAL_COMPRESSION_RATIO if is_compressed else 1)

    def content(self, file: File, likely_stop: int | None = None) -> Iterator[bytes]:
        compression, path = self.compression_of(file), shown(file)
        chunks = of_no_other_format(streams.read_chunks(file, 0, likely_stop), path)
        if compression == "none":
            return chunks
        if not file.size:
            raise empty_download(path, compression)
        return of_no_other_format(streams.decompress(chunks, compression, path), path)


@options
class TextFiles(CompressedFiles):
    _: dataclasses.KW_ONLY
    encoding: Annotated[str, pydantic.AfterValidator(_canonical_encoding)] = "utf-8"

    def is_plain(self, file: File) -> bool:
        return self.encoding == "utf-8" and super().is_plain(file)

    def content(self, file: File, likely_stop: int | None = None) -> Iterator[bytes]:
        chunks = super().content(file, likely_stop)
        if self.encoding == "utf-8":
            return chunks
        return streams.to_utf8(chunks, self.encoding, shown(file))

    def excerpts(self, chunks: Iterator[bytes], file: int) -> Iterator[Excerpt]:
        return whole_lines(chunks, file, 0, self.max_record_bytes)

    def excerpts_between(
        self, split: Split, file: int, start: int, stop: int, data: bytes | None
    ) -> Iterator[Excerpt]:
        """The lines that start in this range of a file's text, which `data` may hold already."""
        if data is not None:
            chunks = streams.at_most(BATCH_BYTES, [data])
            return whole_lines(chunks, file, start, self.max_record_bytes, to_the_end=False)
        return lines_between(split.files[file], file, start, stop, self.max_record_bytes)

    def excerpts_to_scan(self, split: Split, file: int, piece_bytes: int) -> Iterator[Excerpt]:
        """A whole file, in excerpts small enough to make even pieces of."""
        chunks = streams.at_most(-(-piece_bytes // 4), self.content(split.files[file]))
        return self.excerpts(chunks, file)

    def locate(self, split: Split, file: int, offset: int) -> str:
        return self.locate_all(split, [(file, offset)])[0]

    def locate_all(self, split: Split, places: Sequence[tuple[int, int]]) -> list[str]:
        lines = {}
        for file, in_file in itertools.groupby(sorted(places), key=lambda place: place[0]):
            chunks = self.content(split.files[file], 0)
            chunk, start, lines_before = b"", 0, 0
            for _, offset in in_file:
                while start + len(chunk) < offset and (following := next(chunks, None)) is not None:
                    start, lines_before = start + len(chunk), lines_before + chunk.count(b"\n")
                    chunk = following
                lines[file, offset] = lines_before + chunk.count(b"\n", 0, offset - start) + 1
        return [f"{shown(split.files[place[0]])} line {lines[place]}" for place in places]

    def reject_encoding(self, file: int, offset: int, ledger: Ledger) -> None:
        ledger.reject(
            file,
            offset,
            "not text",
            f"the bytes are not {self.encoding.upper()} text, or hold a NUL. A file in another "
            "encoding needs the source's `encoding` option, such as latin-1 or utf-16.",
            "Set it (or `compression`, for a compressed file without its usual suffix)",
        )
