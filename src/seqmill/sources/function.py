"""Records that the user's own function yields."""

import dataclasses
import inspect
import pickle
from collections.abc import Iterator, Mapping
from typing import Any, ClassVar

import numpy as np
import pyarrow as pa
import pydantic

from seqmill.columns.batch import Batch, columns_of
from seqmill.columns.ledger import Ledger
from seqmill.errors import RecordError, SpecError, unknown
from seqmill.options import Location, OneOrMore, options
from seqmill.sources.base import Piece, Split
from seqmill.sources.hold_out import DivisibleDataSource
from seqmill.sources.matching import distinct, match
from seqmill.sources.packed_records import pack_records, unpack_records
from seqmill.sources.stated_counts import StatedCounts, check_stated_count, check_stated_splits
from seqmill.storage import File
from seqmill.user_code.loading import (
    USER_FAILURES,
    UserFunction,
    describe_exception,
    function_name,
)

_GUESSED_SHARD_BYTES = 4 << 20
_ARROW_ROWS_AT_ONCE = 1024
_SEQIO_ARGUMENTS = {"shuffle_files": False, "seed": None}  # the build does the shuffling


@options
class FunctionDataSource(DivisibleDataSource):
    """Calls `dataset_fn(split)`, or `dataset_fn(split, shard)` for each of a split's `shards`.

    It returns an iterable of dicts or of Arrow batches, an Arrow table, or a `tf.data.Dataset`.
    One worker runs it, in `scan`, and hands the records to the others to be tokenized.
    """

    reads_files: ClassVar[bool] = False

    dataset_fn: UserFunction
    split_names: OneOrMore[str] = pydantic.Field(validation_alias="splits")
    num_input_examples: StatedCounts = None
    _: dataclasses.KW_ONLY
    shards: dict[str, OneOrMore[str]] = dataclasses.field(default_factory=dict)
    version: str | int | None = None  # type: ignore[assignment,misc]
    depends_on: OneOrMore[Location] = ()
    estimated_bytes: dict[str, pydantic.PositiveInt] = dataclasses.field(default_factory=dict)

    def __post_init__(self) -> None:
        super().__post_init__()
        check_stated_splits(self, self.num_input_examples)
        if self.version is None and not self.depends_on:
            raise SpecError(
                "a function source needs `depends_on` (the files that it reads) or a `version` "
                "that you change with its data. Nothing else shows that its cache is stale."
            )
        for option, splits in (("shards", self.shards), ("estimated_bytes", self.estimated_bytes)):
            for split in splits.keys() - set(self.given_splits):
                raise unknown(f"split in `{option}`:", split, self.given_splits)
        for split in self.given_splits:
            shards = self._shards(split)
            if not shards or len(set(shards)) < len(shards):
                raise SpecError(f"split {split} needs at least one shard, and each only once.")
            positional, named = self._arguments(split, shards[0])
            try:
                inspect.signature(self.dataset_fn).bind(*positional, **named)
            except TypeError as error:
                raise SpecError(
                    f"function {function_name(self.dataset_fn)} cannot be called for {split}: "
                    f"{error}. It gets the split's name, and the shard's if there are `shards`."
                ) from None

    @property
    def given_splits(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(self.split_names))

    def _shards(self, split: str) -> tuple[str | None, ...]:
        return self.shards.get(self.origin(split), (None,))

    def _arguments(self, split: str, shard: str | None) -> tuple[list[str], dict[str, Any]]:
        parameters = inspect.signature(self.dataset_fn).parameters
        named = {
            name: value
            for name, value in _SEQIO_ARGUMENTS.items()
            if name in parameters and parameters[name].default is inspect.Parameter.empty
        }
        return [self.origin(split), *([] if shard is None else [shard])], named

    def list_files(self, split: str) -> list[File]:
        return distinct(file for pattern in self.depends_on for file in match(pattern, split))

    def _given_size(self, split: Split) -> int:
        guess = super().estimate_size(split) or _GUESSED_SHARD_BYTES * len(self._shards(split.name))
        return self.estimated_bytes.get(self.origin(split.name), guess)

    def estimate_size(self, split: Split) -> int:
        return round(self._given_size(split) * self.share(split.name))

    def cut(self, split: Split, piece_bytes: int) -> Iterator[Piece]:
        shards = len(self._shards(split.name))
        for position in range(shards):
            yield Piece(position, 0, 0, self._given_size(split) // shards, needs_scan=True)

    def scan(
        self, split: Split, piece: Piece, piece_bytes: int, columns: frozenset[str] | None = None
    ) -> Iterator[Piece]:
        return pack_records(self._pickled_records(split, piece.file), piece.file, piece_bytes)

    def _pickled_records(self, split: Split, position: int) -> Iterator[bytes]:
        """Pickles each record as it comes, since a generator may reuse one dict for all."""
        positional, named = self._arguments(split.name, self._shards(split.name)[position])
        row = 0
        try:
            for record in _records_in(self.dataset_fn(*positional, **named)):
                yield _pickled(record)
                row += 1
        except USER_FAILURES as error:
            problem = f"raised {describe_exception(error)}\nFix the function."
            raise RecordError(position, row, problem) from error

    def records(
        self, split: Split, piece: Piece, columns: frozenset[str] | None, ledger: Ledger
    ) -> Iterator[Batch]:
        for rows, pickled in unpack_records(piece):
            yield Batch.at(piece.file, rows, columns_of(list(map(pickle.loads, pickled))))

    def check_total(self, split: Split, records: int) -> None:
        check_stated_count(self.num_input_examples, split, records)

    def locate(self, split: Split, file: int, offset: int) -> str:
        shard = self._shards(split.name)[file]
        where = f"split {self.origin(split.name)}" if shard is None else f"shard {shard}"
        return f"function {function_name(self.dataset_fn)}, {where}, record {offset + 1}"


def _pickled(record: dict[str, Any]) -> bytes:
    try:
        return pickle.dumps(record)
    except pickle.PicklingError:  # a user's class that was shipped here cannot be imported
        import cloudpickle

        return cloudpickle.dumps(record)


def _records_in(result: Any) -> Iterator[dict[str, Any]]:
    if hasattr(result, "as_numpy_iterator"):
        result = map(_from_tensors, result.as_numpy_iterator())
    for item in [result] if isinstance(result, pa.Table | pa.RecordBatch) else result:
        if type(item) is dict:
            yield item
        elif isinstance(item, Mapping):
            yield dict(item)
        elif isinstance(item, pa.Table | pa.RecordBatch):
            for start in range(0, len(item), _ARROW_ROWS_AT_ONCE):
                yield from item.slice(start, _ARROW_ROWS_AT_ONCE).to_pylist()
        else:
            raise TypeError(f"expected a dict or an Arrow batch, but got a {type(item).__name__}")


def _from_tensors(value: Any) -> Any:
    if isinstance(value, Mapping):
        return {name: _from_tensors(each) for name, each in value.items()}
    return value.tolist() if isinstance(value, np.ndarray | np.generic) else value
