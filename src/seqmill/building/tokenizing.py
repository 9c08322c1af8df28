"""Turns preprocessed examples into the columns that are stored."""

import dataclasses
import functools
import itertools

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from seqmill.building.feature_encoding import FeatureEncoder, without_nulls
from seqmill.building.written_tokens import WrittenTokens
from seqmill.cache.manifest import TEXT_SUFFIX
from seqmill.columns.batch import Batch
from seqmill.columns.casting import TEXT
from seqmill.columns.ledger import Ledger
from seqmill.columns.nested import with_paths
from seqmill.columns.tokens import MASK_SUFFIX, Tokens
from seqmill.spec.task import Feature, Task
from seqmill.vocabularies.base import UnencodableRows
from seqmill.vocabularies.special_tokens import DATA_MARK


@dataclasses.dataclass(frozen=True)
class Tokenized:
    batch: Batch  # the examples that are left after bad ones were skipped
    ids: dict[str, Tokens]  # with BOS where asked for; with a final EOS only if they have a mask
    columns: dict[str, pa.Array]  # one for each of `Task.fields`; null for an absent feature


def columns_used(task: Task) -> frozenset[str]:
    """The columns that the last preprocessor has to leave."""
    of_features = (each.columns(name) for name, each in task.stored_features.items())
    return frozenset([*itertools.chain(*of_features), *task.passthrough, *_label_columns(task)])


class Tokenizer:
    """Keeps what is costly to set up, such as a compiled chat template, from batch to batch."""

    def __init__(self, task: Task) -> None:
        self._task, self.written = task, WrittenTokens.of(task)

    @functools.cached_property
    def _encoders(self) -> dict[str, FeatureEncoder]:
        features = self._task.stored_features.items()
        return {name: FeatureEncoder(name, each, self.written.tokens) for name, each in features}

    def tokenize(self, batch: Batch, ledger: Ledger) -> Tokenized:
        return self._encoded(self.with_types(batch, ledger), ledger)

    def with_types(self, batch: Batch, ledger: Ledger) -> Batch:
        """The rows that have the columns which the task stores, with those as Arrow arrays."""
        task = self._task
        batch = with_paths(batch, columns_used(task))
        for encoder in self._encoders.values():
            nullable = not encoder.feature.required
            batch = ledger.require(batch, encoder.typed_columns(), nullable=nullable)
        types = dict.fromkeys(_label_columns(task), TEXT)
        types |= {name: task.fields[name].arrow_type for name in task.passthrough}
        return ledger.require(batch, types)

    def _encoded(self, batch: Batch, ledger: Ledger) -> Tokenized:
        if not batch:
            nothing = {
                name: pa.nulls(0, each.arrow_type) for name, each in self._task.fields.items()
            }
            return Tokenized(batch, dict.fromkeys(self._encoders, Tokens.empty(0)), nothing)
        plain, ids, texts = self.written.unmark(batch), {}, {}
        for name, encoder in self._encoders.items():
            try:
                prefixes = _prefix_ids(encoder.feature, plain)
                ids[name], texts[name] = encoder.encode(batch, prefixes)
            except UnencodableRows as error:
                problems = {row: f"feature {name!r}: {why}" for row, why in error.problems.items()}
                batch = ledger.reject_rows(batch, problems, f"cannot encode {name}", error.remedy)
                return self._encoded(batch, ledger)
        stored: dict[str, pa.Array] = {name: plain.columns[name] for name in self._task.passthrough}
        for name, encoder in self._encoders.items():
            stored |= self._stored(name, encoder.feature, ids[name], texts[name])
        for name in self._encoders:
            if not (kept := ids[name].has_trained()).all():
                plain = ledger.keep(plain, kept, f"no trained token in {name}")
                ids = {each: rows.take(kept) for each, rows in ids.items()}
                stored = {each: column.filter(kept) for each, column in stored.items()}
        return Tokenized(plain, ids, stored)

    def _stored(
        self, name: str, feature: Feature, ids: Tokens, texts: pa.Array
    ) -> dict[str, pa.Array]:
        if feature.store_eos and ids.mask is None and feature.vocabulary.eos_id is not None:
            ids = ids.append(feature.vocabulary.eos_id, np.asarray(texts.is_valid()))
        absent = texts.is_null() if texts.null_count else None
        values = pa.array(ids.values, pa.int32())
        columns = {name: pa.LargeListArray.from_arrays(ids.offsets, values, mask=absent)}
        if ids.mask is not None:
            columns[name + MASK_SUFFIX] = pa.LargeListArray.from_arrays(ids.offsets, ids.mask)
        if self._task.keep_text and texts.type == TEXT:
            if self.written.tokens or feature.chat:
                texts = pc.replace_substring(texts, DATA_MARK, "")
            columns[name + TEXT_SUFFIX] = without_nulls(texts)
        return columns


def distinct_labels(batch: Batch, names: tuple[str, ...]) -> tuple[list[list[str]], np.ndarray]:
    """The distinct combinations of values in these columns, and which one each row has."""
    columns = [pc.cast(batch.columns[name], TEXT) for name in names]
    joined = pc.binary_join_element_wise(*columns, pa.scalar("\0", TEXT)).dictionary_encode()
    labels = [label.split("\0") for label in joined.dictionary.to_pylist()]
    return labels, joined.indices.to_numpy()


def _label_columns(task: Task) -> list[str]:
    in_tokens = (feature.prefix_columns for feature in task.stored_features.values())
    return [*task.count_by, *(name for names in in_tokens for name in names)]


def _prefix_ids(feature: Feature, batch: Batch) -> np.ndarray | None:
    if not (template := feature.prefix_token):
        return None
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
