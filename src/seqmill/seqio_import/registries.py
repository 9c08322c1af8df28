"""Collects what a module puts in seqio's registries, without importing seqio for other modules."""

import contextlib
import sys
from collections.abc import Iterator
from typing import Any

from seqmill.seqio_import.internals import swap_entries


@contextlib.contextmanager
def seqio_registrations() -> Iterator[list[Any]]:
    """Gives the code inside empty registries, and puts back what they held.

    Afterwards the list holds the tasks and mixtures that the code registered.
    """
    earlier = {registry: swap_entries(registry, {}) for registry in _registries()}
    registered: list[Any] = []
    try:
        yield registered
    finally:
        for registry in _registries():
            registered += swap_entries(registry, earlier.get(registry, {})).values()


def _registries() -> list[Any]:
    providers = sys.modules.get("seqio.dataset_providers")
    return [providers.TaskRegistry, providers.MixtureRegistry] if providers else []
