"""File operations on any path, local or on an object store."""

from seqmill.storage.files import (
    UNFINISHED_SUFFIX,
    content_hash,
    create,
    in_parallel,
    naming_full_disk,
    open_input,
    put_in_place,
    read,
    read_range,
    release_written,
    remove,
    remove_folder,
    write,
)
from seqmill.storage.listing import File, exists, glob, list_files, stat
from seqmill.storage.paths import absolute, is_local, join

__all__ = [
    "UNFINISHED_SUFFIX",
    "File",
    "absolute",
    "content_hash",
    "create",
    "exists",
    "glob",
    "in_parallel",
    "is_local",
    "join",
    "list_files",
    "naming_full_disk",
    "open_input",
    "put_in_place",
    "read",
    "read_range",
    "release_written",
    "remove",
    "remove_folder",
    "stat",
    "write",
]
