"""Sources whose splits are globs of files."""

import collections
import glob
import os
from collections.abc import Iterable
from typing import Annotated, Any

import pydantic

from seqmill import storage
from seqmill.errors import SpecError
from seqmill.options import Location, OneOrMore, options
from seqmill.sources.base import Split
from seqmill.sources.hold_out import DivisibleDataSource
from seqmill.storage import File

Globs = Annotated[OneOrMore[Location], pydantic.Field(min_length=1)]

# Python takes seqio's name for the option, and YAML the short one.
SPLITS_OPTION: Any = pydantic.Field(
    validation_alias=pydantic.AliasChoices("splits", "split_to_filepattern")
)


def match(pattern: Location, split: str) -> list[File]:
    if files := storage.glob(pattern.written, pattern.base):
        return files
    remedy = "Correct the path."
    if os.path.isdir(pattern):
        remedy = f"It is a folder: write {storage.join(glob.escape(pattern.written), '*')}."
    raise SpecError(f"split {split}: no file matches {pattern}. {remedy}")


def real_path(file: File) -> str:
    return os.path.realpath(file.path) if storage.is_local(file.path) else file.path


def distinct(files: Iterable[File]) -> list[File]:
    """Each file once. Resolving links is slow, so only files with equal stamps are resolved."""
    by_path: dict[str, File] = {}
    for file in files:
        by_path.setdefault(file.path, file)
    stamps = collections.Counter(file.stamp for file in by_path.values())
    first: dict[str, File] = {}
    for path, file in by_path.items():
        first.setdefault(real_path(file) if stamps[file.stamp] > 1 else path, file)
    return list(first.values())


def shown(file: File) -> str:
    """The path as a message gives it: relative to the working directory, if it is inside."""
    return file.path.removeprefix(os.path.join(os.getcwd(), ""))


@options
class FileDataSource(DivisibleDataSource):
    split_to_filepattern: dict[str, Globs] = SPLITS_OPTION

    @property
    def given_splits(self) -> tuple[str, ...]:
        return tuple(self.split_to_filepattern)

    def list_files(self, split: str) -> list[File]:
        patterns = self.split_to_filepattern[self.origin(split)]
        return distinct(file for pattern in patterns for file in match(pattern, split))

    def content_size(self, file: File) -> int:
        """About how many bytes the file holds once it is decompressed."""
        return file.size

    def estimate_size(self, split: Split) -> int:
        return round(sum(map(self.content_size, split.files)) * self.share(split.name))
