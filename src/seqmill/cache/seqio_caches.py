"""Recognizes a cache that seqio's own job wrote, in order to say how it can be taken over."""

import os
import shlex

from seqmill import storage
from seqmill.cache.layout import COMPLETED, Layout
from seqmill.errors import CacheError


def refuse_seqio_cache(layout: Layout) -> None:
    """For a folder in which no task of seqmill's was found."""
    files = storage.list_files(layout.root, recursive=True)
    names = {os.path.basename(file.path) for file in files}
    if COMPLETED in names and any(".tfrecord-" in name for name in names):
        raise CacheError(
            f"{layout.root} is a cache that seqio wrote, which lacks seqmill's indexes and counts."
            f"\nTake it over, without tokenizing again, by `seqmill build MODULE --cache NEW_DIR "
            f"--from-seqio-cache {shlex.quote(layout.root)}`, where MODULE registers its tasks."
        )
