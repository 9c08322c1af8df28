"""A task's `deduplicate` and `remove_overlap` options."""

from typing import Annotated, Any, Literal, TypeAlias

import pydantic

from seqmill.errors import SpecError
from seqmill.options import OneOrMore, options

DEFAULT_THRESHOLD = 0.8

Method: TypeAlias = Literal["exact", "near"]


@options
class Deduplicate:
    """Keeps only the first of the training examples whose texts are equal, or nearly so."""

    method: Method = "exact"
    threshold: Annotated[float, pydantic.Field(ge=0.5, le=0.95)] = DEFAULT_THRESHOLD
    features: OneOrMore[str] = ()  # those to compare; by default, all
    against: OneOrMore[str] = ()  # tasks or mixtures whose examples count as earlier ones

    def __post_init__(self) -> None:
        if self.method == "exact" and self.threshold != DEFAULT_THRESHOLD:
            raise SpecError("`threshold` is for `method: near`. Set that, or remove the threshold.")


@options
class RemoveOverlap:
    """Drops the training examples that share a run of words with evaluation examples."""

    # Tasks or mixtures. All of their splits but train count as evaluation data.
    tasks: Annotated[OneOrMore[str], pydantic.Field(min_length=1)]
    words: Annotated[int, pydantic.Field(ge=3, le=100)] = 13


def _or_bare(cls: type, option: str, bare: Any) -> pydantic.BeforeValidator:
    """Lets the one option that matters stand alone, as in `deduplicate: near`."""

    def convert(value: Any) -> Any:
        if value is None or isinstance(value, cls):
            return value
        return cls(**value) if isinstance(value, dict) else cls(**{option: value})

    return pydantic.BeforeValidator(convert, json_schema_input_type=cls | bare | None)


DeduplicateOption = Annotated[Deduplicate | None, _or_bare(Deduplicate, "method", Method)]
RemoveOverlapOption = Annotated[
    RemoveOverlap | None, _or_bare(RemoveOverlap, "tasks", str | list[str])
]
