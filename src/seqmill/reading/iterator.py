"""An iterator over a dataset that can be stopped, saved and resumed anywhere."""

import os
from collections.abc import Generator, Iterator, Mapping
from typing import Any, Self

from seqmill.reading.batching import Item
from seqmill.reading.continuing import resume
from seqmill.reading.host import Host
from seqmill.reading.plan import Plan
from seqmill.reading.state import as_json
from seqmill.reading.too_long import Losses, add_losses


class DatasetIterator(Iterator[Item]):
    """Reads ahead in threads, which end when it is exhausted, closed or dropped."""

    def __init__(self, plan: Plan, host: Host) -> None:
        self._plan, self._host = plan, host
        self._items: Generator[Item, None, None] | None = None
        self._process = os.getpid()

    def __next__(self) -> Item:
        if self._items is None or self._process != os.getpid():
            self._items, self._process = self._host.items(), os.getpid()
        try:
            return next(self._items)
        except StopIteration:
            raise
        except BaseException:
            self.close()  # so that another call tries again, instead of seeming to have ended
            raise

    def get_state(self) -> dict[str, Any]:
        """The place after the last item given, as JSON data."""
        return as_json(self._host.state())

    def set_state(self, state: Mapping[str, Any]) -> None:
        """Continues from this host's own state, of the same settings. Refuses any other."""
        host = resume(self._plan, state)
        self.close()
        self._host = host

    @property
    def trimmed(self) -> dict[str, Losses]:
        """What trimming and dropping have cost in this host's lanes, by task and feature."""
        losses: dict[str, Losses] = {}
        for place in self._host.own_places():
            for track, cursor in zip(self._host.stream.tracks, place.mark.cursors, strict=True):
                if cursor.losses:
                    losses[track.task] = add_losses(losses.get(track.task, {}), cursor.losses)
        return losses

    def close(self) -> None:
        """Ends the threads and frees the buffers. The iterator keeps its place."""
        if self._items is not None:
            self._items.close()
        self._items = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_items": None}
