"""Runs a pipeline on Dataflow, on Dask, or through one of Beam's job services."""

import contextlib
import re
import tempfile
from collections.abc import Callable, Iterator
from typing import Any

import apache_beam as beam
from apache_beam.options.pipeline_options import (
    PipelineOptions,
    SetupOptions,
    WorkerOptions,
)

from seqmill.errors import JobError, SeqmillError, SpecError
from seqmill.pipelines.dataflow_runner import DataflowJob, check_staging
from seqmill.pipelines.own_wheel import write_wheel
from seqmill.pipelines.runners import Runner

# From most runners a worker's exception arrives as the text of its traceback.
_OWN_ERROR = re.compile(
    r"^seqmill\.[\w.]+: (.*?)(?: \[while running |\Z)", re.MULTILINE | re.DOTALL
)


def run_remotely(
    construct: Callable[[beam.Pipeline], Any], options: PipelineOptions, runner: Runner
) -> None:
    name = runner.name
    with tempfile.TemporaryDirectory(prefix="seqmill-") as scratch:
        if name == "dataflow":
            _ship_seqmill(options, scratch)
        try:
            pipeline = beam.Pipeline(options=options)
        except (ValueError, ImportError) as error:
            raise SpecError(f"Beam cannot use these options: {error}") from None
        construct(pipeline)
        with _reported(f"the job could not be submitted to the {name} runner"):
            if name == "dataflow" and not runner.is_dry:
                check_staging(options)
            result = pipeline.run()
    if not runner.waits:
        return
    with _reported("the job failed"):
        if name == "dataflow":
            state = DataflowJob(result, options).wait_until_finish()
        else:
            with contextlib.closing(result.client) if name == "dask" else contextlib.nullcontext():
                state = _await(result)
    if state != "DONE":
        raise JobError(f"the job ended in the state {state}.")


def _ship_seqmill(options: PipelineOptions, folder: str) -> None:
    """A custom image has seqmill in it. The user's own code travels in the job's plan."""
    if not options.view_as(WorkerOptions).sdk_container_image:
        setup = options.view_as(SetupOptions)
        setup.extra_packages = [write_wheel(folder), *(setup.extra_packages or [])]


def _await(result: Any) -> str:
    try:
        return result.wait_until_finish()
    except KeyboardInterrupt:
        result.cancel()  # or it would run on, and be paid for
        raise


@contextlib.contextmanager
def _reported(what: str) -> Iterator[None]:
    """Each runner has exceptions of its own, with no common base."""
    try:
        yield
    except SeqmillError:
        raise
    except Exception as error:
        own = _OWN_ERROR.findall(str(error))
        raise JobError(own[-1].strip() if own else f"{what}: {error}") from error
