"""Scores a model's predictions, or its scores, against a task's stored targets."""

import inspect
import numbers
from collections.abc import Callable, Iterable, Mapping
from typing import Any

import numpy as np

from seqmill.api.registered import CacheLike, get_global_cache_dirs, select_registered
from seqmill.cache.manifest import TEXT_SUFFIX
from seqmill.errors import DataError, SpecError, naming, unknown
from seqmill.reading.batching import Item
from seqmill.reading.cache import Cache
from seqmill.reading.cached_task import CachedTask
from seqmill.reading.dataset import Dataset
from seqmill.reading.plan import plan_read
from seqmill.reading.random_access import StoredExamples
from seqmill.reading.settings import ReadSettings
from seqmill.reading.shares import Selection
from seqmill.spec.mixture import Mixture
from seqmill.spec.task import Task
from seqmill.user_code.loading import function_name

Outputs = Iterable[Any] | None  # one for each example, or for a mixture such a list by task name


def evaluate(
    what: Task | Mixture | str,
    predictions: Outputs = None,
    split: str = "validation",
    *,
    scores: Outputs = None,
    use_cached: bool | None = None,
    cache: CacheLike | None = None,
    feature: str = "targets",
    sequence_length: Mapping[str, int] | None = None,
) -> dict[str, Any]:
    """A task's metrics, or for a mixture those of each task. docs/evaluation.md has the details."""
    selection = _select(what, split, use_cached, cache)

    def metrics(name: str, predictions: Outputs, scores: Outputs) -> dict[str, Any]:
        cached = selection.tasks[name]
        with naming(f"task {name}"):
            examples = _examples(cached, split, sequence_length)
            return _evaluate_task(_task_of(cached), split, examples, feature, predictions, scores)

    if not selection.is_mixture:
        return metrics(selection.name, predictions, scores)

    selection.check_split(split)
    having = {name: task for name, task in selection.tasks.items() if split in task.splits}
    predictions, scores = (_by_task(each, having, split) for each in (predictions, scores))
    scored = [name for name, cached in having.items() if _task_of(cached).metric_fns]
    if not scored:
        raise SpecError(
            f"no task of {selection.name} has both split {split} and `metric_fns`. "
            "Give one a metric to evaluate with."
        )
    return {name: metrics(name, predictions.get(name), scores.get(name)) for name in scored}


def _select(
    what: Task | Mixture | str, split: str, use_cached: bool | None, cache: CacheLike | None
) -> Selection:
    if isinstance(what, str):
        if not isinstance(cache, Cache):
            raise SpecError(f"to evaluate {what} by name, pass cache=open_cache(path, spec).")
        return cache.catalog.select(what)
    if use_cached is None and cache is None:
        if split == "train" and getattr(what, "shuffle", True):
            raise SpecError(
                f"{what.name}: a cache and the source hold train in different orders.\n"
                "Pass the `cache` or `use_cached` with which you read the examples."
            )
        use_cached = bool(get_global_cache_dirs())
    return select_registered(what, split, use_cached, cache)


def _task_of(cached: CachedTask) -> Task:
    if not isinstance(cached.definition, Task):
        raise SpecError(
            f"a cache holds no code, so the metrics of {cached.name} are not in it.\n"
            "Pass the spec that defines the task, as in open_cache(path, spec)."
        )
    return cached.definition


def _by_task(outputs: Outputs, tasks: Mapping[str, Any], split: str) -> Mapping[str, Any]:
    if outputs is None:
        return {}
    if not isinstance(outputs, Mapping):
        raise SpecError("a mixture is scored task by task. Pass a dict of lists, by task name.")
    for name in outputs.keys() - tasks.keys():
        raise unknown(f"task with split {split}:", name, tasks)
    return outputs


def _examples(cached: CachedTask, split: str, lengths: Mapping[str, int] | None) -> list[Item]:
    """seqio scores what the steps after its cache leave. Our read-time steps are for training."""
    if cached.manifest.from_seqio and cached.manifest.token_preprocessors:
        settings = ReadSettings(lengths, split, shuffle=False, num_epochs=1)
        return list(Dataset(plan_read(Selection(cached.name, {cached.name: cached}, {}), settings)))
    return list(StoredExamples(cached, None, split))


