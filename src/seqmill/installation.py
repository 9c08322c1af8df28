"""Which distribution is installed, and how to install more.

`seqmill` and `seqmill-reader` hold the same code. The reader lacks the libraries for building.
"""

import functools

from seqmill.errors import SpecError


@functools.cache
def _distribution() -> tuple[str, str]:
    """Its name and version."""
    from importlib import metadata  # slow to import, and seldom needed

    try:
        return "seqmill", metadata.version("seqmill")
    except metadata.PackageNotFoundError:
        pass
    try:
        return "seqmill-reader", metadata.version("seqmill-reader")
    except metadata.PackageNotFoundError:
        return "seqmill", "unknown"  # the sources are on the path without being installed


def version() -> str:
    return _distribution()[1]


def how_to_install(extra: str) -> str:
    """A remedy, without its full stop. It gives a folder, since seqmill is not on PyPI."""
    return _advice(f"'{'./reader' if _is_reader() else '.'}[{extra}]'")


def require_full_install(purpose: str) -> None:
    """Refuses work whose libraries the reader leaves out."""
    if _is_reader():
        raise SpecError(
            f"{purpose} needs the full install, and this is seqmill-reader.\n"
            f"{_advice('.')}, into an environment of its own."
        )


def _is_reader() -> bool:
    return _distribution()[0] == "seqmill-reader"


def _advice(target: str) -> str:
    return f"In a clone of seqmill's repository, run `pip install {target}`"
