"""What the build needs from a step that works on text, before tokenizing."""

import abc
from collections.abc import Mapping
from typing import ClassVar

from seqmill.columns.batch import Batch
from seqmill.columns.ledger import Ledger
from seqmill.options import Location


class Preprocessor(abc.ABC):
    """A step must treat rows independently, so that results do not depend on the batching."""

    version: ClassVar[int] = 1  # raise it when the same options give other examples

    @property
    def name(self) -> str:
        """What messages and drop counts call the step."""
        return type(self).__name__

    @abc.abstractmethod
    def apply(self, batch: Batch, ledger: Ledger, salt: int) -> Batch:
        """The batch after the step. `hashing.mix(batch.identities, salt)` gives random seeds."""

    def columns_needed(self, after: frozenset[str] | None) -> frozenset[str] | None:
        """The columns that the step needs, given those needed after it; None stands for all."""
        return None

    def columns_behind(self, after: frozenset[str] | None) -> frozenset[str] | None:
        """The columns from which those in `after` are made, without the step's other inputs."""
        return self.columns_needed(after)

    def opened_files(self) -> tuple[Location, ...]:
        """Files or globs that the step reads. A change to them rebuilds the task."""
        return ()

    @property
    def library_versions(self) -> dict[str, str]:
        """The versions of libraries that decide the results. A change rebuilds the task."""
        return {}

    def artifacts(self) -> Mapping[str, bytes]:
        """Files to keep in the task's folder, by relative path."""
        return {}
