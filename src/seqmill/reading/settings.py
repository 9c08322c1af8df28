"""What a caller asks of a read."""

import dataclasses
from collections.abc import Mapping
from typing import Annotated, Any, Self, get_args

import pydantic
from pydantic import InstanceOf, NonNegativeInt, PositiveInt

from seqmill.converters import FeatureConverter
from seqmill.errors import SpecError, suggest
from seqmill.options import options
from seqmill.reading.too_long import TooLong

MOST_LANES = 1 << 14


@options
class ShardInfo:
    """Host, or lane, `index` of `num_shards`.

    All the hosts must read with the same settings and seed.
    """

    index: NonNegativeInt
    num_shards: PositiveInt

    def __post_init__(self) -> None:
        if self.index >= self.num_shards:
            raise SpecError(
                f"there is no host {self.index} among {self.num_shards}. "
                f"Give an index from 0 to {self.num_shards - 1}."
            )

    def count_before(self, place: int) -> int:
        """How many of the first `place` examples this host gets, if they are dealt out in turn."""
        return -((self.index - place) // self.num_shards)


def _as_shard_info(value: Any) -> ShardInfo:
    if value is None:
        return ShardInfo(0, 1)
    if not hasattr(value, "num_shards"):  # seqio's own class will do
        raise ValueError("expected ShardInfo(index, num_shards)")
    return ShardInfo(value.index, value.num_shards)


def _as_too_long(value: Any) -> Any:
    if value is not None:
        for each in value.values() if isinstance(value, Mapping) else [value]:
            if not isinstance(each, str) or each not in get_args(TooLong):
                raise ValueError(f"{each!r} is no choice. {suggest(str(each), get_args(TooLong))}")
    return dict(value) if isinstance(value, Mapping) else value


@options
class ReadSettings:
    sequence_length: Mapping[str, PositiveInt | None] | None = None
    split: str = "train"
    shuffle: bool = True
    seed: int = 0
    num_epochs: PositiveInt | None = 1
    shard_info: Annotated[ShardInfo, pydantic.PlainValidator(_as_shard_info)] = dataclasses.field(
        default_factory=lambda: ShardInfo(0, 1)
    )
    feature_converter: InstanceOf[FeatureConverter] | None = None
    batch_size: PositiveInt | None = None
    equal_batches: bool = False
    too_long: Annotated[
        TooLong | Mapping[str, TooLong] | None, pydantic.PlainValidator(_as_too_long)
    ] = None
    lanes: Annotated[int, pydantic.Field(gt=0, le=MOST_LANES)] | None = None
    task_ids: bool = False

    def __post_init__(self) -> None:
        if self.equal_batches and self.batch_size is None:
            raise SpecError("`equal_batches` needs a `batch_size`. Pass one.")
        if getattr(self.feature_converter, "cumulative_lengths", False) and self.batch_size is None:
            raise SpecError("`cumulative_lengths` needs a `batch_size`. Pass one.")

    @classmethod
    def from_arguments(cls, arguments: Mapping[str, Any], *, of_mixture: bool) -> Self:
        """Picks the settings out of the arguments of a `get_dataset`, and fills in its defaults."""
        given = {field.name: arguments[field.name] for field in dataclasses.fields(cls)}
        given["seed"] = given["seed"] or 0  # never a random one: hosts must agree
        if given["num_epochs"] == "auto":
            given["num_epochs"] = None if of_mixture else 1
        return cls(**given)

    @property
    def lengths(self) -> dict[str, int]:
        return {name: length for name, length in (self.sequence_length or {}).items() if length}

    @property
    def row_per_example(self) -> bool:
        """Whether each row is made of one example, whatever others are converted with it."""
        return self.feature_converter is None or self.feature_converter.row_per_example

    def describe(self) -> dict[str, Any]:
        """As JSON data, the settings that are the same for every task."""
        return {
            "sequence_length": self.lengths,
            "split": self.split,
            "shuffle": self.shuffle,
            "seed": str(self.seed),  # not every JSON reader keeps a large number exact
            "shard_info": [self.shard_info.index, self.shard_info.num_shards],
            "feature_converter": self.feature_converter and self.feature_converter.describe(),
            "batch_size": self.batch_size,
            "equal_batches": self.equal_batches,
            "task_ids": self.task_ids,
        }
