"""The `get_dataset` that a Task and a Mixture share."""

import functools
import inspect
import os
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any, Literal, ParamSpec, TypeVar

from seqmill.errors import unknown

if TYPE_CHECKING:
    from seqmill.converters import FeatureConverter
    from seqmill.reading.cache import Cache
    from seqmill.reading.dataset import Dataset
    from seqmill.reading.settings import ShardInfo
    from seqmill.reading.too_long import TooLong

P = ParamSpec("P")
R = TypeVar("R")


def _suggesting_names(method: Callable[P, R]) -> Callable[P, R]:
    """Code written for seqio passes arguments that we lack, and is told the nearest that exists."""
    known = list(inspect.signature(method).parameters)[1:]

    @functools.wraps(method)
    def checked(*args: P.args, **kwargs: P.kwargs) -> R:
        for name in kwargs.keys() - known:
            raise unknown(f"argument of {method.__name__}:", name, known)
        return method(*args, **kwargs)

    return checked


class Readable:
    @_suggesting_names
    def get_dataset(
        self,
        sequence_length: Mapping[str, int] | None = None,
        split: str = "train",
        use_cached: bool | None = None,
        shuffle: bool = True,
        *,
        cache: "str | os.PathLike[str] | Cache | None" = None,
        seed: int | None = 0,
        num_epochs: int | Literal["auto"] | None = "auto",
        shard_info: "ShardInfo | None" = None,
        feature_converter: "FeatureConverter | None" = None,
        batch_size: int | None = None,
        equal_batches: bool = False,
        too_long: "TooLong | Mapping[str, TooLong] | None" = None,
        lanes: int | None = None,
        task_ids: bool = False,
        rates: Any = None,
    ) -> "Dataset":
        """Reads from the source, unless `use_cached` is true or a `cache` folder is given.

        The other arguments are those of `Cache.get_dataset`.
        """
        from seqmill.api.registered import read_definition

        return read_definition(self, use_cached, cache, rates, locals())

    def evaluate(self, *args: Any, **kwargs: Any) -> dict[str, Any]:
        """Takes the arguments of `seqmill.evaluate` that follow its first."""
        from seqmill.api.evaluation import evaluate

        return evaluate(self, *args, **kwargs)  # type: ignore[arg-type]
