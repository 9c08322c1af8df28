"""Reads a vocabulary's file, once per process however many vocabularies name it."""

import contextlib
import functools
import glob
import posixpath
from collections.abc import Iterator

from seqmill import storage
from seqmill.errors import SpecError
from seqmill.installation import how_to_install
from seqmill.options import Location
from seqmill.vocabularies.base import Vocabulary

# Decorates a function that loads a model, so that vocabularies with the same file load it once.
shared = functools.lru_cache(maxsize=16)


class Unusable(Exception):
    """A fault in a vocabulary's content. Its arguments are the problem and the remedy."""


@contextlib.contextmanager
def naming_file(path: str | None) -> Iterator[None]:
    """Turns Unusable into a SpecError that says which file has the fault."""
    try:
        yield
    except Unusable as fault:
        problem, remedy = fault.args
        where = f"vocabulary {path}" if path else "`tokens`"
        raise SpecError(f"{where}: {problem}.\n{remedy}.") from None


class FileVocabulary(Vocabulary):
    """A vocabulary whose content is the file at its `path`."""

    path: Location | None

    @functools.cached_property
    def content(self) -> bytes:
        with naming_file(self.path):
            if (file := self._files[0]) is None:
                del vars(self)["_files"]  # it may be trained before the next use
                raise self._missing_file()
            return read_file(file)

    @functools.cached_property
    def _files(self) -> list[storage.File | None]:
        return self._find_files()

    def _find_files(self) -> list[storage.File | None]:
        """The file with the content, then any others that are read. None for a missing one."""
        folder, _, name = str(self.path).rpartition("/")
        return find_files(folder, (name,))

    def _missing_file(self) -> Unusable:
        is_trained = getattr(self, "train", None)
        remedy = "Run `seqmill vocab SPEC` to train it" if is_trained else "Correct its `path`"
        return Unusable("there is no such file", remedy)

    def refresh(self) -> None:
        if "_files" in vars(self) and self._find_files() != self._files:
            for name in list(vars(self)):
                if isinstance(getattr(type(self), name, None), functools.cached_property):
                    del vars(self)[name]


@shared
def read_file(file: storage.File) -> bytes:
    try:
        return storage.read(file.path)
    except PermissionError:
        raise Unusable("there is no permission to read it", "Grant it") from None


def find_files(folder: str, names: tuple[str, ...]) -> list[storage.File | None]:
    """The files with these names in a folder, which may be on the Hub. None for a missing one."""
    folder = _download(folder, names) if folder.startswith("hf://") else folder
    return [storage.stat(f"{folder}/{name}") for name in names]


@shared
def _download(folder: str, names: tuple[str, ...]) -> str:
    """Goes through the Hub's own cache, so that later builds work offline."""
    try:
        import huggingface_hub as hub
    except ImportError:
        raise Unusable(
            "`hf://` paths need huggingface-hub", how_to_install("huggingface")
        ) from None
    try:
        uri = hub.parse_hf_uri(folder)
        wanted = [glob.escape(posixpath.join(uri.path_in_repo, name)) for name in names]
        with hub.utils.disable_progress_bars():
            snapshot = hub.snapshot_download(
                uri.id, repo_type=uri.type, revision=uri.revision, allow_patterns=wanted
            )
        return posixpath.join(snapshot, uri.path_in_repo).rstrip("/")
    except (OSError, ValueError) as error:
        raise Unusable(
            f"it cannot be downloaded: {str(error).splitlines()[0].rstrip('.')}",
            "Write it as hf://OWNER/REPOSITORY/FILE; for a gated one, run `hf auth login`",
        ) from None


def text_of(content: bytes) -> str:
    try:
        return content.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        line = content.count(b"\n", 0, error.start) + 1
        raise Unusable(f"line {line} is not UTF-8", "Save the file as UTF-8") from None


def lines_of(content: bytes) -> list[str]:
    """The stripped lines of a text file, less any blank ones at its end."""
    return [line.strip() for line in text_of(content).rstrip().split("\n")]
