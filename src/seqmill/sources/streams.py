"""A file's content as a stream of chunks: fetched, decompressed and turned into UTF-8."""

import bz2
import codecs
import functools
import lzma
import os
import sys
from collections.abc import Callable, Iterable, Iterator
from typing import Any, Literal

from isal import igzip_lib

from seqmill import storage
from seqmill.columns.batch import BATCH_BYTES
from seqmill.errors import DataError
from seqmill.storage import File

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

Compression = Literal["auto", "none", "gzip", "zlib", "bzip2", "xz", "zstd"]

COMPRESSION_SUFFIXES: dict[str, Compression] = {
    ".gz": "gzip",
    ".gzip": "gzip",
    ".tgz": "gzip",  # only so that it can be named as a tar archive
    ".bz2": "bzip2",
    ".xz": "xz",
    ".zst": "zstd",
    ".zstd": "zstd",
}
TYPICAL_COMPRESSION_RATIO = 3

_DECOMPRESSORS: dict[str, Callable[[], Any]] = {
    "gzip": functools.partial(igzip_lib.IgzipDecompressor, flag=igzip_lib.DECOMP_GZIP),
    "zlib": functools.partial(igzip_lib.IgzipDecompressor, flag=igzip_lib.DECOMP_ZLIB),
    "bzip2": bz2.BZ2Decompressor,
    "xz": functools.partial(lzma.LZMADecompressor, lzma.FORMAT_XZ),
    # Large corpora are often packed with `zstd --long=31`.
    "zstd": functools.partial(
        zstd.ZstdDecompressor, options={zstd.DecompressionParameter.window_log_max: 31}
    ),
}
_DAMAGE: Any = (OSError, igzip_lib.IsalError, lzma.LZMAError, zstd.ZstdError)
_STORE_REQUEST_BYTES = 16 << 20
_OVERRUN_BYTES = 64 << 10
_FEED_BYTES = 128 << 10  # small, since the unused input is copied at the end of each member

# Bytes that cannot be decoded become a NUL. That makes their line a bad record, which can be
# located or skipped like any other.
_UNDECODABLE_AS_NUL = "seqmill.nul"
codecs.register_error(_UNDECODABLE_AS_NUL, lambda error: ("\0", error.end))


def compression_of(file: File, option: Compression) -> Compression:
    if option != "auto":
        return option
    return COMPRESSION_SUFFIXES.get(os.path.splitext(file.path)[1].lower(), "none")


def read_range(file: File, start: int, stop: int) -> bytes:
    try:
        return storage.read_range(file.path, start, stop)
    except EOFError:
        raise DataError(f"{file.path} changed during the build. Build again.") from None


def read_chunks(file: File, start: int = 0, likely_stop: int | None = None) -> Iterator[bytes]:
    """The bytes from `start` to the end. Past `likely_stop`, they are fetched in small requests."""
    most = BATCH_BYTES if storage.is_local(file.path) else _STORE_REQUEST_BYTES
    likely_stop = file.size if likely_stop is None else likely_stop
    while start < file.size:
        # Past the likely stop, each request doubles the distance from it.
        stop = min(start + min(abs(likely_stop - start) + _OVERRUN_BYTES, most), file.size)
        yield from at_most(BATCH_BYTES, [read_range(file, start, stop)])
        start = stop


def at_most(size: int, chunks: Iterable[bytes]) -> Iterator[bytes]:
    for chunk in chunks:
        for start in range(0, len(chunk), size):
            yield chunk[start : start + size]


def decompress(chunks: Iterator[bytes], compression: Compression, path: str) -> Iterator[bytes]:
    """Decompresses each member in turn. `bz2.open` and its like can pass over a damaged one."""
    member, padding = None, b""
    for feed in at_most(_FEED_BYTES, chunks):
        while feed or (member and not member.needs_input):
            if member is None:
                if not (feed := feed.lstrip(padding)):
                    break
                member = _DECOMPRESSORS[compression]()
            try:
                content, feed = member.decompress(feed, BATCH_BYTES), b""
            except _DAMAGE as error:
                raise DataError(
                    f"{path} is damaged, or is not a {compression} file ({error}).\n"
                    "Fetch it again, or set `compression` on the source to what it really is."
                ) from None
            if content:
                yield content
            if member.eof:
                # Zeros after a member are padding. Before the first, they are a failed download.
                feed, member, padding = member.unused_data, None, b"\0"
    if member:
        raise DataError(f"{path} is cut short: its {compression} data has no end. Fetch it again.")


def to_utf8(chunks: Iterator[bytes], encoding: str, path: str) -> Iterator[bytes]:
    decoder = codecs.getincrementaldecoder(encoding)(_UNDECODABLE_AS_NUL)
    try:
        for chunk in chunks:
            yield decoder.decode(chunk).encode(errors="surrogatepass")
        yield decoder.decode(b"", final=True).encode(errors="surrogatepass")
    except UnicodeError as error:
        raise DataError(f"{path} is not {encoding} ({error}). Correct `encoding`.") from None
