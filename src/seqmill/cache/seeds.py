"""Which seed each task is built with."""

import functools
from collections.abc import Callable

from seqmill.cache.layout import Layout
from seqmill.errors import CacheError


def seeds_for(layout: Layout, seed: int | None) -> Callable[[str], int]:
    """By a task's name: `seed` if there is one, else the seed it was built with, else 0."""

    @functools.cache
    def seed_of(task: str) -> int:
        if seed is not None:
            return seed
        try:
            manifest = layout.read_manifest(task)
        except CacheError:  # the build will say what is wrong with it
            return 0
        return manifest.definition.get("seed", 0) if manifest else 0

    return seed_of
