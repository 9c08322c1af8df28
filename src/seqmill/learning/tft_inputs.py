"""What tensorflow-transform (TFT) needs to analyse Arrow columns. Importing this imports it."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pyarrow as pa
from tensorflow_metadata.proto.v0.schema_pb2 import TensorRepresentation
from tfx_bsl.tfxio.tensor_adapter import TensorAdapterConfig

from seqmill import storage
from seqmill.building.job import Job
from seqmill.hashing import digest
from seqmill.records.field import Field
from seqmill.tensorflow_bridge.tensors import parsed_type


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


def _schema(fields: Mapping[str, Field]) -> pa.Schema:
    return pa.schema({name: pa.large_list(parsed_type(each)) for name, each in fields.items()})
