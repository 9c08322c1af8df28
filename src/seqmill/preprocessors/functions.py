"""Steps that call the user's own function on each example."""

import dataclasses
import functools
import inspect
from collections.abc import Callable, Iterator, Mapping
from typing import Any, ClassVar, TypeVar

import numpy as np

from seqmill.columns.batch import Batch, Column, columns_of
from seqmill.columns.ledger import Ledger
from seqmill.columns.nested import with_paths
from seqmill.columns.spellings import alike_in_all_spellings
from seqmill.errors import DataError, RecordError, SpecError
from seqmill.hashing import mix
from seqmill.options import Location, OneOrMore, options
from seqmill.preprocessors.base import Preprocessor
from seqmill.preprocessors.columns import expanded
from seqmill.preprocessors.randomness import generators_from
from seqmill.user_code.loading import (
    USER_FAILURES,
    UserFunction,
    describe_exception,
    function_name,
)
from seqmill.user_code.memory import CarriesOver, MemoryCheck

T = TypeVar("T")


class BadResult(Exception):
    """The function ran, but what it returned cannot be used."""


@options
class FunctionStep(Preprocessor):
    """What the steps around a user's function share."""

    function: UserFunction
    _: dataclasses.KW_ONLY
    arguments: dict[str, Any] = dataclasses.field(default_factory=dict)
    columns: OneOrMore[str] | None = None  # all that the function sees; the others are kept
    depends_on: OneOrMore[Location] = ()

    random_parameter: ClassVar[str] = "rng"

    def __post_init__(self) -> None:
        supplied = {self.random_parameter: None} if self._is_random else {}
        try:
            if self._signature:
                self._signature.bind(None, **self.arguments, **supplied)
        except TypeError as error:
            raise SpecError(
                f"function {self.name} cannot be called: {error}. It gets its input first, then "
                f"`arguments` by name, and `{self.random_parameter}` if it has that parameter."
            ) from None

    @property
    def name(self) -> str:
        return function_name(self.function)

    def columns_needed(self, after: frozenset[str] | None) -> frozenset[str] | None:
        return None if after is None or self.columns is None else after.union(self.columns)

    def opened_files(self) -> tuple[Location, ...]:
        return self.depends_on

    @property
    def _signature(self) -> inspect.Signature | None:
        try:
            return inspect.signature(self.function)
        except ValueError:  # some compiled functions have none
            return None

    @functools.cached_property
    def _is_random(self) -> bool:
        return bool(self._signature and self.random_parameter in self._signature.parameters)

    @property
    def _bound(self) -> Callable[..., Any]:
        return (
            functools.partial(self.function, **self.arguments) if self.arguments else self.function
        )

    @property
    def _drop_reason(self) -> str:
        return f"dropped by {self.name}"

    def _shown(self, batch: Batch) -> Batch:
        if self.columns is None:
            return batch
        batch = with_paths(batch, self.columns)
        return batch.with_columns({name: batch.column(name) for name in self.columns})

    @functools.cached_property
    def _memory_check(self) -> MemoryCheck:
        return MemoryCheck(self._bound)

    def _results(self, batch: Batch, salt: int, convert: Callable[[Any], T]) -> list[T]:
        def call(rows: list[int] | None) -> list[T]:
            return self._call_on(batch.take(np.array(rows)) if rows else batch, salt, convert)

        try:
            return self._memory_check.results(call)
        except CarriesOver as variable:
            raise DataError(
                f"function {self.name} changes `{variable}` from one example to the next. Each "
                "worker has its own copy, so the result would depend on how the work is divided.\n"
                "To drop repeated examples, set `deduplicate: exact` on the task. Otherwise make "
                "the function treat each example by itself."
            ) from None

    def _call_on(self, batch: Batch, salt: int, convert: Callable[[Any], T]) -> list[T]:
        """Calls the function on each example, and converts each result before the next call."""
        examples, function = self._shown(batch).examples(), self._bound
        if np.any(np.diff(batch.offsets) == 0):  # the examples of one record share its objects
            examples = list(map(_unshared, examples))
        if self._is_random:
            pairs = zip(examples, generators_from(mix(batch.identities, salt)), strict=True)
            calls = (function(example, rng=rng) for example, rng in pairs)
        else:
            calls = (function(example) for example in examples)
        results: list[T] = []
        try:
            for result in calls:
                results.append(convert(result))
        except USER_FAILURES as error:
            raise self._failure(batch, len(results), error) from error
        return results

    def _replace(
        self, batch: Batch, ledger: Ledger, parents: np.ndarray, made: Mapping[str, Column]
    ) -> Batch:
        """The examples that the function made, with the columns that it was not shown."""
        shown = self._shown(batch).columns
        hidden = {name: column for name, column in batch.columns.items() if name not in shown}
        made = alike_in_all_spellings(batch, parents, made)
        return expanded(batch.with_columns(hidden), ledger, parents, made, self._drop_reason)

    def _failure(self, batch: Batch, row: int, error: BaseException) -> RecordError:
        remedy = "Fix the function, or have it drop such examples."
        if isinstance(error, ModuleNotFoundError):
            remedy = "Install it on the workers. Import your own modules at the top of the file."
        problem = (
            error
            if isinstance(error, BadResult)
            else f"raised {describe_exception(error)}\n{remedy}"
        )
        place = int(batch.files[row]), int(batch.offsets[row])
        return RecordError(*place, f"function {self.name} {problem}")


def _unshared(value: Any) -> Any:
    """A copy of every dict and list, which is much quicker than `copy.deepcopy`."""
    if type(value) is dict:
        return {key: each if type(each) is str else _unshared(each) for key, each in value.items()}
    return list(map(_unshared, value)) if type(value) is list else value


@options
class Map(FunctionStep):
    """Replaces each example by the function's result: a dict, None, or several dicts."""

    def apply(self, batch: Batch, ledger: Ledger, salt: int) -> Batch:
        results = self._results(batch, salt, _examples_in)
        made: list[Mapping[str, Any]] = []
        counts = np.ones(len(batch), np.int64)
        for row, result in enumerate(results):
            if isinstance(result, dict):
                made.append(result)
            else:
                made += result
                counts[row] = len(result)
        parents = np.repeat(np.arange(len(batch)), counts)
        return self._replace(batch, ledger, parents, columns_of(made))


def _examples_in(result: Any) -> dict[str, Any] | list[Mapping[str, Any]]:
    """A single example stays bare, since a list for each would keep the garbage collector busy."""
    if type(result) is dict:
        return result.copy()  # the function may fill one dict again and again
    if result is None:
        return []
    examples: list[Mapping[str, Any]] = []
    for each in result if isinstance(result, list | tuple | Iterator) else [result]:
        if not isinstance(each, Mapping):
            raise BadResult(
                f"gave a value of type {type(each).__name__} for an example\n"
                "Return a dict, None to drop the example, or a list or generator of dicts. "
                "A function that answers yes or no belongs in a `filter` step."
            )
        examples.append(_unshared(dict(each)))  # a generator may change one dict and yield it again
    return examples


@options
class Filter(FunctionStep):
    """Keeps the examples for which the function's result is true."""

    def apply(self, batch: Batch, ledger: Ledger, salt: int) -> Batch:
        answers = self._results(batch, salt, bool)
        return ledger.keep(batch, np.array(answers, bool), self._drop_reason)
