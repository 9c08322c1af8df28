"""Tells the caller, before anything is read, when trimming will cost a task much of its text."""

import contextlib
import warnings
from collections.abc import Callable, Mapping, Sequence

from seqmill.errors import CacheError, DataError
from seqmill.reading.cached_task import CachedTask
from seqmill.reading.delivery import Delivered
from seqmill.reading.settings import ReadSettings
from seqmill.reading.task_examples import ExampleMaker

_WORTH_SAYING = 0.01
_MOST_NAMED = 5


class TrimmingWarning(UserWarning):
    """A read that was given no `too_long` will lose over 1% of a feature's tokens."""


def warn_of_trimming(
    tasks: Sequence[CachedTask],
    maker_of: Callable[[CachedTask], ExampleMaker],
    delivered: Delivered,
    settings: ReadSettings,
) -> None:
    chosen = settings.too_long or {}
    if not isinstance(chosen, Mapping):
        return
    losses = []
    for task in tasks:
        for name, policy in maker_of(task).fitter.policies.items():
            if policy in ("trim", "drop") and name not in chosen:
                with contextlib.suppress(CacheError, DataError):  # the read itself will raise it
                    lost = delivered(task, settings.split).lost.get(name, 0)
                    losses += [(lost, task.name, name)] * (lost > _WORTH_SAYING)
    if not losses:
        return
    named = [
        f"task {task} loses {lost:.0%} of the tokens of {name!r} at length {settings.lengths[name]}"
        for lost, task, name in sorted(losses, reverse=True)[:_MOST_NAMED]
    ]
    more = f"; and {len(losses) - _MOST_NAMED} more" * (len(losses) > _MOST_NAMED)
    warnings.warn(
        f"long examples are trimmed: {'; '.join(named)}{more}.\nPass greater lengths, or choose "
        'with too_long="trim", "trim_start", "drop" or "split".',
        TrimmingWarning,
        stacklevel=4,
    )
