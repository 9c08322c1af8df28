"""The step that runs a seqio task's own preprocessors."""

import dataclasses
import functools
from collections.abc import Callable, Mapping
from typing import Any

import seqio
import tensorflow as tf

from seqmill.columns.batch import Batch
from seqmill.columns.ledger import Ledger
from seqmill.options import NOT_IN_DEFINITION
from seqmill.preprocessors import Preprocessor
from seqmill.seqio_import.columns import flattened
from seqmill.tensorflow_bridge.autograph_sources import TracesUserCode
from seqmill.tensorflow_bridge.gin_bindings import GinBindings
from seqmill.tensorflow_bridge.row_program import RowProgram
from seqmill.tensorflow_bridge.tracing import Stage
from seqmill.user_code.loading import function_name

RECORD = "record"  # the one column of a seqio source, which holds bytes
RECORD_SPEC = tf.TensorSpec([], tf.string)


@dataclasses.dataclass(frozen=True)
class Chain(TracesUserCode):
    """Some of a seqio task's preprocessors, with all that they may be given."""

    functions: tuple[Callable[..., Any], ...] = ()
    gin: GinBindings = dataclasses.field(default_factory=GinBindings)
    # Set if a function takes `output_features`: our form for the definition, seqio's for the call.
    features: Mapping[str, Any] = dataclasses.field(default_factory=dict)
    output_features: Any = dataclasses.field(default=None, metadata=NOT_IN_DEFINITION)

    def stages(self, sequence_length: Mapping[str, int] | None = None) -> list[Stage]:
        self.gin.bind()
        given = {"sequence_length": sequence_length, "output_features": self.output_features}
        return [
            (function_name(function), seqio.add_kwargs_to_transform(function, **given))
            for function in self.functions
        ]


def takes(function: Any, argument: str) -> bool:
    """Whether seqio would pass this argument to a preprocessor."""
    return seqio.add_kwargs_to_transform(function, **{argument: None}) is not function


@dataclasses.dataclass(frozen=True)
class SeqioSteps(Preprocessor):
    """Parses a source's records into a dataset's elements and runs the chain, all in one graph."""

    chain: Chain
    # Makes the dataset of elements from one of records. The definition has the source instead.
    parse: Callable[[Any], Any] | None = dataclasses.field(metadata=NOT_IN_DEFINITION)

    @property
    def name(self) -> str:
        return ", ".join(map(function_name, self.chain.functions)) or "parse"

    def stages(self) -> list[Stage]:
        parsing = [("parsing", self.parse)] if self.parse else []
        return [*parsing, *self.chain.stages()]

    @functools.cached_property
    def _program(self) -> RowProgram:
        return RowProgram(self.stages(), RECORD_SPEC)

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_program"}

    def apply(self, batch: Batch, ledger: Ledger, salt: int) -> Batch:
        parents, columns = self._program.run(batch, batch.columns[RECORD], salt)
        return ledger.expand(batch, parents, flattened(columns), self._program.drop_reason)
