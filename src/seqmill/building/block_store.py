"""How blocks get from one step of a job to the next, on a cluster and on one machine.

A cluster's shuffle is made for bulk data, so there a block travels by value. The local runner
would hold all of those in one process, so there a block is spilled and a reference to it travels.
Having its blocks on disk also lets a local build take over the work of an interrupted one.
"""

import contextlib
import dataclasses
import os
import tempfile
from collections.abc import Iterable
from typing import Self

import msgspec

from seqmill import storage
from seqmill.building.runs import Block, Run, SpilledRun
from seqmill.cache.layout import Layout
from seqmill.hashing import digest


class FinishedUnit(msgspec.Struct, frozen=True):
    runs: list[SpilledRun]
    report: bytes


@dataclasses.dataclass(frozen=True)
class BlockStore:
    """The store of a job on a cluster. All workers can reach its folder."""

    folder: str

    def within(self, name: str) -> Self:
        return type(self)(storage.join(self.folder, name))

    def send(self, run: Run, name: str) -> Block:
        """The run in the form in which it should pass through a GroupByKey."""
        return run

    def spill(self, run: Run, name: str) -> SpilledRun:
        return run.spill(storage.join(self.folder, name))

    def remember(self, unit: str, finished: FinishedUnit) -> None:
        """Keeps a unit's result for a later job. A cluster repeats failed work by itself."""

    def recall(self, unit: str) -> FinishedUnit | None:
        return None

    def count_finished(self) -> int:
        """How many units are remembered."""
        return 0

    def note_progress(self, input_bytes: int) -> None:
        """Counts input as processed. A cluster shows its own counters instead."""

    def progress(self) -> int:
        return 0

    def forget_progress(self) -> None:
        pass


class LocalBlockStore(BlockStore):
    @classmethod
    def of(cls, layout: Layout) -> Self:
        """Inside the cache, or in a private temporary folder if the cache is on an object store."""
        if storage.is_local(layout.root):
            return cls(layout.own_path("spill"))
        private = os.path.join(tempfile.gettempdir(), f"seqmill-{os.getuid()}")
        os.makedirs(private, mode=0o700, exist_ok=True)
        if os.lstat(private).st_uid != os.getuid():
            raise PermissionError(
                f"{private} belongs to another user. Set TMPDIR to another folder."
            )
        return cls(os.path.join(private, digest(layout.root.encode())[:32]))

    def send(self, run: Run, name: str) -> Block:
        return self.spill(run, name)

    def remember(self, unit: str, finished: FinishedUnit) -> None:
        storage.write(self._report_file(unit), msgspec.msgpack.encode(finished))

    def recall(self, unit: str) -> FinishedUnit | None:
        """What an interrupted build made of the unit, if all of that is still there."""
        try:
            found = msgspec.msgpack.decode(storage.read(self._report_file(unit)), type=FinishedUnit)
        except (FileNotFoundError, msgspec.DecodeError):
            return None
        files = [run.file for run in found.runs]
        is_whole = all(file.path.startswith(self.folder) and file.is_intact() for file in files)
        return found if is_whole else None

    def count_finished(self) -> int:
        return sum(entry.name.endswith(".report") for entry in self._entries())

    def note_progress(self, input_bytes: int) -> None:
        os.makedirs(self.folder, exist_ok=True)
        with storage.naming_full_disk(self.folder), open(self._progress_file, "a") as file:
            file.write(f"{input_bytes}\n")

    def progress(self) -> int:
        with contextlib.suppress(FileNotFoundError), open(self._progress_file) as file:
            return sum(map(int, file))
        return 0

    def forget_progress(self) -> None:
        storage.remove(self._progress_file)

    def subfolders(self) -> set[str]:
        """One for each task on which an earlier job has worked."""
        return {entry.path for entry in self._entries() if entry.is_dir()}

    def clear(self, keep: Iterable[str] = ()) -> None:
        """Removes what earlier jobs left, except the subfolders to keep."""
        if not (keep := set(keep)):
            storage.remove_folder(self.folder)
        for entry in self._entries():
            if entry.path not in keep:
                (storage.remove_folder if entry.is_dir() else storage.remove)(entry.path)

    def _entries(self) -> list[os.DirEntry]:
        return list(os.scandir(self.folder)) if os.path.isdir(self.folder) else []

    def _report_file(self, unit: str) -> str:
        return storage.join(self.folder, f"{unit}.report")

    @property
    def _progress_file(self) -> str:
        return storage.join(self.folder, "progress")
