"""The requests behind `storage` for a path with a scheme, such as gs:// or s3://.

The drivers retry what may pass. Whatever they raise in the end leaves here as an OSError that
names the path.
"""

import contextlib
import errno
import glob as patterns
import os
import re
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any, TypeAlias

import fsspec
from fsspec.utils import glob_translate

from seqmill.errors import SpecError
from seqmill.installation import how_to_install
from seqmill.storage import s3_copy

Info: TypeAlias = dict[str, Any]

PARALLEL_REQUESTS = 64

_ONE_REQUEST_BYTES = 8 << 20
_GOOGLE = ("gs", "gcs")
_AMAZON = ("s3", "s3a")
_EXTRAS = {**dict.fromkeys(_GOOGLE, "gcp"), **dict.fromkeys(_AMAZON, "s3"), "hf": "huggingface"}
_LOG_IN = {
    "gcp": "Run `gcloud auth application-default login`, and check your roles on the bucket.",
    "s3": "Set AWS_PROFILE or the AWS_ACCESS_KEY_ID pair, and check the bucket's policy.",
}
_CREDENTIAL_ERRORS = {"NoCredentialsError", "PartialCredentialsError", "RefreshError"}


def _file_system(path: str) -> Any:
    scheme = path.partition("://")[0]
    # A cached listing would hide the files that other processes write.
    options: dict[str, Any] = {"use_listings_cache": False}
    try:
        if scheme in _GOOGLE:
            # The class that gcsfs registers also asks a second service about every bucket.
            from gcsfs.core import GCSFileSystem

            if os.environ.get("STORAGE_EMULATOR_HOST"):
                options["token"] = "anon"
            return GCSFileSystem(**options)
        if scheme in _AMAZON:
            options["max_concurrency"] = 1  # or each read would first ask for the size
            configured = fsspec.config.conf.get("s3", {}).get("config_kwargs", {})
            options["config_kwargs"] = {"max_pool_connections": PARALLEL_REQUESTS, **configured}
        driver = fsspec.get_filesystem_class(scheme)
    except (ImportError, ValueError) as error:
        extra = _EXTRAS.get(scheme)
        remedy = f"{how_to_install(extra)}." if extra else "Use gs:// or s3://."
        raise SpecError(f"{path} cannot be used: {error}.\n{remedy}") from None
    return driver(**options)


@contextlib.contextmanager
def _store(path: str, *, writing: bool = False) -> Iterator[Any]:
    try:
        yield _file_system(path)
    except SpecError:
        raise
    except FileNotFoundError:
        problem = "The bucket does not exist" if writing else "No such object"
        raise FileNotFoundError(errno.ENOENT, problem, path) from None
    except Exception as error:
        raise _explain(error, path) from error


def _explain(error: Exception, path: str) -> OSError | EOFError:
    reason = " ".join(str(error).split()) or type(error).__name__
    # gcsfs has the status on the error, and s3fs on its cause.
    answer = getattr(error.__cause__, "response", None) or {}
    status = getattr(error, "code", None)
    if isinstance(answer, dict):
        status = status or answer.get("ResponseMetadata", {}).get("HTTPStatusCode")
    if status == 416:
        return EOFError(f"{path} is shorter than expected")
    if (
        status in (401, 403)
        or reason.startswith("Forbidden")
        or isinstance(error, PermissionError)
        or type(error).__name__ in _CREDENTIAL_ERRORS
    ):
        remedy = _LOG_IN.get(_EXTRAS.get(path.partition("://")[0], ""), "Check your credentials.")
        return PermissionError(errno.EACCES, f"no access to {path} ({reason}). {remedy}")
    return OSError(errno.EIO, f"a request for {path} failed: {reason}")


def info(path: str) -> Info | None:
    """What the store knows of an object, or None if it is a folder."""
    with _store(path) as store:
        found = store.info(path)
    return found if _is_file(found) else None


def list_objects(folder: str, *, recursive: bool) -> dict[str, Info]:
    return (
        _find(folder) if recursive else _list(folder, lambda store: store.ls(folder, detail=True))
    )


