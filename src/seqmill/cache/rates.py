"""Mixing rates: how often a task is drawn, relative to the others in its mixture."""

import dataclasses
import functools
import numbers
import re
from collections.abc import Callable, Mapping
from typing import Annotated, Any, Literal, Protocol

import pydantic

from seqmill.errors import SpecError
from seqmill.options import options

__all__ = ["CountRate", "rate_num_examples", "rate_num_tokens", "rate_unsupervised"]

_HIGHEST_RATE = 1e300  # so that rates can be added up
_MULTIPLES = {"": 1, "K": 10**3, "M": 10**6, "B": 10**9, "T": 10**12}
_NonNegative = Annotated[float, pydantic.Field(ge=0, allow_inf_nan=False)]

Unit = Literal["examples", "tokens"]


class Counted(Protocol):
    """What a rate function is given: a task, or a nested mixture, with its counts."""

    def num_examples(self, split: str = "train") -> float: ...

    def num_tokens(self, split: str = "train") -> float: ...


@options
class CountRate:
    """The rate `min(count * scale, maximum) ** (1 / temperature)`.

    It counts the examples or tokens that the reader delivers in an epoch, and gives a share of the
    same. With `stored`, it counts what the cache holds and gives a share of examples, as in seqio.
    """

    by: Unit = "examples"
    maximum: _NonNegative | None = None
    temperature: Annotated[float, pydantic.Field(gt=0)] = 1.0
    scale: _NonNegative = 1.0
    split: str = "train"
    stored: bool = False

    def __call__(self, task: Counted) -> float:
        count = task.num_examples if self.by == "examples" else task.num_tokens
        rate = count(self.split) * self.scale
        if self.maximum is not None:
            rate = min(rate, self.maximum)
        try:
            return rate ** (1 / self.temperature) if rate else 0.0
        except OverflowError:
            raise SpecError(f"temperature {self.temperature} is too low. Raise it.") from None


def rate_num_examples(
    task: Counted | None = None,
    maximum: float | None = None,
    temperature: float = 1.0,
    scale: float = 1.0,
    split: str = "train",
) -> Any:
    """The rate of a task by its examples. Without a task, that rule, to give to a mixture."""
    rule = CountRate("examples", maximum, temperature, scale, split)
    return rule if task is None else rule(_counted(task))


def rate_num_tokens(
    task: Counted | None = None,
    maximum: float | None = None,
    temperature: float = 1.0,
    scale: float = 1.0,
    split: str = "train",
) -> Any:
    """As `rate_num_examples`, by the tokens of all the task's features."""
    rule = CountRate("tokens", maximum, temperature, scale, split)
    return rule if task is None else rule(_counted(task))


def rate_unsupervised(task: Counted | None = None, value: float = 1e6) -> float:
    """T5's constant rate for unlabelled text."""
    _counted(task)
    return value


def _counted(task: Any) -> Any:
    if isinstance(task, numbers.Number):
        raise SpecError(
            "the first argument of a rate function is the task. Give a number by name, as in "
            "rate_num_examples(maximum=300) or rate_unsupervised(value=1e6)."
        )
    return task


@dataclasses.dataclass(frozen=True)
class MissingRateFunction:
    """Stands for a user's function, of which a cache holds only the name."""

    name: str

    def __call__(self, task: Counted) -> float:
        raise SpecError(
            f"the rate comes from the function {self.name}, and a cache holds no code.\n"
            "Pass the spec that defines it, as in open_cache(path, spec), or pass `rates`."
        )


Rate = float | Callable[[Any], float]

_BUILT_IN = (rate_num_examples, rate_num_tokens, rate_unsupervised)


def as_rate(given: Any) -> Rate:
    """Checks a rate, and turns the built-in functions into data that a cache can hold."""
    if isinstance(given, Mapping):
        return CountRate(**given)
    if callable(given) and given in _BUILT_IN:
        return as_rate(given())
    if isinstance(given, functools.partial) and given.func in _BUILT_IN and not given.args:
        try:
            return as_rate(given())
        except TypeError as error:
            raise SpecError(str(error)) from None
    return given if callable(given) else checked_number(given)


def is_single_rate(given: Any) -> bool:
    """Whether this is one rate, as opposed to a mapping from names to rates."""
    return not isinstance(given, Mapping) or isinstance(given.get("by"), str)


def parse_tokens(given: Any) -> int:
    """A number of tokens, also from text such as `34B`."""
    found = re.fullmatch(
        r"(\d{1,20}(?:\.\d+)?(?:E\+?\d\d?)?)([KMBT]?)", str(given).upper().replace("_", "")
    )
    if not found or not 0 < (tokens := round(float(found[1]) * _MULTIPLES[found[2]])) < 2**63:
        raise SpecError(f"{given!r} is not a number of tokens. Write 500000, 5e8 or 34B.")
    return tokens


def checked_number(rate: Any) -> float:
    is_number = isinstance(rate, numbers.Real) and not isinstance(rate, bool)
    if not is_number or not 0 <= rate <= _HIGHEST_RATE:
        raise SpecError(
            f"{rate!r} is not a rate. Give a number from 0 to 1e300, a rule such as "
            "{by: examples, temperature: 2}, or a function of the task."
        )
    return float(rate)


def rate_to_data(rate: Rate) -> float | dict[str, Any]:
    if isinstance(rate, CountRate):
        # Release 0.1.0 does not know `stored`, and must go on reading the rules that lack it.
        return {k: v for k, v in dataclasses.asdict(rate).items() if k != "stored" or v}
    if isinstance(rate, MissingRateFunction):
        return {"function": rate.name}
    if not callable(rate):
        return rate
    function = rate.func if isinstance(rate, functools.partial) else rate
    return {"function": getattr(function, "__qualname__", type(function).__qualname__)}


def rate_from_data(data: float | dict[str, Any]) -> Rate:
    if isinstance(data, dict) and "function" in data:
        return MissingRateFunction(str(data["function"]))
    return as_rate(data)
