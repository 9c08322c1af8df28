"""Turns preprocessed examples into the columns that are stored."""

import dataclasses

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from seqmill.cache.manifest import TEXT_SUFFIX
from seqmill.columns.batch import Batch
from seqmill.columns.casting import TEXT
from seqmill.columns.ledger import Ledger
from seqmill.columns.nested import with_paths
from seqmill.ragged import Ragged
from seqmill.spec.task import Feature, Task
from seqmill.vocabularies.base import UnencodableRows


@dataclasses.dataclass(frozen=True)
class Tokenized:
    batch: Batch  # the examples that are left after bad ones were skipped
    ids: dict[str, Ragged]  # with BOS where asked for, and without a final EOS
    columns: dict[str, pa.Array]  # one for each of `Task.fields`; null for an absent feature


def columns_used(task: Task) -> frozenset[str]:
    """The columns that the last preprocessor has to leave."""
    return frozenset([*task.stored_features, *task.passthrough, *_label_columns(task)])


def tokenize(task: Task, batch: Batch, ledger: Ledger) -> Tokenized:
    features = task.stored_features
    batch = with_paths(batch, columns_used(task))
    for name, feature in features.items():
        wanted = {name: feature.vocabulary.input_type}
        batch = ledger.require(batch, wanted, nullable=not feature.required)
    types = dict.fromkeys(_label_columns(task), TEXT)
    types |= {name: task.fields[name].arrow_type for name in task.passthrough}
    batch = ledger.require(batch, types)

    ids: dict[str, Ragged] = {}
    for name, feature in features.items():
        try:
            ids[name] = _encode(feature, batch, name)
        except UnencodableRows as error:
            problems = {row: f"feature {name!r}: {text}" for row, text in error.problems.items()}
            batch = ledger.reject_rows(batch, problems, f"cannot encode {name}", error.remedy)
            return tokenize(task, batch, ledger)

    columns = {name: batch.columns[name] for name in task.passthrough}
    for name, feature in features.items():
        texts: pa.Array = batch.columns[name]
        columns[name] = _stored_ids(feature, ids[name], texts)
        if task.keep_text and texts.type == TEXT:
            columns[name + TEXT_SUFFIX] = _without_nulls(texts)
    return Tokenized(batch, ids, columns)


def distinct_labels(batch: Batch, names: tuple[str, ...]) -> tuple[list[list[str]], np.ndarray]:
    """The distinct combinations of values in these columns, and which one each row has."""
    columns = [pc.cast(batch.columns[name], TEXT) for name in names]
    joined = pc.binary_join_element_wise(*columns, pa.scalar("\0", TEXT)).dictionary_encode()
    labels = [label.split("\0") for label in joined.dictionary.to_pylist()]
    return labels, joined.indices.to_numpy()


def _label_columns(task: Task) -> list[str]:
    in_tokens = (feature.prefix_columns for feature in task.stored_features.values())
    return [*task.count_by, *(name for names in in_tokens for name in names)]


def _without_nulls(texts: pa.Array) -> pa.Array:
    if not texts.null_count:
        return texts
    return texts.fill_null(pa.scalar("" if texts.type == TEXT else [], texts.type))


def _encode(feature: Feature, batch: Batch, name: str) -> Ragged:
    vocabulary = feature.vocabulary
    texts: pa.Array = batch.columns[name]
    if not batch:
        return Ragged.from_rows([])
    ids, present = vocabulary.encode_batch(_without_nulls(texts)), np.asarray(texts.is_valid())
    # Text or ready ids may bring their own special tokens, which must not end up doubled.
    if feature.add_eos and vocabulary.eos_id is not None:
        ids = _without_final_eos(ids, vocabulary.eos_id, vocabulary.pad_id)
    bos_id = vocabulary.bos_id if feature.add_bos else None
    if bos_id is not None:
        ids = ids.drop_first(ids.starts_with(bos_id))
    if feature.prefix_token:
        ids = ids.prepend(_prefix_ids(feature, feature.prefix_token, batch)[present], present)
    return ids if bos_id is None else ids.prepend(bos_id, present)


def _without_final_eos(ids: Ragged, eos_id: int, pad_id: int | None) -> Ragged:
    """Drops each row's final EOS, and any padding after it.

    Pad ids that follow no EOS are kept, since they may be real tokens.
    """
    if pad_id is not None and pad_id != eos_id and ids.ends_with(pad_id).any():
        after_tokens = np.append(0, np.flatnonzero(ids.values != pad_id) + 1)
        stops = after_tokens[after_tokens.searchsorted(ids.offsets[1:], "right") - 1]
        unpadded = ids.trim(np.maximum(stops - ids.offsets[:-1], 0))
        ids = ids.trim(np.where(unpadded.ends_with(eos_id), unpadded.lengths, ids.lengths))
    return ids.drop_last(ids.ends_with(eos_id))


def _prefix_ids(feature: Feature, template: str, batch: Batch) -> np.ndarray:
    names = feature.prefix_columns
    labels, which = distinct_labels(batch, names) if names else ([[]], np.zeros(len(batch), int))
    tokens = [template.format_map(dict(zip(names, label, strict=False))) for label in labels]
    found = map(feature.vocabulary.token_to_id, tokens)
    ids = np.array([-1 if id_ is None else id_ for id_ in found], np.int32)[which]
    if problems := {
        row: f"the prefix {tokens[which[row]][:40]!r} is not a token of the vocabulary"
        for row in np.flatnonzero(ids < 0).tolist()
    }:
        raise UnencodableRows(problems, "Add it to the vocabulary's reserved tokens")
    return ids


def _stored_ids(feature: Feature, ids: Ragged, texts: pa.Array) -> pa.Array:
    if feature.store_eos and feature.vocabulary.eos_id is not None:
        ids = ids.append(feature.vocabulary.eos_id, np.asarray(texts.is_valid()))
    absent = texts.is_null() if texts.null_count else None
    return pa.LargeListArray.from_arrays(ids.offsets, pa.array(ids.values, pa.int32()), mask=absent)
