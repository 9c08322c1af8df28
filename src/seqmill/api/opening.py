"""Opens a cache folder, alone or together with the spec that it was built from."""

import os
from typing import TYPE_CHECKING

from seqmill import storage
from seqmill.cache.layout import Layout
from seqmill.errors import CacheError
from seqmill.reading.cache import Cache
from seqmill.reading.catalog import Catalog

if TYPE_CHECKING:
    from seqmill.spec.registry import Spec


def open_cache(
    path: str | os.PathLike[str], spec: "Spec | str | os.PathLike[str] | None" = None
) -> Cache:
    """Opens a cache folder, local or on an object store.

    With a spec, its mixtures, rate functions and read-time steps apply, and a task that was built
    from another definition is refused.
    """
    root = storage.absolute(path)
    if storage.is_local(root) and not os.path.isdir(root):
        raise CacheError(f"there is no folder {root}.\nCheck the path, or run `seqmill build`.")
    if spec is None:
        return Cache(Catalog([Layout(root)]))

    # Imported here, because a spec brings in the sources and preprocessors.
    from seqmill.api.loading import load_spec
    from seqmill.api.spec_definitions import SpecDefinitions
    from seqmill.spec.registry import Spec

    loaded = spec if isinstance(spec, Spec) else load_spec(spec)
    return Cache(Catalog([Layout(root)], SpecDefinitions(loaded)))
