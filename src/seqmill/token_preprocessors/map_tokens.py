"""Runs a user's own function on ids."""

import copy
import dataclasses
import inspect
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
import pydantic

from seqmill.cache.manifest import FeatureInfo, StepInfo
from seqmill.columns.examples import Column, Examples
from seqmill.errors import DataError, SeqmillError, suggest, unknown
from seqmill.options import OneOrMore, options
from seqmill.ragged import Ragged
from seqmill.token_preprocessors.base import StepContext, TokenPreprocessor
from seqmill.user_code.loading import UserFunction, describe_exception, function_name


@options
class MapTokens(TokenPreprocessor):
    """Calls a function on each example, a dict in which ids are NumPy arrays.

    The function returns a dict of the columns to set, several such dicts, or None to drop the
    example. With `batched`, it takes and returns a whole window, as Examples. It is also given
    `rng`, `lengths` and `features` if it has parameters with those names.
    """

    places_eos = None

    function: UserFunction
    _: dataclasses.KW_ONLY
    makes: OneOrMore[str] = ()  # output features that the function creates, and so are not stored
    batched: bool = False
    # How many ids the function adds to each feature, for which the steps before it leave room.
    adds: dict[str, pydantic.NonNegativeInt] = dataclasses.field(default_factory=dict)

    @property
    def consumes(self) -> tuple[str, ...]:
        return ()

    @property
    def produces(self) -> tuple[str, ...]:
        return self.makes

    @property
    def room_needed(self) -> Mapping[str, int]:
        return self.adds

    def info(self) -> StepInfo:
        settings: dict[str, Any] = {"makes": list(self.makes), "batched": self.batched}
        settings |= {"adds": self.adds} if self.adds else {}
        return StepInfo(function_name(self.function), settings, built_in=False)

    def check_features(self, features: Mapping[str, FeatureInfo]) -> None:
        super().check_features(features)
        for name in self.adds.keys() - features.keys():
            raise unknown("feature in `adds`:", name, features)

    def _code(self) -> object:
        return self.function

    def apply(self, examples: Examples, context: StepContext, rng: np.random.Generator) -> Examples:
        offered = {"rng": rng, "lengths": context.lengths, "features": context.features}
        wanted = inspect.signature(self.function).parameters
        extras = {name: value for name, value in offered.items() if name in wanted}
        # The reader may use a window again, so the function must be free to write to its own.
        masked = [name for name, feature in context.features.items() if feature.loss_mask]
        examples = copy.deepcopy(examples).detach_masks(masked)
        try:
            if self.batched:
                result = self.function(examples, **extras)
            else:
                result = self._one_by_one(examples, context, extras)
            return self._checked(result, context).attach_masks(masked)
        except SeqmillError:
            raise
        except Exception as error:
            raise self._error(f"raised {describe_exception(error)}") from error

    def _one_by_one(
        self, examples: Examples, context: StepContext, extras: dict[str, Any]
    ) -> Examples:
        results: list[dict[str, Any]] = []
        for index in range(len(examples)):
            example = {name: column[index] for name, column in examples.columns.items()}
            returned = self.function(example, **extras)
            for changes in _as_several(returned):
                if not isinstance(changes, Mapping):
                    raise self._error(
                        f"returned {type(changes).__name__}. Return a dict, a list of them or None."
                    )
                results.append({**example, **changes})
        made = {name: Ragged.empty(0) for name in self.makes if name not in examples.columns}
        models: dict[str, Column] = {**examples.columns, **made}
        for name in set().union(*results) - models.keys():
            raise self._error(
                f"returned {name!r}, which is neither a column nor listed under `makes`. "
                + suggest(name, models)
            )
        return Examples({name: self._column(name, results, like) for name, like in models.items()})

    def _column(self, name: str, results: list[dict[str, Any]], like: Column) -> Column:
        if not all(name in result for result in results):
            raise self._error(f"did not return {name!r}, which is listed under `makes`.")
        values = [result[name] for result in results]
        if not isinstance(like, Ragged):
            column = np.array(values, like.dtype)
            if like.dtype.kind in "ib" and column.tolist() != values:
                raise self._error(
                    f"returned a value that {name!r}, of type {like.dtype}, cannot hold."
                )
            return column
        rows = [np.asarray(row) for row in values]
        if any(row.ndim != 1 for row in rows):
            raise self._error(f"must return a flat list or array as {name!r}.")
        # NumPy takes an empty list for floats.
        flat = np.concatenate([like.values[:0], *(row for row in rows if len(row))])
        return Ragged.from_lengths(flat, [len(row) for row in rows])

    def _checked(self, result: object, context: StepContext) -> Examples:
        if not isinstance(result, Examples):
            raise self._error(f"returned {type(result).__name__}. Return an Examples.")
        for name in set(self.makes) - result.columns.keys():
            raise self._error(f"did not return {name!r}, which is listed under `makes`.")
        narrowed: dict[str, Column] = {}
        for name in context.features.keys() & result.columns.keys():
            ids, size = result[name], context.features[name].vocabulary.size
            if not isinstance(ids, Ragged) or ids.values.dtype.kind not in "iu":
                raise self._error(f"must return lists of integers as {name!r}.")
            if len(ids.values) and not 0 <= ids.values.min() <= ids.values.max() < size:
                raise self._error(f"returned an id in {name!r} outside 0 to {size - 1}.")
            narrowed[name] = dataclasses.replace(
                ids, values=ids.values.astype(np.int32, copy=False)
            )
        return result.with_columns(narrowed)

    def _error(self, problem: str) -> DataError:
        return DataError(f"token preprocessor {function_name(self.function)} {problem}")


def _as_several(returned: object) -> Iterable[object]:
    if returned is None:
        return ()
    return (
        returned
        if isinstance(returned, list | tuple) or inspect.isgenerator(returned)
        else [returned]
    )
