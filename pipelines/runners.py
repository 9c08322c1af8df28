"""Chooses where a job runs. Importing this does not import Beam."""

import argparse
import contextlib
import dataclasses
import os
import sys
from collections.abc import Callable, Iterable, Sequence
from typing import TYPE_CHECKING, Any

from seqmill import storage
from seqmill.errors import SpecError, suggest
from seqmill.pipelines.quiet import quiet_libraries
from seqmill.pipelines.worker_pool import WorkerPool

if TYPE_CHECKING:
    from apache_beam.options.pipeline_options import PipelineOptions

# Below this, starting worker processes takes longer than they save.
ONE_PROCESS_BYTES = 8 << 20

# Beam's own DirectRunner would download a program.
_LOCAL_RUNNERS = {"", "direct", "switchingdirect", "bundlebaseddirect", "fnapi"}

# Of each group, one must be given. Beam would otherwise guess, create a bucket or start a cluster.
_REQUIRED_FLAGS: dict[str, list[tuple[str, ...]]] = {
    "dataflow": [("--project",), ("--region",), ("--temp_location", "--staging_location")],
    "dask": [("--dask_client_address", "--dask_scheduler_file")],
}
_DASK_RUNNER = "apache_beam.runners.dask.dask_runner.DaskRunner"


@dataclasses.dataclass(frozen=True)
class Runner:
    beam_args: Sequence[str] = ()
    workers: int | None = None  # of a local job; by default, from the cores and the input's size

    def __post_init__(self) -> None:
        if self.workers is not None and self.workers < 1:
            raise SpecError("--workers must be at least 1.")
        for flags in _REQUIRED_FLAGS.get(self.name, ()):
            if not any(map(self.flag, flags)):
                raise SpecError(f"--runner={self.flag('--runner')} needs {' or '.join(flags)}.")

    @property
    def name(self) -> str:
        """Such as `dataflow` or `dask`, however `--runner` spelt it."""
        return self.flag("--runner").rpartition(".")[2].lower().removesuffix("runner")

    @property
    def is_local(self) -> bool:
        return self.name in _LOCAL_RUNNERS

    @property
    def waits(self) -> bool:
        """False in a template's launcher. `run` then returns before the job has started.

        Such a job must itself write its results, clear up, and fail if it should.
        """
        return self.name != "dataflow" or not (self.flag("--template_location") or self.is_dry)

    @property
    def is_dry(self) -> bool:
        """Whether Beam's `--dry_run` has the pipeline translated and never run."""
        return self.name == "dataflow" and bool(self.flag("--dry_run"))

    @property
    def job_name(self) -> str:
        """In full, for a job that a template's launcher leaves to Dataflow. Otherwise empty."""
        return (
            "" if self.waits else "/".join(map(self.flag, ("--project", "--region", "--job_name")))
        )

    def flag(self, name: str) -> str:
        """The value of one of Beam's options, or an empty string."""
        parser = argparse.ArgumentParser(add_help=False, allow_abbrev=False)
        parser.add_argument(name, dest="value", nargs="?")
        return parser.parse_known_args(self.beam_args)[0].value or ""

    def check_reachable(self, paths: Iterable[str], what: str) -> None:
        """Refuses paths that the workers cannot have. Other clusters may share a file system."""
        if self.name == "dataflow" and (path := next(filter(storage.is_local, paths), None)):
            raise SpecError(
                f"{what}: {path} is on this machine, where Dataflow's workers cannot reach it.\n"
                "Use a path on gs:// or s3://."
            )

    def run(
        self,
        construct: Callable[[Any], Any],
        input_bytes: int,
        watch: Callable[[], None] = lambda: None,
    ) -> None:
        """Runs the pipeline that `construct` builds: to its end, if this runner `waits`.

        `construct` is called with Beam imported, and `watch` now and then during a local job.
        """
        workers = self._local_workers(input_bytes) if self.is_local else 1
        pool = contextlib.closing(WorkerPool()) if workers > 1 else contextlib.nullcontext()
        with pool as started, quiet_libraries():
            if self.is_local:
                from seqmill.pipelines.local_runner import run_locally

                run_locally(construct, self._options(), started, workers, watch)
            else:
                from seqmill.pipelines.remote_runner import run_remotely

                run_remotely(construct, self._options(), self)

    def _local_workers(self, input_bytes: int) -> int:
        asked = self.flag("--direct_num_workers")
        if workers := self.workers or (int(asked) if asked.isdigit() else 0):
            return workers
        cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
        # Each worker would have to import TensorFlow as well.
        worthwhile = ONE_PROCESS_BYTES * (4 if "tensorflow" in sys.modules else 1)
        return max(1, min(cores or 1, 2 * input_bytes // worthwhile))

    def _options(self) -> "PipelineOptions":
        from apache_beam.options.pipeline_options import PipelineOptions

        args = list(self.beam_args)
        if self.name == "dask":
            args.append(f"--runner={_DASK_RUNNER}")  # Beam does not know it by its short name
            if not self.flag("--dask_npartitions") and not self.flag("--dask_partition_size"):
                args.append("--dask_partition_size=1")  # or a job would be one partition
        options = PipelineOptions(args, save_main_session=False)
        if self.is_local:  # other runners have options that only their service knows
            known = options.get_all_options()
            for flag in args:
                name = flag.partition("=")[0].removeprefix("--")
                if flag.startswith("--") and name not in known:
                    raise SpecError(f"unknown option --{name}. {suggest(name, known)}")
        return options
