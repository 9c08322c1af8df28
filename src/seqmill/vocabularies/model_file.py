"""Reads a vocabulary's file, once per process however many vocabularies name it."""

import contextlib
import functools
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
            try:
                return _read(self._file)
            except PermissionError:
                raise Unusable("there is no permission to read it", "Grant it") from None

    @functools.cached_property
    def _file(self) -> storage.File:
        path = str(self.path)
        if file := storage.stat(_download(path) if path.startswith("hf://") else path):
            return file
        is_trained = getattr(self, "train", None)
        remedy = "Run `seqmill vocab SPEC` to train it" if is_trained else "Correct its `path`"
        raise Unusable("there is no such file", remedy)

    def refresh(self) -> None:
        if "_file" in vars(self) and storage.stat(self._file.path) != self._file:
            for name in list(vars(self)):
                if isinstance(getattr(type(self), name, None), functools.cached_property):
                    del vars(self)[name]


@shared
def _read(file: storage.File) -> bytes:
    return storage.read(file.path)


@shared
def _download(path: str) -> str:
    """Goes through the Hub's own cache, so that later builds work offline."""
    try:
        import huggingface_hub
    except ImportError:
        raise Unusable(
            "`hf://` paths need huggingface-hub", how_to_install("huggingface")
        ) from None
    try:
        uri = huggingface_hub.parse_hf_uri(path)
        return huggingface_hub.hf_hub_download(
            uri.id, uri.path_in_repo, repo_type=uri.type, revision=uri.revision
        )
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
