"""The step that applies the user's own tensorflow-transform `preprocessing_fn`."""

import contextlib
import copy
import dataclasses
import functools
import importlib.util
import tempfile
from collections.abc import Mapping
from typing import Annotated, Any, Self

import pyarrow as pa
import pydantic

from seqmill import storage
from seqmill.columns.batch import Batch
from seqmill.columns.ledger import Ledger
from seqmill.errors import DataError, SpecError
from seqmill.options import Location, OneOrMore, options, paths_relative_to
from seqmill.preprocessors.base import Preprocessor
from seqmill.preprocessors.columns import Arrays, read_as, updated
from seqmill.records.field import Field
from seqmill.user_code.loading import UserFunction, function_name

TRANSFORM_FOLDER = "transform"  # in the task's folder

# Said in place of TensorFlow's own message, which quotes the value.
FAILED_ON_A_VALUE = (
    "raised TensorFlow's InvalidArgumentError on some of the data.\n"
    "Make it accept every value, or put a filter before it."
)


def require_tft(purpose: str) -> None:
    """Refuses work that needs tensorflow-transform where it is missing. Does not import it."""
    if not importlib.util.find_spec("tensorflow_transform"):
        raise SpecError(
            f"{purpose} needs tensorflow-transform, which is not installed.\n"
            "Run `pip install tensorflow-transform`, on Linux x86-64 or on macOS with an Arm chip."
        )


@options
class TfTransform(Preprocessor):
    """Adds the outputs of a `preprocessing_fn`, whose analyzers have seen the whole train split."""

    function: UserFunction
    columns: Annotated[dict[str, str], pydantic.Field(min_length=1)]  # its inputs, with their types
    _: dataclasses.KW_ONLY
    arguments: dict[str, Any] = dataclasses.field(default_factory=dict)
    depends_on: OneOrMore[Location] = ()

    def __post_init__(self) -> None:
        _ = self.fields

    @property
    def name(self) -> str:
        return function_name(self.function)

    @property
    def fields(self) -> dict[str, Field]:
        return {name: Field.parse(type_) for name, type_ in self.columns.items()}

    @property
    def analysis(self) -> str | None:
        """The folder of the saved transform. It is one of the task's inputs, and not an option."""
        return vars(self).get("_analysis")

    def with_analysis(self, folder: str) -> Self:
        step = copy.copy(self)
        vars(step)["_analysis"] = folder
        return step

    def read_inputs(self, batch: Batch, ledger: Ledger) -> tuple[Batch, Arrays]:
        """The good rows, and the columns that the function gets."""
        return read_as(batch, ledger, {name: each.arrow_type for name, each in self.fields.items()})

    def apply(self, batch: Batch, ledger: Ledger, salt: int) -> Batch:
        require_tft(f"function {self.name}")
        if self.analysis is None:
            raise SpecError(
                f"function {self.name} needs its analysis of train, which a cache keeps.\n"
                "Run `seqmill build SPEC --cache DIR`, and read the task from there."
            )
        batch, inputs = self.read_inputs(batch, ledger)
        return updated(batch, self._transformed(inputs, len(batch))) if batch else batch

    def _transformed(self, inputs: Arrays, rows: int) -> Arrays:
        import tensorflow as tf

        from seqmill.tensorflow_bridge.tensors import parsed_type, tensors_from

        tensors = {}
        for name, field in self.fields.items():
            item = parsed_type(field)  # so that a server can feed the transform parsed tf.Examples
            array = inputs[name].cast(pa.large_list(item) if field.is_list else item)
            tensors[name] = tensors_from(array)
        try:
            outputs = _load(self.analysis)[0].transform_raw_features(tensors)
        except tf.errors.InvalidArgumentError:
            raise DataError(f"function {self.name} {FAILED_ON_A_VALUE}") from None
        return {name: self._column(name, tensor, rows) for name, tensor in outputs.items()}

    def _column(self, name: str, tensor: Any, rows: int) -> pa.Array:
        import tensorflow as tf

        from seqmill.tensorflow_bridge.tensors import array_from

        # A sparse tensor cannot be made ragged if its rows have gaps.
        with contextlib.suppress(ValueError, tf.errors.InvalidArgumentError):
            if isinstance(tensor, tf.SparseTensor):
                tensor = tf.RaggedTensor.from_sparse(tensor)
            if tensor.shape.rank in (1, 2) and len(column := array_from(name, tensor)) == rows:
                return column
        raise DataError(
            f"output {name!r} of function {self.name} is not one value or one list for each "
            "example.\nGive it the shape [batch] or [batch, n], or make it ragged."
        )

    def columns_needed(self, after: frozenset[str] | None) -> frozenset[str] | None:
        return None if after is None else after.union(self.columns)

    def opened_files(self) -> tuple[Location, ...]:
        if self.analysis is None:
            return self.depends_on
        with paths_relative_to(self.analysis):
            return (*self.depends_on, Location.of("**"))

    def artifacts(self) -> Mapping[str, bytes]:
        files = read_folder(self.analysis) if self.analysis else {}
        return {f"{TRANSFORM_FOLDER}/{name}": content for name, content in files.items()}


@functools.lru_cache(maxsize=16)
def _load(folder: str) -> tuple[Any, tempfile.TemporaryDirectory | None]:
    """The saved transform, and its local copy if it is on a store, which TensorFlow may not read.

    The copy is deleted when nothing refers to it, so it is kept with the transform.
    """
    import tensorflow_transform as tft

    if storage.is_local(folder):
        return tft.TFTransformOutput(folder), None
    local = tempfile.TemporaryDirectory(prefix="seqmill-")
    for name, content in read_folder(folder).items():
        storage.write(storage.join(local.name, name), content)
    return tft.TFTransformOutput(local.name), local


def read_folder(folder: str) -> dict[str, bytes]:
    """Every file below the folder, by relative path."""
    paths = [file.path for file in storage.list_files(folder, recursive=True)]
    return {path.removeprefix(folder).lstrip("/"): storage.read(path) for path in paths}
