"""One way to call the package tokenizers, whose releases 0.2x and 1.x differ in their interface.

Both give the same ids. 1.x is several times faster, but transformers cannot be installed beside it.
"""

import contextlib
import os
from collections.abc import Iterator
from typing import Any

import numpy as np

from seqmill.installation import how_to_install
from seqmill.ragged import Ragged
from seqmill.vocabularies.model_file import Unusable

try:
    import tokenizers
except ImportError:
    raise Unusable("it needs the package tokenizers", how_to_install("huggingface")) from None

IS_VERSION_1 = hasattr(tokenizers, "CompiledTokenizer")
_PARALLELISM = "TOKENIZERS_PARALLELISM"

LibraryError: type[Exception] = ValueError if IS_VERSION_1 else Exception


def load(description: str) -> Any:
    """A tokenizer from the text of a `tokenizer.json`."""
    tokenizer = tokenizers.Tokenizer.from_str(description)
    return tokenizer.compile() if IS_VERSION_1 else tokenizer


def added_tokens(tokenizer: Any) -> dict[str, bool]:
    """Each added token, and whether it is special."""
    added = tokenizer.added_tokens if IS_VERSION_1 else tokenizer.get_added_tokens_decoder()
    return {token.content: token.special for token in added.values()}


def encode(tokenizer: Any, rows: list[str]) -> Ragged:
    """Keeps to one thread, since a build already runs a worker on each core."""
    with _one_thread():
        if not IS_VERSION_1:
            encodings = tokenizer.encode_batch_fast(rows, add_special_tokens=False)
            return Ragged.from_rows([encoding.ids for encoding in encodings])
        encodings = tokenizer.encode_batch(rows, add_special_tokens=False)
    ids: list[Any] = [np.from_dlpack(encoding.ids_dlpack) for encoding in encodings]
    values = np.frombuffer(b"".join(ids), np.int64).astype(np.int32)
    return Ragged.from_lengths(values, np.fromiter(map(len, ids), np.int64, len(ids)))


@contextlib.contextmanager
def _one_thread() -> Iterator[None]:
    """Either limit applies to the whole process, so the earlier one is restored afterwards."""
    with contextlib.ExitStack() as restore:
        if IS_VERSION_1:
            restore.callback(tokenizers.set_max_threads, tokenizers.get_max_threads())
            tokenizers.set_max_threads(1)
        elif _PARALLELISM not in os.environ:
            restore.callback(os.environ.pop, _PARALLELISM, None)
            os.environ[_PARALLELISM] = "false"
        yield
