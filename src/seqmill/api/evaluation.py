"""Scores predictions against a task's stored targets."""

import inspect
from collections.abc import Callable, Iterable, Mapping
from typing import Any

import numpy as np

from seqmill.api.registered import Folder, get_global_cache_dirs, select_registered
from seqmill.cache.manifest import TEXT_SUFFIX
from seqmill.errors import DataError, SpecError, unknown
from seqmill.reading.batching import Item
from seqmill.reading.random_access import StoredExamples
from seqmill.spec.task import Task


def evaluate(
    task: Task,
    predictions: Iterable[Any],
    split: str = "validation",
    *,
    use_cached: bool | None = None,
    cache: Folder | None = None,
    feature: str = "targets",
) -> dict[str, Any]:
    """The task's metrics, for one prediction per example in the order of `shuffle=False`.

    A prediction is text, or ids that are decoded first. The targets come from `cache`, else from
    the global cache folders, or from the source if there are none or `use_cached` is false.
    """
    if not task.metric_fns:
        raise SpecError(f"task {task.name} has no `metric_fns`. Give it one to evaluate with.")
    if feature not in task.stored_features:
        raise unknown(f"stored feature of task {task.name}:", feature, task.stored_features)
    is_keyed, predictions = isinstance(predictions, Mapping), list(predictions)
    if is_keyed or any(map(_is_numbered, predictions)):
        raise SpecError(
            f"task {task.name}: the predictions come with numbers or keys. Sort them into the "
            "order of shuffle=False, and pass only the texts or ids."
        )
    if use_cached is None and cache is None:
        if task.shuffle and split == "train":
            raise SpecError(
                f"task {task.name}: a cache and the source hold train in different orders.\n"
                "Pass the `cache` or `use_cached` with which you read the examples."
            )
        use_cached = bool(get_global_cache_dirs())
    cached = select_registered(task, split, use_cached, cache).tasks[task.name]
    examples = StoredExamples(cached, None, split)
    if len(predictions) != len(examples):
        raise DataError(
            f"task {task.name}, split {split}: {len(predictions):,} predictions for "
            f"{len(examples):,} examples.\nGive one for each, in the order of shuffle=False, "
            "without those for the rows that pad the last batch."
        )

    vocabulary, postprocess = task.output_features[feature].vocabulary, _postprocessor(task)

    def text_of(value: Any) -> Any:
        if isinstance(value, bytes):  # as tf.data gives text, and never equal to a target
            return value.decode(errors="replace")
        is_ids = isinstance(value, list | tuple) or np.ndim(value) == 1
        return vocabulary.decode(np.asarray(value, int).tolist()) if is_ids else value

    targets, outputs = [], []
    for example, prediction in zip(examples, predictions, strict=True):
        target = example.get(feature + TEXT_SUFFIX, example[feature])
        targets.append(postprocess(text_of(target), example, True))
        outputs.append(postprocess(text_of(prediction), example, False))
    return _metrics(task, targets, outputs)


def _is_numbered(prediction: Any) -> bool:
    """Whether it is `(index, prediction)`, as seqio's evaluator takes them."""
    is_pair = isinstance(prediction, tuple | list) and len(prediction) == 2
    return is_pair and (isinstance(prediction[1], str | bytes) or np.ndim(prediction[1]) > 0)


def _postprocessor(task: Task) -> Callable[[Any, Item, bool], Any]:
    """The task's function, which may take `example` and `is_target` as seqio's do."""
    if (function := task.postprocess_fn) is None:
        return lambda output, example, is_target: output
    parameters = _parameters(function)
    takes_all = any(each.kind is each.VAR_KEYWORD for each in parameters.values())

    def postprocess(output: Any, example: Item, is_target: bool) -> Any:
        extras = {"example": example, "is_target": is_target}
        taken = {name: value for name, value in extras.items() if takes_all or name in parameters}
        return function(output, **taken)

    return postprocess


def _metrics(task: Task, targets: list[Any], predictions: list[Any]) -> dict[str, Any]:
    metrics: dict[str, Any] = {}
    for metric_fn in task.metric_fns:
        if "scores" in _parameters(metric_fn):
            raise SpecError(
                f"task {task.name}: a metric takes `scores`, and evaluate has only predictions. "
                "Give metrics of the form metric(targets, predictions)."
            )
        values = metric_fn(targets, predictions)
        for name in metrics.keys() & values.keys():
            raise SpecError(f"task {task.name}: two metrics are called {name!r}. Rename one.")
        metrics |= values
    return metrics


def _parameters(function: Callable[..., Any]) -> Mapping[str, inspect.Parameter]:
    try:
        return inspect.signature(function).parameters
    except ValueError:  # a built-in such as `int`
        return {}
