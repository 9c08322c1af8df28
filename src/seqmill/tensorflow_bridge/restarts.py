"""Refuses what would give other examples than in seqio by starting again in each window."""

from collections.abc import Iterator
from typing import Any

from seqmill.errors import SpecError
from seqmill.tensorflow_bridge import internals

_MOVE = "Move the step before CacheDatasetPlaceholder."


def refuse_restarts(stage: str, dataset: Any, given: Any) -> None:
    """Looks at the operations by which a stage made `dataset` of `given`."""
    if dataset is given or not _comes_from(dataset, given):
        return
    if problem := _problem(dataset, given):
        raise SpecError(f"{stage} runs on one window of examples at a time, so {problem}")
    for each in internals.inputs_of(dataset):
        refuse_restarts(stage, each, given)


def _problem(dataset: Any, given: Any) -> str | None:
    match internals.kind_of(dataset):
        case "Take" if internals.count_of(dataset) >= 0:
            return f"its `take` would start again in each.\n{_MOVE}"
        case "Skip" if internals.count_of(dataset):
            return f"its `skip` would start again in each.\n{_MOVE}"
        case "TakeWhile":
            return f"its `take_while` would start again in each.\n{_MOVE}"
        case "Repeat" if internals.count_of(dataset) < 0:
            return "its `repeat` would never leave the first.\nRemove it: the reader repeats."
        case "Zip":
            beside = [each for each in internals.inputs_of(dataset) if not _comes_from(each, given)]
            if any(internals.kind_of(o) != "Random" for each in beside for o in _origins(each)):
                return f"its `enumerate` or `zip` would start again in each.\n{_MOVE}"
        case _ if internals.drops_remainder(dataset):
            return (
                "its `drop_remainder` would lose the last examples of each.\n"
                "Keep the short batch, or drop it with `filter` if those may be lost."
            )
    return None


def _comes_from(dataset: Any, given: Any) -> bool:
    return dataset is given or any(_comes_from(x, given) for x in internals.inputs_of(dataset))


def _origins(dataset: Any) -> Iterator[Any]:
    if not (inputs := internals.inputs_of(dataset)):
        yield dataset
    for each in inputs:
        yield from _origins(each)
