"""Sources whose splits are files, folders or globs."""

import functools
from typing import Annotated, Any, ClassVar

import pydantic

from seqmill.options import Location, OneOrMore, options
from seqmill.sources.base import Split
from seqmill.sources.hold_out import DivisibleDataSource
from seqmill.sources.split_files import SplitFiles, find_files
from seqmill.storage import File

Globs = Annotated[OneOrMore[Location], pydantic.Field(min_length=1)]

# Python takes seqio's name for the option, and YAML the short one.
SPLITS_OPTION: Any = pydantic.Field(
    validation_alias=pydantic.AliasChoices("splits", "split_to_filepattern")
)


@options
class FileDataSource(DivisibleDataSource):
    any_name_is_data: ClassVar[bool] = False  # as `any_name` in `matching.data_files`

    split_to_filepattern: dict[str, Globs] = SPLITS_OPTION

    @property
    def given_splits(self) -> tuple[str, ...]:
        return tuple(self.split_to_filepattern)

    def list_files(self, split: str) -> list[File]:
        return [file for (file,) in self._split_files().groups(self.origin(split))]

    def notes(self) -> list[str]:
        return self._split_files().notes()

    def _split_files(self) -> SplitFiles:
        find = functools.partial(find_files, any_name=self.any_name_is_data)
        return SplitFiles(self.split_to_filepattern, find)

    def content_size(self, file: File) -> int:
        """About how many bytes the file holds once it is decompressed."""
        return file.size

    def estimate_size(self, split: Split) -> int:
        return round(sum(map(self.content_size, split.files)) * self.share(split.name))
