"""From the units of a train split to a saved transform. Importing this imports TFT."""

from collections.abc import Iterable, Iterator
from typing import Any

import apache_beam as beam
import pyarrow as pa
import tensorflow_transform.beam as tft_beam
from apache_beam.pvalue import AsIter

from seqmill import storage
from seqmill.building.job import Job
from seqmill.building.reports import UnitReport, run_unit
from seqmill.building.unit_runner import UnitRunner
from seqmill.building.units import Unit
from seqmill.building.uses import recording_uses
from seqmill.cache.layout import Layout
from seqmill.errors import SpecError
from seqmill.learning import tft_inputs as tensors
from seqmill.learning.analyses import analysed_step, analysis_title, save_analysis
from seqmill.user_code.loading import describe_exception


class AnalyzeTask(beam.PTransform):
    """Runs a task's analyzers and saves the result. Gives one element: why that failed, or None."""

    def __init__(self, job: Job, layout: Layout, task: str) -> None:
        super().__init__()
        self._job, self._layout, self._task = job, layout, task

    def expand(self, units: beam.PCollection) -> beam.PCollection:
        job, layout, task = self._job, self._layout, self._task
        step = analysed_step(job.plans[task])
        folder = tensors.temp_folder(job, analysis_title(task))
        written = storage.join(folder, "written")

        def preprocessing_fn(inputs: dict[str, Any]) -> Any:
            # Through the plan, because that is how the user's own modules reach the workers.
            step = analysed_step(job.plans[task])
            with recording_uses(job, task):
                return step.function(inputs, **step.arguments)

        def save(_: None, reports: Iterable[UnitReport]) -> str | None:
            return save_analysis(job, layout, task, written, reports)

        read = (
            units
            | "OwnTask" >> beam.Filter(lambda unit: unit.task == task)
            | "Read" >> beam.FlatMap(lambda unit: _read(job, unit))
        )
        batches = read | "Batches" >> beam.Filter(lambda item: isinstance(item, pa.RecordBatch))
        reports = read | "Reports" >> beam.Filter(lambda item: isinstance(item, UnitReport))
        dataset = batches, tensors.adapter_config(step.fields)
        try:
            with tft_beam.Context(folder):
                transform = dataset | "Analyze" >> tft_beam.AnalyzeDataset(preprocessing_fn)
        except OSError:
            raise
        except Exception as error:
            raise SpecError(
                f"task {task}: function {step.name} cannot be traced: {describe_exception(error)}\n"
                f"It gets a dict with the tensors {', '.join(step.columns)}, and has to return a "
                "dict of int64, float32 or string tensors."
            ) from error
        return (
            transform
            | "Write" >> tft_beam.WriteTransformFn(written)
            | "Save" >> beam.Map(save, AsIter(reports))
        )


def _read(job: Job, unit: Unit) -> Iterator[pa.RecordBatch | UnitReport]:
    fields = analysed_step(job.plans[unit.task]).fields
    for item in run_unit(job, unit, UnitRunner.examples):
        yield (
            item if isinstance(item, UnitReport) else tensors.to_record_batch(fields, item.columns)
        )
