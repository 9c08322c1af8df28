"""The files through which other tools read a cached task."""

import json
from collections.abc import Mapping

from google.protobuf.text_encoding import CEscape

from seqmill.cache.manifest import SplitInfo
from seqmill.records.field import Field

# Without a version, seqio reads int64 features as int32.
_SEQIO_VERSION = "0.0.20"

SCHEMA = "schema.pbtxt"

_SCHEMA_TYPES = {"float32": "FLOAT", "string": "BYTES", "bytes": "BYTES"}


def metadata_files(
    fields: Mapping[str, Field], splits: Mapping[str, SplitInfo]
) -> dict[str, bytes]:
    features = {
        name: {
            "dtype": "string" if field.dtype == "bytes" else field.dtype,
            "shape": [None, *(field.inner or ())] if field.is_list else [],
        }
        for name, field in fields.items()
    }
    files = {SCHEMA: _schema(fields)}
    for name, split in splits.items():
        stats = {"examples": split.counts.examples}
        for feature, counts in split.counts.features.items():
            stats[f"{feature}_tokens"] = counts.plain_tokens
            stats[f"{feature}_max_tokens"] = counts.plain_longest
        files[f"stats.{name}.json"] = _json(stats)
        present = {key: each for key, each in features.items() if fields[key].is_in(name)}
        files[f"info.{name}.json"] = _json(
            {"features": present, "num_shards": len(split.shards), "seqio_version": _SEQIO_VERSION}
        )
    return files


def _schema(fields: Mapping[str, Field]) -> bytes:
    """A TensorFlow Metadata schema, written as text so that a build needs none of TFX."""
    lines = []
    for name, field in fields.items():
        lines += [
            "feature {",
            f'  name: "{CEscape(name.encode(), as_utf8=False)}"',
            f"  type: {_SCHEMA_TYPES.get(field.dtype, 'INT')}",
            *([] if field.is_list else ["  presence { min_fraction: 1.0 }", "  shape {}"]),
            "}",
        ]
    return "".join(f"{line}\n" for line in lines).encode()


def _json(value: object) -> bytes:
    return json.dumps(value, indent=2, sort_keys=True).encode() + b"\n"
