"""Paths on this machine and on object stores."""

import os
import re

from seqmill.errors import SpecError

_BROKEN_URL = re.compile(r"(gs|gcs|s3a?):/(?!/[^/])")


def is_local(path: str) -> bool:
    return "://" not in path


def join(folder: str, *names: str) -> str:
    return "/".join([folder.rstrip("/"), *names])


def absolute(path: str | os.PathLike[str], base: str | None = None) -> str:
    path = os.path.expanduser(os.fspath(path).removeprefix("file://"))
    if _BROKEN_URL.match(path):
        raise SpecError(
            f"{path} lacks a slash or its bucket. Write gs://BUCKET/FOLDER or s3://BUCKET/FOLDER, "
            "as a string: pathlib.Path removes the second slash."
        )
    if base and is_local(path) and not os.path.isabs(path):
        path = join(base, path)
    if is_local(path):
        return os.path.abspath(path)
    scheme, _, rest = path.partition("://")
    return f"{scheme}://{os.path.normpath(rest)}"
