"""Looks up the bytes that precede a value, which follow from the value's size alone."""

import threading
from collections.abc import Callable

import numpy as np
import pyarrow as pa

_SIZES_KEPT = 1 << 18  # larger values are too rare for their headers to matter
_MOST_KEPT = 1 << 15


class Headers:
    """Remembers what `header` gives for each size, from -1 on. When it is full it starts afresh."""

    _kept: pa.Array

    def __init__(self, header: Callable[[int], bytes]) -> None:
        self._header, self._lock = header, threading.Lock()
        self._forget()

    def of(self, sizes: np.ndarray) -> pa.Array:
        if sizes.max(initial=0) >= _SIZES_KEPT:
            distinct, which = np.unique(sizes, return_inverse=True)
            return self._make(distinct).take(which)
        with self._lock:
            if len(self._kept) > _MOST_KEPT:
                self._forget()
            if not (places := self._places.take(sizes)).all():
                new, first = np.unique(sizes[places == 0]), len(self._kept)
                self._kept = pa.concat_arrays([self._kept, self._make(new)])
                self._places[new] = first + np.arange(len(new))
                places = self._places.take(sizes)
            return self._kept.take(places)

    def _make(self, sizes: np.ndarray) -> pa.Array:
        return pa.array(list(map(self._header, sizes.tolist())), pa.large_binary())

    def _forget(self) -> None:
        self._places = np.zeros(_SIZES_KEPT + 1, np.int32)  # in `_kept`, or 0; the last is for -1
        self._kept = pa.array([b""], pa.large_binary())