def glob(pattern: str, folder: str) -> dict[str, Info]:
    """As on disk, a wildcard passes over the names below `folder` that start with a dot.

    Matches one listing. The glob of s3fs lists folder by folder, and leaves out those that fail.
    """
    rest = pattern.split("/", folder.count("/") + 1)[-1]
    try:
        matches = re.compile(glob_translate(rest)).match
    except ValueError as error:
        raise SpecError(f"{pattern}: {error}") from None
    stem = re.split(r"[*?[]", rest)[0]
    if stem and folder.partition("://")[0] in _GOOGLE + _AMAZON:
        found = _find(folder, prefix=stem)
    else:
        found = list_objects(folder, recursive="/" in rest or "**" in rest)
    wants_hidden = "/." in f"/{rest}"
    return {
        path: each
        for path, each in found.items()
        if matches(path[len(folder) + 1 :]) and (wants_hidden or "/." not in path[len(folder) :])
    }


def _find(folder: str, **options: str) -> dict[str, Info]:
    return _list(folder, lambda store: store.find(folder, detail=True, **options).values())


def _list(folder: str, request: Callable[[Any], Iterable[Info]]) -> dict[str, Info]:
    try:
        with _store(folder) as store:
            return _below(store, folder, request(store))
    except FileNotFoundError:
        return {}


def _below(store: Any, folder: str, infos: Iterable[Info]) -> dict[str, Info]:
    """The files inside a folder, by paths that start as the folder was spelt."""
    prefix = store._strip_protocol(folder).rstrip("/") + "/"
    return {
        f"{folder.rstrip('/')}/{each['name'].removeprefix(prefix)}": each
        for each in sorted(infos, key=lambda each: each["name"])
        if _is_file(each) and each["name"].startswith(prefix)
    }


def _is_file(found: Info) -> bool:
    # Consoles mark a folder with an empty object whose name ends in a slash.
    return found["type"] == "file" and not found["name"].endswith("/")


def stamp(found: Info) -> str:
    keys = ("crc32c", "md5Hash", "ETag", "blob_id", "mtime", "created")
    return next((str(found[key]) for key in keys if found.get(key)), "")


def written_at(found: Info) -> float:
    """In seconds, by the store's own clock."""
    moment = found.get("mtime") or found.get("LastModified") or found["created"]
    return moment if isinstance(moment, float) else moment.timestamp()


def check_readable_in_ranges(path: str, found: Info) -> None:
    if "?versionId=" in path and path.partition("://")[0] in _AMAZON:
        raise SpecError(f"s3fs would take {path} for a version of another object. Rename it.")
    if found.get("contentEncoding", "identity") != "identity":
        raise SpecError(
            f"{path} is stored with Content-Encoding: {found['contentEncoding']}, so the store "
            "changes its bytes on the way and cannot serve parts of it.\nRun `gcloud storage "
            "objects update --clear-content-encoding` on it, and give it a name that ends in .gz."
        )


def read(path: str, start: int | None = None, stop: int | None = None) -> bytes:
    with _store(path) as store:
        return store.cat_file(path, start=start, end=stop)


def write(path: str, data: bytes) -> None:
    # gcsfs ends a one-request upload with a bare line feed, and a server may take a carriage
    # return before it for part of the boundary. An upload in chunks has no boundary.
    is_ambiguous = path.partition("://")[0] in _GOOGLE and data.endswith(b"\r")
    with _store(path, writing=True) as store:
        store.pipe_file(path, data, **({"chunksize": len(data)} if is_ambiguous else {}))


def upload(local_file: str, path: str) -> None:
    if os.path.getsize(local_file) <= _ONE_REQUEST_BYTES:
        write(path, Path(local_file).read_bytes())
        return
    with _store(path, writing=True) as store:
        store.put_file(local_file, path)


def copy(source: str, path: str) -> None:
    with _store(source) as store:
        if path.partition("://")[0] in _AMAZON:
            s3_copy.copy(store, source, path)
        else:
            store.cp_file(source, path)


def remove(path: str) -> None:
    with _store(path) as store:
        store.rm_file(path)


def remove_folder(folder: str) -> None:
    if paths := list_objects(folder, recursive=True):
        with _store(folder) as store:
            store.rm(list(map(patterns.escape, paths)))  # in batches; it takes names for globs
