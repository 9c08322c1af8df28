"""Reads a TFDS data set's `features.json`, and gives flat tf.Example lists their shapes again."""

import dataclasses
import functools
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import pyarrow as pa

from seqmill.columns.batch import Column
from seqmill.columns.shapes import with_inner_lists
from seqmill.ragged import offsets_of
from seqmill.sources.example_features import ExampleFeature

_ANY_LENGTH = -1
# Older releases of TFDS name a feature's class, and newer ones its kind.
_KINDS = {
    "FeaturesDict": "featuresDict",
    **dict.fromkeys(("Sequence", "Dataset"), "sequence"),
    **dict.fromkeys(("Tensor", "Scalar"), "tensor"),
    **dict.fromkeys(("Translation", "TranslationVariableLanguages"), "translation"),
    "ClassLabel": "classLabel",
    "Text": "text",
    "Image": "image",
}
_SCALAR_TYPES = {"classLabel": "int64", "text": "string", "image": "bytes"}
_STORED_AS_INT64 = {"bool": pa.bool_(), "uint64": pa.uint64()}


@dataclasses.dataclass(frozen=True)
class Leaf:
    """A feature that holds no others."""

    path: tuple[str, ...]
    dtype: str | None  # None if only TFDS can decode it, as with audio
    sequences: int  # how many Sequence features it lies in
    shape: tuple[int, ...] = ()  # of each item of those

    @functools.cached_property
    def stored(self) -> dict[str, ExampleFeature]:
        """Its keys in a tf.Example: the values, then the lengths of any nested sequences."""
        key, dtype = "/".join(self.path), str(self.dtype)
        if dtype not in ("string", "bytes"):
            dtype = "float32" if "float" in dtype else "int64"
        values = ExampleFeature(f"list[{dtype}]" if self.sequences or self.shape else dtype)
        if self.sequences < 2:
            return {key: values}
        lengths = (f"{key}/ragged_row_lengths_{level}" for level in range(self.sequences - 1))
        return {f"{key}/ragged_flat_values": values} | dict.fromkeys(
            lengths, ExampleFeature("list[int64]")
        )

    @property
    def inner_shape(self) -> tuple[int, ...]:
        return self.shape if self.sequences else self.shape[1:]

    def column(self, arrays: Mapping[str, Any]) -> pa.Array:
        values, *lengths = (arrays[key] for key in self.stored)
        is_list = self.sequences or self.shape
        items = values.flatten() if is_list else values
        items = items.cast(_STORED_AS_INT64.get(str(self.dtype), items.type), safe=False)
        if not is_list:
            return items
        offsets = offsets_of(values.value_lengths().to_numpy())
        items, offsets = with_inner_lists(items, offsets, self.inner_shape, lengths)
        return pa.LargeListArray.from_arrays(offsets, items)


def leaves_of(feature: Any, path: tuple[str, ...] = (), sequences: int = 0) -> Iterator[Leaf]:
    name = feature.get("pythonClassName") or feature.get("type", "")
    kind = next((key for key in feature if key in _KINDS.values()), None)
    content = feature[kind] if kind else feature.get("content", {})
    match kind or ("content" in feature and _KINDS.get(name.rpartition(".")[2])):
        case "featuresDict":
            is_oldest = not kind and "proto_cls" not in feature
            for key, each in (content if is_oldest else content.get("features", {})).items():
                yield from leaves_of(each, (*path, key), sequences)
        case "sequence":
            yield from leaves_of(content["feature"], path, sequences + 1)
        case "translation":
            varies = content.get("variableLanguagesPerExample") or name.endswith("Languages")
            for key in ("language", "translation") if varies else content["languages"]:
                yield Leaf((*path, key), "string", sequences + varies)
        case "tensor":
            shape = content.get("shape", ())
            sizes = shape.get("dimensions", ()) if isinstance(shape, dict) else shape
            leaf = Leaf(
                path, content["dtype"], sequences, tuple(int(n or _ANY_LENGTH) for n in sizes)
            )
            is_plain = content.get("encoding", "none") == "none"
            is_readable = is_plain and all(size > 0 for size in leaf.inner_shape)
            yield leaf if is_readable else Leaf(path, None, sequences)
        case other:
            yield Leaf(path, _SCALAR_TYPES.get(str(other)), sequences)


def nested(leaves: Sequence[Leaf], arrays: Mapping[str, Any], depth: int = 0) -> dict[str, Column]:
    """The columns as TFDS gives them, where a sequence of objects is an object of lists."""
    columns: dict[str, Column] = {}
    for name in dict.fromkeys(leaf.path[depth] for leaf in leaves):
        own = [leaf for leaf in leaves if leaf.path[depth] == name]
        if len(own[0].path) == depth + 1:
            columns[name] = own[0].column(arrays)
        else:
            inner = nested(own, arrays, depth + 1)
            columns[name] = pa.StructArray.from_arrays(list(inner.values()), list(inner))
    return columns
