"""A job is one execution of a pipeline. It has a plan, and folders that it works in."""

import contextlib
import dataclasses
from collections.abc import Iterator
from typing import Literal, Self

from seqmill import storage
from seqmill.building.block_store import BlockStore, LocalBlockStore
from seqmill.building.plan import TaskPlan
from seqmill.building.plan_file import SavedPlans, load_plans, save_plans
from seqmill.building.shuffle import Destination
from seqmill.cache.layout import Layout
from seqmill.cache.lease import Lease
from seqmill.cache.lock import locked
from seqmill.hashing import digest
from seqmill.user_code.opened_files import AccessLog

# Who has the cache's lock while the job runs. A launcher that waits for the job keeps it, and one
# that only submits the job hands it over. A user's own pipeline locks only while it publishes.
LockHolder = Literal["launcher", "job", "nobody"]

_PATIENCE_SECONDS = 600  # for the other tasks of a user's pipeline to be published


@dataclasses.dataclass(frozen=True)
class Job:
    """What every step of the Beam graph is given.

    The plans are saved as a file that workers read, so the graph does not grow with the tasks.
    """

    layout: Layout
    id: str
    staging: str  # a folder of this job's own, which every worker can reach
    blocks: BlockStore
    unit_bytes: int
    rounds: int = 1  # of the shuffle
    input_bytes: int = 0
    lock_holder: LockHolder = "nobody"
    lease: Lease | None = None
    plan_sha256: str = ""

    def with_plans(self, plans: list[TaskPlan]) -> Self:
        return dataclasses.replace(self, plan_sha256=save_plans(self._plan_file, plans))

    @property
    def plans(self) -> dict[str, TaskPlan]:
        return self._saved.by_task

    @property
    def access_log(self) -> AccessLog:
        return self._saved.log

    @property
    def is_on_cluster(self) -> bool:
        return not isinstance(self.blocks, LocalBlockStore)

    def units_of(self, task: str, split: str) -> int:
        """About how many units the split is cut into."""
        return self.plans[task].splits[split].size // self.unit_bytes + 1

    def destination(self, task: str, split: str) -> Destination:
        """Stands for all of the split's shards."""
        shards = self.plans[task].splits[split].shards
        return Destination(task, split, shards, self.units_of(task, split))

    def at_work(self) -> contextlib.AbstractContextManager[None]:
        """Keeps the cache's lease alive during a step, as the launcher may be gone."""
        return self.lease.kept() if self.lease else contextlib.nullcontext()

    @contextlib.contextmanager
    def publishing(self) -> Iterator[None]:
        """Raises unless this job has the cache to itself."""
        if self.lock_holder == "nobody":
            with locked(self.layout, patience=_PATIENCE_SECONDS):
                yield
            return
        if self.lease:
            self.lease.check()
        yield

    def clean_up(self) -> None:
        """Removes the staging folder. Steps that still run in this process then stop."""
        storage.remove_folder(self.staging)
        load_plans.cache_clear()
        self.blocks.forget_progress()

    def staged_folder(self, task: str) -> str:
        return storage.join(self.staging, "tasks", self._saved.work_ids[task])

    def blocks_of(self, task: str) -> BlockStore:
        """The task's part of the store. A later local job with the same work gets the same part."""
        return self.blocks.within(f"{self._saved.work_ids[task]}-{self.unit_bytes}")

    def check_running(self) -> None:
        """Raises after `clean_up`."""
        _ = self._saved

    def note_failure(self, task: str, message: str) -> None:
        self.check_running()  # so that a late step leaves no folder behind
        storage.write(self._failure_file(task), message.encode(errors="backslashreplace"))

    def failure_of(self, task: str) -> str | None:
        try:
            return storage.read(self._failure_file(task)).decode()
        except FileNotFoundError:
            return None

    @property
    def _saved(self) -> SavedPlans:
        return load_plans(self._plan_file, self.plan_sha256)

    @property
    def _plan_file(self) -> str:
        return storage.join(self.staging, "plan.pickle")

    def _failure_file(self, task: str) -> str:
        return storage.join(self.staging, "failures", digest(task.encode()))
