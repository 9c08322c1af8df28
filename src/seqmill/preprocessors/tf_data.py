"""The step around a function that was written for tf.data."""

import functools
import inspect
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np

from seqmill.columns.batch import Batch
from seqmill.columns.ledger import Ledger
from seqmill.errors import RecordError, SpecError
from seqmill.options import options
from seqmill.preprocessors.functions import FunctionStep
from seqmill.tensorflow_bridge.autograph_sources import TracesUserCode
from seqmill.tensorflow_bridge.gin_bindings import GinBindings
from seqmill.user_code.identity import describe_code

if TYPE_CHECKING:
    import pyarrow as pa

    from seqmill.tensorflow_bridge.row_program import RowProgram


@options
class TfData(TracesUserCode, FunctionStep):
    """Applies a `Dataset -> Dataset` function that treats each example by itself.

    It may map, filter, flat_map and unbatch, and take seeds from `Dataset.random`.
    """

    def __post_init__(self) -> None:
        """Skips the check of the signature: `seqio.map_over_dataset` shows the inner function's."""
        TracesUserCode.__post_init__(self)

    def __getstate__(self) -> Any:
        return super().__getstate__(), GinBindings.current()

    def __setstate__(self, state: Any) -> None:
        own, gin = state
        super().__setstate__(own)
        gin.bind()

    @property
    def library_versions(self) -> dict[str, str]:
        # Not in the definition: a training job that reads the cache has gin bindings of its own.
        gin = GinBindings.current()
        return {"gin's configuration": describe_code(gin)["code"]} if gin else {}

    @functools.cached_property
    def _programs(self) -> dict[str, tuple["RowProgram", bool]]:
        """For each input type, its program and whether that takes a bare line or a dict."""
        return {}

    def apply(self, batch: Batch, ledger: Ledger, salt: int) -> Batch:
        from seqmill.tensorflow_bridge.tensors import uniform_groups

        if not batch:
            return batch
        results = [
            self._result(batch.with_columns({}).take(rows), rows, given, spec, salt)
            for rows, given, spec in uniform_groups(self._shown(batch))
        ]
        made = Batch.concatenate([each for each in results if each] or results[:1])
        if len(results) > 1:
            made = made.take(np.argsort(made.offsets, kind="stable"))
        return self._replace(batch, ledger, made.offsets, made.columns)

    def _result(
        self, group: Batch, rows: np.ndarray, given: "pa.Array", spec: Any, salt: int
    ) -> Batch:
        """What the function makes of these rows. Each offset is the row of the example's parent."""
        from seqmill.tensorflow_bridge.tensors import LINE

        if (key := repr(spec)) not in self._programs:
            self._programs[key] = self._compile(group, spec)
        program, takes_line = self._programs[key]
        parents, columns = program.run(group, given.field(LINE) if takes_line else given, salt)
        return Batch.at(0, rows[parents], columns)

    def _compile(self, group: Batch, spec: dict[str, Any]) -> tuple["RowProgram", bool]:
        from seqmill.tensorflow_bridge.row_program import RowProgram
        from seqmill.tensorflow_bridge.tensors import LINE
        from seqmill.tensorflow_bridge.tracing import NotRowWise

        problems = []
        # T5's steps for text files take the bare line, and those for C4 take {"text": line}.
        for takes_line in (True, False) if spec.keys() == {LINE} else (False,):
            try:
                given = spec[LINE] if takes_line else spec
                return RowProgram([(self.name, self._bound)], given), takes_line
            except NotRowWise as error:
                raise SpecError(
                    f"function {error}, so its results would depend on how the work is divided.\n"
                    "Move that into a function source, which sees the whole split. For random "
                    "numbers, take seeds from `seqio.map_over_dataset(num_seeds=1)`."
                ) from None
            except SpecError as error:
                shown = "the bare line" if takes_line else f"the fields {', '.join(spec)}"
                problems.append(f"given {shown}, function {error}")
        problem = "\n".join([*problems, "Fix the function or the record."])
        raise RecordError(int(group.files[0]), int(group.offsets[0]), problem)


def takes_dataset(function: Callable[..., Any]) -> bool:
    """Whether a function's decorator, or its first parameter, shows that it is one for tf.data."""
    inner: Any = function
    while inner is not None:
        code = getattr(inner, "__code__", None)
        if code and code.co_qualname.startswith("map_over_dataset."):
            return True
        is_partial = isinstance(inner, functools.partial)
        inner = inner.func if is_partial else getattr(inner, "__wrapped__", None)
    try:
        first = next(iter(inspect.signature(function).parameters.values()))
    except (StopIteration, ValueError):
        return False
    return first.name in ("dataset", "ds") or "Dataset" in str(first.annotation)
