"""Regroups a stream of text into excerpts that hold whole lines."""

import itertools
from codecs import BOM_UTF8
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from seqmill.errors import RecordError
from seqmill.sources.base import in_groups
from seqmill.sources.matching import shown
from seqmill.sources.other_formats import of_no_other_format
from seqmill.sources.streams import read_chunks
from seqmill.storage import File

CARRIAGE_RETURNS = (
    "the lines end with carriage returns only, and only a line feed ends a line.\n"
    "Save the file with Unix or Windows line endings."
)


class Excerpt(NamedTuple):
    """Some consecutive bytes of a file's content, with where they came from."""

    file: int
    offset: int  # in the file's text, once that is decompressed and in UTF-8
    data: bytes

    @property
    def first(self) -> int:
        """The position of the first line's text, which is past a byte order mark."""
        return len(BOM_UTF8) if self.offset == 0 and self.data.startswith(BOM_UTF8) else 0

    @property
    def end(self) -> int:
        return self.offset + len(self.data)

    def before(self, position: int) -> "Excerpt":
        return Excerpt(self.file, self.offset, self.data[:position])

    def after(self, position: int) -> "Excerpt":
        return Excerpt(self.file, self.offset + position, self.data[position:])

    def line_end(self, position: int) -> int:
        """Where the line after the one that holds `position` starts."""
        return self.data.find(b"\n", position) + 1 or len(self.data)


def too_long(file: int, offset: int, limit: int) -> RecordError:
    return RecordError(
        file,
        offset,
        f"the record is longer than the limit of {limit:,} bytes.\n"
        "Check the file's format, or raise `max_record_bytes` on the source.",
    )


def whole_lines(
    chunks: Iterable[bytes], file: int, offset: int, limit: int, to_the_end: bool = True
) -> Iterator[Excerpt]:
    """Regroups chunks, the first of which starts a line at `offset`. Refuses too long a line.

    `to_the_end` says that the file ends where the chunks do.
    """
    unfinished, chunks = bytearray(), iter(chunks)
    while (chunk := next(chunks, None)) is not None:
        if end := chunk.rfind(b"\n") + 1:
            excerpt = Excerpt(file, offset, b"".join([unfinished, memoryview(chunk)[:end]]))
            line = excerpt.data.rstrip() if offset == 0 and to_the_end else b""
            if b"\r" in line and b"\n" not in line:
                has_more, chunks = _holds_text(chunks)
                if not has_more and not chunk[end:].strip():  # only a final line feed was added
                    _refuse_carriage_returns(line, file, offset)
            offset, unfinished = excerpt.end, bytearray()
            yield excerpt
        unfinished += chunk[end:]
        if len(unfinished) > limit + len(b"\r"):
            _refuse_carriage_returns(unfinished, file, offset)
            raise too_long(file, offset, limit)
    if unfinished and (offset, unfinished) != (0, BOM_UTF8):
        _refuse_carriage_returns(unfinished, file, offset)
        yield Excerpt(file, offset, bytes(unfinished))


def _holds_text(chunks: Iterator[bytes]) -> tuple[bool, Iterator[bytes]]:
    """Whether the chunks hold more than white space, and the chunks again."""
    chunks, ahead = itertools.tee(chunks)
    return any(map(bytes.strip, ahead)), chunks


def _refuse_carriage_returns(unfinished: bytes | bytearray, file: int, offset: int) -> None:
    if offset == 0 and unfinished.find(b"\r", 0, -1) >= 0 and b"\0" not in unfinished:
        raise RecordError(file, 0, CARRIAGE_RETURNS)


def lines_between(
    file: File, position: int, start: int, stop: int, limit: int
) -> Iterator[Excerpt]:
    """The lines of a plain file that start in this range of bytes."""
    offset = max(start - 1, 0)
    chunks = read_chunks(file, offset, stop)
    if not start:
        chunks = of_no_other_format(chunks, shown(file))
    else:
        for chunk in chunks:
            skipped = chunk.find(b"\n") + 1
            offset += skipped or len(chunk)
            if offset >= stop:
                return
            if skipped:
                chunks = itertools.chain([chunk[skipped:]], chunks)
                break
    for excerpt in whole_lines(chunks, position, offset, limit):
        if excerpt.end >= stop:
            yield excerpt.before(excerpt.line_end(stop - 1 - excerpt.offset))
            return
        yield excerpt


def skip_lines(excerpts: Iterable[Excerpt], count: int) -> Iterator[Excerpt]:
    for excerpt in excerpts:
        start = 0
        while count and start < len(excerpt.data):
            start, count = excerpt.line_end(start), count - 1
        if start < len(excerpt.data):
            yield excerpt.after(start)


def gather(excerpts: Iterable[Excerpt], size: int) -> Iterator[Excerpt]:
    """Joins neighbouring excerpts into ones of about `size` bytes."""
    return map(join, in_groups(excerpts, lambda excerpt: len(excerpt.data), size))


def join(excerpts: Sequence[Excerpt]) -> Excerpt:
    return excerpts[0]._replace(data=b"".join(excerpt.data for excerpt in excerpts))
