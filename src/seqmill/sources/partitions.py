"""Makes columns of Hive partitions: the folders named like `lang=de` in which a file lies."""

import re
import urllib.parse
from collections.abc import Sequence

import numpy as np
import pyarrow as pa

from seqmill.columns.batch import ABSENT, Batch, Column
from seqmill.storage import File

_NULL = "__HIVE_DEFAULT_PARTITION__"


def partitions_at_end(folder: str) -> str:
    """The `lang=de/year=2024/` of `data/lang=de/year=2024`."""
    return "".join(re.findall(r"(?<![^/])(?:[^/=]+=[^/]*/)+$", folder.rstrip("/") + "/"))


def _values_of(file: File) -> dict[str, str | None]:
    folders = (part.partition("=") for part in file.name.split("/")[:-1])
    return {
        urllib.parse.unquote(name): None if value == _NULL else urllib.parse.unquote(value)
        for name, equals, value in folders
        if name and equals
    }


def with_partitions(batch: Batch, files: Sequence[File]) -> Batch:
    """Adds the partitions of each record's file. A record's own field of that name comes first."""
    positions = np.unique(batch.files).tolist()
    by_file = {position: _values_of(files[position]) for position in positions}
    columns: dict[str, Column] = dict(batch.columns)
    for name in dict.fromkeys(name for values in by_file.values() for name in values):
        if isinstance(own := batch.column(name), pa.Array):
            continue
        columns[name] = [
            by_file[position].get(name, ABSENT) if value is ABSENT else value
            for position, value in zip(batch.files.tolist(), own, strict=True)
        ]
    return batch.with_columns(columns)
