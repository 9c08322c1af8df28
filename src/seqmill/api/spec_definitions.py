"""Gives the reader what only a spec has: its mixtures, and the code of its tasks."""

import contextlib
import dataclasses

import msgspec

from seqmill.errors import CacheError
from seqmill.reading.cached_task import CachedTask
from seqmill.reading.catalog import Definitions
from seqmill.spec.definition import describe_features
from seqmill.spec.registry import Spec


class SpecDefinitions(Definitions):
    def __init__(self, spec: Spec) -> None:
        self._spec = spec
        self.tasks, self.mixtures = spec.tasks.keys(), spec.mixtures

    def applied_to(self, task: CachedTask) -> CachedTask:
        """Where the newest build is of another definition, gives the latest one that matches."""
        if task.name not in self.tasks:
            return task
        try:
            return self._defined(task)
        except CacheError as refusal:
            for build in task.earlier_builds():
                with contextlib.suppress(CacheError):
                    earlier = self._defined(task.at_build(build))
                    return dataclasses.replace(earlier, newest_refused=str(refusal))
            raise

    def _defined(self, task: CachedTask) -> CachedTask:
        """Checks what is stored against the spec, and takes all that is not from the spec."""
        definition = self._spec.task_for_reading(task.manifest)
        manifest = msgspec.structs.replace(
            task.manifest,
            features=describe_features(definition),
            token_preprocessors=[step.info() for step in definition.read_steps],
        )
        return dataclasses.replace(task, manifest=manifest, definition=definition)
