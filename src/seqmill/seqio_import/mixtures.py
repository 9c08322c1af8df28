"""seqio's mixtures and rates as seqmill's."""

import math
from collections.abc import Mapping
from typing import Any

import seqio

from seqmill.cache.rates import CountRate, Rate
from seqmill.errors import SpecError
from seqmill.seqio_import import internals
from seqmill.seqio_import.equivalents import LibraryCall, overridden
from seqmill.spec.mixture import Mixture
from seqmill.user_code.loading import function_name

_BY_EXAMPLES = ("seqio.utils.mixing_rate_num_examples", "t5.data.utils.rate_num_examples")


def take_over_mixture(mixture: Any, own_name: str, names: Mapping[str, str]) -> Mixture:
    """`names` gives our name for each member."""
    own_way = overridden(mixture, seqio.Mixture, internals.MIXTURE_METHODS)
    sample, members = internals.sample_function(mixture), internals.members_by_name(mixture)
    if LibraryCall.of(sample).name.rpartition(".")[2] != "sample_from_datasets":
        own_way = function_name(sample)
    rates = {
        names[name]: _refusal(mixture.name, own_way) if own_way else _rate(rate, members[name])
        for name, rate in mixture.rate_per_task_name.items()
    }
    return Mixture(own_name, rates.items())


def _rate(rate: Any, task: Any) -> Rate:
    if not callable(rate):
        return float(rate)
    call = LibraryCall.of(rate)
    if call.name == "t5.data.utils.rate_unsupervised":
        return float(rate(task))
    if call.name in _BY_EXAMPLES:
        given = dict(call.keywords)
        given.pop("fallback_to_num_input_examples", None)  # a cache always has counts
        if given.get("maximum") in (0, math.inf):
            del given["maximum"]
        return CountRate(**given, stored=True)

    def on_cached_task(member: Any) -> float:
        return float(rate(_CachedTask(task, member)))

    on_cached_task.__qualname__ = function_name(rate)
    return on_cached_task


class _CachedTask:
    """The seqio task, with the counts of the cache that is being read."""

    def __init__(self, task: Any, member: Any) -> None:
        self._task = task
        self.get_cached_stats = member.get_cached_stats
        self.cache_dir = member.cache_dir

    def __getattr__(self, name: str) -> Any:
        return getattr(self._task, name)


def _refusal(mixture: str, own_way: str) -> Rate:
    """A rate that refuses to be used, so that the mixture's tasks can be built all the same."""

    def refuse(_: Any) -> float:
        raise SpecError(
            f"mixture {mixture} draws its examples with {own_way}, which only seqio can run.\n"
            "Read it through seqio with use_cached=True, or pass `rates`."
        )

    refuse.__qualname__ = own_way
    return refuse
