"""The entry points that seqio users know, over the registries."""

import copy
import os
from collections.abc import Iterable, Mapping
from typing import Any

from seqmill import storage
from seqmill.api.spec_definitions import SpecDefinitions
from seqmill.cache.layout import Layout
from seqmill.cache.rates import CountRate
from seqmill.converters import FeatureConverter
from seqmill.errors import SpecError
from seqmill.reading.cache import Cache
from seqmill.reading.catalog import Catalog
from seqmill.reading.dataset import Dataset
from seqmill.reading.plan import plan_read
from seqmill.reading.settings import ReadSettings, ShardInfo
from seqmill.reading.shares import Selection
from seqmill.spec.mixture import Mixture
from seqmill.spec.readable import Readable
from seqmill.spec.registry import Spec, current_spec, get_mixture_or_task
from seqmill.spec.task import Task

Folder = str | os.PathLike[str]
CacheLike = Folder | Cache

_cache_dirs: list[str] = []


def get_global_cache_dirs() -> list[str]:
    return list(_cache_dirs)


def set_global_cache_dirs(folders: Folder | Iterable[Folder]) -> None:
    """Sets where `use_cached=True` looks. Each task comes from the first folder that has it."""
    listed = [folders] if isinstance(folders, str | os.PathLike) else folders
    _cache_dirs[:] = [storage.absolute(folder) for folder in listed]


def add_global_cache_dirs(folders: Folder | Iterable[Folder]) -> None:
    earlier = get_global_cache_dirs()
    set_global_cache_dirs(folders)
    _cache_dirs[:0] = earlier


def read_definition(
    definition: Readable,
    use_cached: bool | None,
    cache: CacheLike | None,
    rates: Any,
    arguments: Mapping[str, Any],
) -> Dataset:
    """Does the work of `Task.get_dataset` and `Mixture.get_dataset`."""
    assert isinstance(definition, Task | Mixture)
    # Checked first, because reading from the source may take minutes.
    settings = ReadSettings.from_arguments(arguments, of_mixture=isinstance(definition, Mixture))
    selection = select_registered(definition, settings.split, use_cached, cache, rates)
    return Dataset(plan_read(selection, settings, warn=True))


def get_dataset(
    mixture_or_task_name: str | Task | Mixture,
    task_feature_lengths: Mapping[str, int] | None,
    dataset_split: str = "train",
    shuffle: bool = False,
    feature_converter: FeatureConverter | None = None,
    shard_info: ShardInfo | None = None,
    **options: Any,
) -> Dataset:
    """Reads a registered task or mixture; `options` are those of its own `get_dataset`."""
    if not isinstance(dataset_split, str):
        raise SpecError(
            "the third argument of get_dataset is `dataset_split`, unlike seqio's. "
            "Pass `feature_converter` by name."
        )
    wanted = mixture_or_task_name
    definition = get_mixture_or_task(wanted) if isinstance(wanted, str) else wanted
    return definition.get_dataset(
        task_feature_lengths,
        dataset_split,
        shuffle=shuffle,
        feature_converter=feature_converter,
        shard_info=shard_info,
        **options,
    )


def select_registered(
    definition: Task | Mixture,
    split: str,
    use_cached: bool | None,
    cache: CacheLike | None,
    rates: Any = None,
) -> Selection:
    spec = _spec_around(definition)
    if use_cached or (use_cached is None and cache is not None):
        cache = cache.layout.root if isinstance(cache, Cache) else cache
        folders = _cache_dirs if cache is None else [storage.absolute(cache)]
        if not folders:
            raise SpecError(
                "use_cached=True needs a cache folder. Pass `cache`, or call "
                "seqmill.add_global_cache_dirs([FOLDER]) first."
            )
        catalog = Catalog([Layout(folder) for folder in folders], SpecDefinitions(spec))
        return catalog.select(definition.name, may_resume=True).with_rates(rates)

    from seqmill.api.uncached import select_uncached  # loads the build's machinery

    defined = {each.name: each for each in spec.mixtures_of(definition.name)}
    mixtures = Selection(definition.name, {}, defined).with_rates(rates).mixtures
    counted = {
        rate.split if isinstance(rate, CountRate) else "train"
        for mixture in mixtures.values()
        for rate in mixture.every_rate()
        if callable(rate)
    }
    return select_uncached(spec, definition.name, split, counted=counted).with_rates(rates)


def _spec_around(definition: Task | Mixture) -> Spec:
    """The definition, with the spec in which its members are to be found."""
    if isinstance(definition, Task):
        return Spec([definition])
    spec = copy.copy(definition.spec or current_spec())
    spec.mixtures = spec.mixtures | {definition.name: definition}
    return spec
