"""A temporary file that is written once and read in ranges, each checked against checksums."""

import errno
import functools
import uuid
from collections.abc import Iterator, Sequence
from typing import Self

import msgspec
import numpy as np
import xxhash

from seqmill import storage

_PAGE_BYTES = 16 << 10  # each has a checksum, so a read is widened to whole pages


class SpillFile(msgspec.Struct, frozen=True):
    """The content is followed by a 64-bit checksum of each of its pages."""

    path: str
    size: int  # of the content
    salt: int  # of the checksums, so that no other file can pass for this one

    @classmethod
    def write(cls, prefix: str, arrays: Sequence[np.ndarray], *, durable: bool = False) -> Self:
        """Writes the arrays one after another, to a new file whose path starts with `prefix`.

        A runner may run a step twice, and users' code may give other records the second time. With
        a file for each attempt, the runner can keep the output of either.
        """
        salt, parts = uuid.uuid4().int % 2**62, [array.view(np.uint8).data for array in arrays]
        written = cls(f"{prefix}.{salt:x}.run", sum(map(len, parts)), salt)
        with storage.create(written.path, durable=durable) as file:
            file.writelines(parts)
            file.write(written._checksums(parts, first_page=0))
        return written

    @property
    def size_on_disk(self) -> int:
        return self.size + 8 * -(-self.size // _PAGE_BYTES)

    def read(self, start: int, stop: int) -> np.ndarray:
        """These bytes of the content."""
        first, end = start // _PAGE_BYTES, -(-stop // _PAGE_BYTES)
        skipped = first * _PAGE_BYTES
        pages = storage.read_range(self.path, skipped, min(end * _PAGE_BYTES, self.size))
        if self._checksums([memoryview(pages)], first) != self._stated_checksums(first, end):
            _checksums_on_store.cache_clear()  # the next attempt may fetch a sound copy
            problem = "was changed or damaged after it was written. Build again, or check the disk"
            raise OSError(errno.EIO, f"{self.path} {problem}")
        return np.frombuffer(pages, np.uint8)[start - skipped : stop - skipped]

    def is_intact(self) -> bool:
        """Whether the file is still as it was written, which a power cut can undo."""
        try:
            self.read(0, self.size)
        except (OSError, EOFError):
            return False
        return True

    def _stated_checksums(self, first_page: int, end_page: int) -> bytes:
        if storage.is_local(self.path):
            start, stop = self.size + 8 * first_page, self.size + 8 * end_page
            return storage.read_range(self.path, start, stop)
        return _checksums_on_store(self)[8 * first_page : 8 * end_page]

    def _checksums(self, parts: Sequence[memoryview], first_page: int) -> bytes:
        pages = enumerate(_pages(parts), self.salt + first_page)
        return b"".join([xxhash.xxh3_64_digest(page, salt) for salt, page in pages])


@functools.lru_cache(maxsize=256)
def _checksums_on_store(file: SpillFile) -> bytes:
    """Kept, since fetching them for each read would double the requests."""
    return storage.read_range(file.path, file.size, file.size_on_disk)


def _pages(parts: Sequence[memoryview]) -> Iterator[bytes | memoryview]:
    """The pages of the parts taken together. Only a page that spans two parts is copied."""
    begun = b""
    for part in parts:
        missing = -len(begun) % _PAGE_BYTES
        begun, rest = begun + part[:missing], part[missing:]
        if len(begun) == _PAGE_BYTES:
            yield begun
            begun = b""
        whole = len(rest) - len(rest) % _PAGE_BYTES
        yield from (rest[at : at + _PAGE_BYTES] for at in range(0, whole, _PAGE_BYTES))
        begun += rest[whole:]
    if begun:
        yield begun
