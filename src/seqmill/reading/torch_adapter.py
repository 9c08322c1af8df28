"""Hands a dataset to PyTorch."""

from collections.abc import Collection, Iterable, Iterator, Mapping
from typing import TYPE_CHECKING, Any

import msgspec
import torch
import torch.distributed
from torch.utils.data import IterableDataset, get_worker_info

from seqmill.errors import SpecError
from seqmill.hashing import salt_of
from seqmill.reading.batching import Item
from seqmill.reading.iterator import DatasetIterator
from seqmill.reading.settings import ShardInfo
from seqmill.reading.torch_items import WorkersItem
from seqmill.reading.torch_state import Turn, WorkerState, furthest_state, parse_state

if TYPE_CHECKING:
    from seqmill.reading.dataset import Dataset


def for_this_rank(dataset: "Dataset", group: Any) -> "Dataset":
    """The part of a process in `group`. A read that ends gives every rank as many batches."""
    if not torch.distributed.is_initialized():
        raise SpecError(
            "`distributed` needs torch.distributed.init_process_group(). Call it first."
        )
    settings = dataset.settings
    own = ShardInfo(torch.distributed.get_rank(group), torch.distributed.get_world_size(group))
    if settings.shard_info not in (ShardInfo(0, 1), own):
        raise SpecError("`distributed` decides this rank's part. Leave `shard_info` out.")
    if settings.num_epochs is not None and settings.batch_size is None:
        raise SpecError(
            "ranks could get different numbers of batches, and a collective would then hang.\n"
            "Give `batch_size` to get_dataset, and `batch_size=None` to the DataLoader."
        )
    # Also without `num_epochs`, since a mixture ends when each task has reached its `max_epochs`.
    return dataset.with_settings(shard_info=own, equal_batches=settings.batch_size is not None)


class _Pass:
    """One pass over the host's stream, of which a worker hands on its own turns."""

    def __init__(self, items: DatasetIterator, turn: Turn) -> None:
        self.items, self.turn = items, turn

    def share(self, worker: int, workers: int) -> None:
        if self.turn.workers == 1:
            self.turn.workers, self.turn.next = workers, self.turn.read + worker
        elif self.turn.workers != workers:
            raise SpecError(
                f"this state is of one of {self.turn.workers} workers, and there are {workers} "
                "now.\nPass the loaders' states to `continue_from`, which takes any number."
            )

    def __iter__(self) -> Iterator[Item]:
        turn = self.turn
        with self.items:
            for item in self.items:
                turn.read += 1
                if turn.read > turn.next:
                    turn.next += turn.workers
                    yield item
        turn.ended = True


class TorchDataset(IterableDataset[Item]):
    """Each worker follows the host's whole stream and passes on its own turns.

    A DataLoader asks its workers in turn, so the stream, the shares and the number of batches do
    not depend on how many there are, as they would if each worker were given a shard.
    """

    def __init__(self, dataset: "Dataset") -> None:
        self._dataset = dataset
        self._pass: _Pass | None = None
        self._is_restored = False  # and so the next pass is `_pass`
        # Workers have copies of this object, and share only these two with the main process.
        self._epoch = torch.zeros((), dtype=torch.int64).share_memory_()
        # The first pass that workers made since this process last read or restored; 0 if none.
        self._workers_pass = torch.zeros((), dtype=torch.int64).share_memory_()

    def set_epoch(self, epoch: int) -> None:
        """Gives later passes an order and noise of their own. Epoch 0 is the dataset's stream."""
        self._epoch.fill_(epoch)

    def __iter__(self) -> Iterator[Item]:
        worker = get_worker_info()
        # A DataLoader draws a seed for each pass, which tells the workers of one from the next.
        pass_id = (worker.seed - worker.id) % (1 << 62) + 1 if worker else 0
        current = self._pass if self._is_restored else None
        if current and int(self._workers_pass) not in (0, pass_id):
            current = None  # earlier workers have used the state, on their own copies
        if current and current.turn.ended and current.turn.epoch != int(self._epoch):
            current = None
        self._pass, self._is_restored = current or self._new_pass(), False
        if worker is None or not int(self._workers_pass):
            self._workers_pass.fill_(pass_id)
        if worker is None:
            self._pass.share(0, 1)
            return iter(self._pass)
        self._pass.share(worker.id, worker.num_workers)
        return map(WorkersItem, self._pass)

    def state_dict(self) -> dict[str, Any]:
        """The place after the last item given, as JSON data."""
        if get_worker_info() is None and int(self._workers_pass):
            raise SpecError(
                "a DataLoader's workers read this dataset, and only they know their place.\nSave "
                "the state of torchdata's StatefulDataLoader, or use `num_workers=0`."
            )
        current = self._pass or self._new_pass()
        return msgspec.to_builtins(WorkerState(current.items.get_state(), current.turn))

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """Has the next pass go on from this rank's own state, of the same settings."""
        saved = parse_state(state)
        items = iter(self._of_epoch(saved.turn.epoch))
        items.set_state(saved.seqmill_stream)
        self._restore(_Pass(items, saved.turn))

    def continue_from(
        self, states: Iterable[Mapping[str, Any]], *, newest: bool | Collection[str] = False
    ) -> None:
        """Has the next pass go on with a run, as `Dataset.continue_from` does.

        Takes one state for each earlier rank: that of this class, or of a StatefulDataLoader.
        """
        saved = list(map(furthest_state, states))
        epoch = saved[0].turn.epoch if saved else 0
        streams = [each.seqmill_stream for each in saved]
        items = self._of_epoch(epoch).continue_from(streams, newest=newest)
        self._restore(_Pass(items, Turn(epoch, ended=all(each.turn.ended for each in saved))))

    def _restore(self, restored: _Pass) -> None:
        self._pass, self._is_restored = restored, True
        self._workers_pass.zero_()

    def _new_pass(self) -> _Pass:
        epoch = int(self._epoch)
        return _Pass(iter(self._of_epoch(epoch)), Turn(epoch))

    def _of_epoch(self, epoch: int) -> "Dataset":
        if not epoch:
            return self._dataset
        seed = int(salt_of("epoch", self._dataset.settings.seed, epoch)) >> 33
        return self._dataset.with_settings(seed=seed)