def _evaluate_task(
    task: Task,
    split: str,
    examples: list[Item],
    feature: str,
    predictions: Outputs,
    scores: Outputs,
) -> dict[str, Any]:
    if not task.metric_fns:
        raise SpecError("it has no `metric_fns`. Give it one to evaluate with.")
    available = [name for name in task.output_features if all(name in x for x in examples[:1])]
    if feature not in available:
        raise unknown("stored feature", feature, available)
    kinds = list(map(_kind_of, task.metric_fns))
    if scores is None and "predictions" not in kinds:
        predictions, scores = None, predictions
    vocabulary, postprocess = task.output_features[feature].vocabulary, _postprocessor(task)

    def text_of(value: Any) -> Any:
        if isinstance(value, bytes):  # as tf.data gives text, and never equal to a target
            return value.decode(errors="replace")
        is_ids = isinstance(value, list | tuple) or np.ndim(value) == 1
        return vocabulary.decode(np.asarray(value, int).tolist()) if is_ids else value

    def one_each(kind: str, outputs: Outputs) -> list[Any]:
        listed = _in_order(kind, outputs)
        if len(listed) != len(examples):
            raise DataError(
                f"task {task.name}, split {split}: {len(listed):,} {kind} for "
                f"{len(examples):,} examples.\nGive one for each, in the order of shuffle=False, "
                "without those for the rows that pad the last batch."
            )
        return listed

    given = {}
    if "predictions" in kinds:
        pairs = zip(one_each("predictions", predictions), examples, strict=True)
        given["predictions"] = [postprocess(text_of(p), example, False) for p, example in pairs]
    if "scores" in kinds:  # as in seqio, they are not postprocessed
        given["scores"] = list(map(_as_score, one_each("scores", scores)))
    targets = [
        postprocess(text_of(example.get(feature + TEXT_SUFFIX, example[feature])), example, True)
        for example in examples
    ]

    metrics: dict[str, Any] = {}
    for metric_fn, kind in zip(task.metric_fns, kinds, strict=True):
        values = metric_fn(targets, given[kind])
        for name in metrics.keys() & values.keys():
            raise SpecError(f"two metrics are called {name!r}. Rename one.")
        metrics |= values
    return metrics


def _kind_of(metric_fn: Callable[..., Any]) -> str:
    """What the metric takes beside the targets."""
    required = [name for name, each in _parameters(metric_fn).items() if each.default is each.empty]
    if "aux_values" in required:
        raise SpecError(
            f"metric {function_name(metric_fn)} takes `aux_values`, which evaluate does not have. "
            "Give them to it with functools.partial."
        )
    return "scores" if "scores" in required else "predictions"


def _in_order(kind: str, outputs: Outputs) -> list[Any]:
    if outputs is None:
        raise SpecError(f"a metric takes `{kind}`, and none were given. Pass `{kind}`.")
    listed = list(outputs)
    if isinstance(outputs, Mapping) or any(map(_is_numbered, listed)):
        raise SpecError(
            f"the {kind} come with numbers or keys. Sort them into the order of shuffle=False, "
            f"and pass only the {kind}."
        )
    return listed


def _is_numbered(prediction: Any) -> bool:
    """Whether it is `(index, prediction)`, as seqio's evaluator takes them."""
    is_pair = isinstance(prediction, tuple | list) and len(prediction) == 2
    return is_pair and (isinstance(prediction[1], str | bytes) or np.ndim(prediction[1]) > 0)


def _as_score(score: Any) -> float:
    if not isinstance(np.asarray(score)[()], numbers.Real):
        raise SpecError(
            "a metric takes `scores`. Pass one number for each example, such as the "
            "log-likelihood of its targets."
        )
    return float(score)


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


def _parameters(function: Callable[..., Any]) -> Mapping[str, inspect.Parameter]:
    try:
        return inspect.signature(function).parameters
    except ValueError:  # a built-in such as `int`
        return {}
