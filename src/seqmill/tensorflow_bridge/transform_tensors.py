"""Carries Arrow columns into tensorflow-transform and back. Importing this imports TFT."""

import functools
import tempfile
from collections.abc import Mapping
from typing import Any

import numpy as np
import pyarrow as pa
import tensorflow as tf
import tensorflow_transform as tft
from tensorflow_metadata.proto.v0.schema_pb2 import TensorRepresentation
from tfx_bsl.tfxio.tensor_adapter import TensorAdapter, TensorAdapterConfig

from seqmill import storage
from seqmill.building.job import Job
from seqmill.errors import DataError
from seqmill.hashing import digest
from seqmill.preprocessors.tf_transform import FAILED_ON_A_VALUE, TfTransform, read_folder
from seqmill.records.field import Field

# As a tf.Example is parsed, so that a server can feed the transform in the same way.
_ITEM_TYPES = {"float32": pa.float32(), "string": pa.large_binary(), "bytes": pa.large_binary()}


def temp_folder(job: Job, title: str) -> str:
    """Where TFT works on the vocabulary or analysis of this title."""
    return storage.join(job.staging, "tft", digest(title.encode(errors="backslashreplace"))[:16])


def adapter_config(fields: Mapping[str, Field]) -> TensorAdapterConfig:
    """A single value becomes a dense tensor of shape [batch], and a list a ragged one."""
    representations = {
        name: TensorRepresentation(ragged_tensor={"feature_path": {"step": [name]}})
        if field.is_list
        else TensorRepresentation(dense_tensor={"column_name": name, "shape": {}})
        for name, field in fields.items()
    }
    return TensorAdapterConfig(_schema(fields), representations)


def to_record_batch(fields: Mapping[str, Field], columns: Mapping[str, Any]) -> pa.RecordBatch:
    lists = [
        pa.concat_arrays([columns[name]])  # a copy, since TFT refuses a slice of a list column
        if field.is_list
        else pa.LargeListArray.from_arrays(np.arange(len(columns[name]) + 1), columns[name])
        for name, field in fields.items()
    ]
    return pa.record_batch(lists, names=list(fields)).cast(_schema(fields))


def apply_saved(step: TfTransform, folder: str, inputs: Mapping[str, pa.Array]) -> dict[str, Any]:
    """The columns that the saved transform makes of these."""
    batch = to_record_batch(step.fields, inputs)
    tensors = TensorAdapter(adapter_config(step.fields)).ToBatchTensors(batch)
    try:
        outputs = _load(folder)[0].transform_raw_features(tensors)
    except tf.errors.InvalidArgumentError:
        raise DataError(f"function {step.name} {FAILED_ON_A_VALUE}") from None
    columns = {name: _to_column(step, name, tensor) for name, tensor in outputs.items()}
    for name in (name for name, column in columns.items() if len(column) != len(batch)):
        raise _bad_output(step, name)
    return columns


def _schema(fields: Mapping[str, Field]) -> pa.Schema:
    items = {name: _ITEM_TYPES.get(field.dtype, pa.int64()) for name, field in fields.items()}
    return pa.schema({name: pa.large_list(item) for name, item in items.items()})


@functools.lru_cache(maxsize=16)
def _load(folder: str) -> tuple[tft.TFTransformOutput, tempfile.TemporaryDirectory | None]:
    """The transform, and the local copy that has to live as long: TensorFlow reads few stores."""
    if storage.is_local(folder):
        return tft.TFTransformOutput(folder), None
    copy = tempfile.TemporaryDirectory(prefix="seqmill-")
    for name, content in read_folder(folder).items():
        storage.write(storage.join(copy.name, name), content)
    return tft.TFTransformOutput(copy.name), copy


def _to_column(step: TfTransform, name: str, tensor: Any) -> pa.Array:
    if tensor.shape.rank not in (1, 2):
        raise _bad_output(step, name)
    if isinstance(tensor, tf.SparseTensor):
        try:
            tensor = tf.RaggedTensor.from_sparse(tensor)
        except (ValueError, tf.errors.InvalidArgumentError):  # its rows have gaps
            raise _bad_output(step, name) from None
    elif tensor.shape.rank == 1:
        return pa.array(tensor.numpy())
    elif not isinstance(tensor, tf.RaggedTensor):
        tensor = tf.RaggedTensor.from_tensor(tensor)
    return pa.LargeListArray.from_arrays(tensor.row_splits.numpy(), pa.array(tensor.values.numpy()))


def _bad_output(step: TfTransform, name: str) -> DataError:
    return DataError(
        f"output {name!r} of function {step.name} is not one value or one list for each example.\n"
        "Give it the shape [batch] or [batch, n], or make it ragged."
    )
