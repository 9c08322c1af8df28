"""Every use of seqio's private parts. Check this module when seqio is upgraded."""

from operator import attrgetter
from typing import Any

# A subclass that overrides one of these makes its examples in a way that we cannot see.
TASK_METHODS = ("get_dataset", "preprocess_precache", "preprocess_postcache", "_preprocess_dataset")
MIXTURE_METHODS = ("get_dataset", "get_task_dataset", "get_rate", "_get_all_mixing_rates")

# Arguments of seqio's constructors, which the objects do not give back in public.
patterns_by_split = attrgetter("_split_to_filepattern")
file_reader = attrgetter("_reader")
header_lines = attrgetter("_skip_header_lines")
dataset_function = attrgetter("_dataset_fn")
metric_functions = attrgetter("_metric_fn_constructor_args")
members_by_name = attrgetter("_task_map")
sample_function = attrgetter("_sample_fn")
uses_fast_tokenizer = attrgetter("_use_fast_tokenizer")
reverses_extra_ids = attrgetter("_reverse_extra_ids")
normalizer_overrides = attrgetter("_normalizer_spec_overrides")


def cached_source(folder: str, split: str) -> Any:
    """seqio's own reader of a split in its cache."""
    from seqio import dataset_providers

    return dataset_providers._CachedDataSource(folder, split)


def swap_entries(registry: Any, entries: dict[str, Any]) -> dict[str, Any]:
    """Gives the registry these tasks or mixtures, and returns those that it held."""
    held, registry._REGISTRY = registry._REGISTRY, entries
    return held
