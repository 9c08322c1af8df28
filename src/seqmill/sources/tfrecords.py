"""The framing of TFRecord files that other programs wrote."""

import functools
import struct
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import google_crc32c
import numpy as np

from seqmill.errors import RecordError
from seqmill.records.encoding import FOOTER_BYTES, HEADER_BYTES, masked
from seqmill.sources.excerpts import Excerpt, too_long
from seqmill.sources.lines import Spans

_DAMAGED = "The file is damaged, or is not a TFRecord file.\nFetch it again, or narrow the glob."


class Frames(NamedTuple):
    excerpt: Excerpt
    bounds: list[int]  # where each record starts in the excerpt, and where the last ends

    @property
    def offsets(self) -> np.ndarray:
        return np.array(self.bounds[:-1]) + self.excerpt.offset

    def payloads(self) -> Spans:
        """The records' contents. A wrong checksum fails even under `on_bad_record: skip`."""
        data, bounds = self.excerpt.data, np.array(self.bounds)
        payloads = Spans(self.excerpt, bounds[:-1] + HEADER_BYTES, bounds[1:] - FOOTER_BYTES)
        checksums = map(google_crc32c.value, payloads.to_bytes())
        found = masked(np.fromiter(checksums, np.uint32, len(payloads)))
        footers = payloads.ends[:, None] + np.arange(FOOTER_BYTES)
        stated = np.frombuffer(data, np.uint8)[footers].view("<u4").ravel()
        for offset in self.offsets[found != stated]:
            problem = f"the record does not match its checksum. {_DAMAGED}"
            raise RecordError(self.excerpt.file, int(offset), problem)
        return payloads


@functools.lru_cache(1 << 16)
def framed_size(header: bytes) -> int | None:
    """The size of the record that has this header, framing included; None if it is no header."""
    if len(header) < HEADER_BYTES:
        return None
    size, stated = struct.unpack("<QI", header)
    found = masked(np.array([google_crc32c.value(header[:8])], np.uint32))[0]
    return HEADER_BYTES + size + FOOTER_BYTES if found == stated else None


def whole_frames(chunks: Iterable[bytes], file: int, offset: int, limit: int) -> Iterator[Frames]:
    """Regroups chunks, the first of which starts a record at `offset`, into whole records."""
    held: list[bytes] = []
    missing = HEADER_BYTES
    for chunk in chunks:
        held.append(chunk)
        if (missing := missing - len(chunk)) > 0:
            continue
        data, bounds = b"".join(held), [0]
        start, end = 0, len(data)
        while (size := framed_size(data[start : start + HEADER_BYTES])) and start + size <= end:
            if size > limit:
                break
            start += size
            bounds.append(start)
        if start:
            yield Frames(Excerpt(file, offset, data[:start]), bounds)
        offset, held = offset + start, [data[start:]]
        if size is None and end - start >= HEADER_BYTES:
            raise RecordError(file, offset, f"the length does not match its checksum. {_DAMAGED}")
        if size and size > limit:
            raise too_long(file, offset, limit)
        missing = start + (size or HEADER_BYTES) - end
    if any(held):
        raise RecordError(file, offset, f"the record is cut short. {_DAMAGED}")


def only_records(every: Iterable[Frames], numbers: range) -> Iterator[Frames]:
    """The records of a file that have these numbers."""
    first = 0
    for frames in every:
        bounds = frames.bounds[max(numbers.start - first, 0) : numbers.stop - first + 1]
        if len(bounds) == len(frames.bounds):
            yield frames
        elif len(bounds) > 1:
            excerpt = frames.excerpt.before(bounds[-1]).after(bounds[0])
            yield Frames(excerpt, [bound - bounds[0] for bound in bounds])
        if (first := first + len(frames.bounds) - 1) >= numbers.stop:
            return
