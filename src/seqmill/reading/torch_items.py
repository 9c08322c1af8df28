"""Sends items from a DataLoader's worker to the main process."""

from typing import Any

import numpy as np
import torch

from seqmill.reading.batching import Item

# Below this, setting up shared memory for a tensor takes longer than copying it through a pipe.
_WORTH_SHARING_BYTES = 256 << 10
_DTYPES = {torch.int32: "i4", torch.int64: "i8", torch.float32: "f4", torch.bool: "?"}


class WorkersItem(dict[str, Any]):
    """Arrives as a plain dict, with its small tensors sent by value."""

    def __copy__(self) -> "WorkersItem":
        return WorkersItem(self)

    def __reduce__(self) -> tuple[Any, ...]:
        # Bytes are pickled several times faster than arrays.
        small = {
            name: (value.numpy().tobytes(), _DTYPES[value.dtype], tuple(value.shape))
            for name, value in self.items()
            if _is_small_tensor(value)
        }
        return _with_tensors, (self | small, list(small))


def _is_small_tensor(value: Any) -> bool:
    return (
        isinstance(value, torch.Tensor)
        and value.dtype in _DTYPES
        and value.is_cpu
        and not value.requires_grad
        and value.layout == torch.strided
        and value.nbytes < _WORTH_SHARING_BYTES
    )


def _with_tensors(item: Item, names: list[str]) -> Item:
    for name in names:
        data, dtype, shape = item[name]
        item[name] = torch.from_numpy(np.ndarray(shape, dtype, bytearray(data)))
    return item
