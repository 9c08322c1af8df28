"""Names a file that is not in the format which its source expects, from its first bytes."""

import itertools
import re
from collections.abc import Iterator

from seqmill.errors import DataError

HEAD_BYTES = 1 << 10

_GIT_LFS = b"version https://git-lfs.github.com/spec/"
_UNPACK = "Unpack it, and name the files or their folder"
_SAVE_AS_CSV = "Save the sheet as CSV in UTF-8, and use `type: csv`"
# The first that matches decides: a workbook is a zip archive too.
_FORMATS = {
    "an Excel workbook (xlsx)": (rb"PK\x03\x04.*xl/", _SAVE_AS_CSV),
    "a zip archive": (rb"PK(\x03\x04|\x05\x06)", _UNPACK),
    "an old Office file, such as xls": (rb"\xd0\xcf\x11\xe0\xa1\xb1", _SAVE_AS_CSV),
    "a tar archive": (rb".{257}ustar(  )?\x00", _UNPACK),
    "a 7z or RAR archive": (rb"7z\xbc\xaf\x27\x1c|Rar!\x1a\x07", _UNPACK),
    "an Arrow file": (rb"ARROW1\x00\x00|\xff{4}..[\x00-\x0f]\x00", "Use `type: huggingface`"),
    "a Parquet file": (rb"PAR1\x15", "Use `type: parquet`"),
}


class OtherFormat(DataError):
    """A file that is sound, but of a kind that this source does not read."""

    def __init__(self, path: str, kind: str, remedy: str) -> None:
        super().__init__(path, kind, remedy)
        self.path, self.kind, self.remedy = path, kind, remedy

    def __str__(self) -> str:
        return f"{self.path} is {self.kind}, which this source does not read.\n{self.remedy}."


def refuse_other_formats(head: bytes, path: str, expected: str = "") -> None:
    if head.startswith(_GIT_LFS):
        raise DataError(
            f"{path} is a Git LFS pointer, which stands in for a file that was not downloaded.\n"
            "Run `git lfs pull` in its repository."
        )
    if head.startswith(b"PK") and path.lower().endswith((".xlsx", ".xlsm")):
        head = head[:4] + b"xl/"  # its parts may come in any order
    for kind, (start, remedy) in _FORMATS.items():
        if re.match(start, head[:HEAD_BYTES], re.DOTALL) and kind != expected:
            raise OtherFormat(path, kind, remedy)


def of_no_other_format(chunks: Iterator[bytes], path: str) -> Iterator[bytes]:
    """The chunks of a file, the first of which is checked as it is read."""
    for first in itertools.islice(chunks, 1):
        refuse_other_formats(first, path)
        yield first
    yield from chunks


def empty_download(path: str, kind: str) -> DataError:
    return DataError(
        f"{path} has 0 bytes, which no {kind} file has. Its download may have failed.\n"
        "Fetch it again, or remove it."
    )
