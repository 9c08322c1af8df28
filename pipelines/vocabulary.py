"""Trains the vocabularies that a spec says to train."""

import os
from collections.abc import Iterable, Sequence
from typing import Any

from seqmill import storage
from seqmill.api.loading import SpecLike, load_spec, select_tasks
from seqmill.building.job import Job
from seqmill.cache.layout import Layout
from seqmill.learning.analyses import runnable_tasks
from seqmill.learning.passes import plan_pass
from seqmill.learning.training_requests import (
    TrainingRequest,
    find_requests,
    refresh_all,
    tasks_to_learn_from,
    vocabularies_of,
)
from seqmill.pipelines.full_pass import PassResult, run_pass
from seqmill.pipelines.runners import Runner
from seqmill.preprocessors.tf_transform import require_tft
from seqmill.spec.registry import Spec
from seqmill.spec.task import Task
from seqmill.vocabularies import TokenListTraining, Vocabulary


def train_vocabularies(
    spec: SpecLike,
    *,
    only: Sequence[str] = (),
    workers: int | None = None,
    force: bool = False,
    beam_args: Sequence[str] = (),
    cache: str | os.PathLike[str] | None = None,
    seed: int | None = None,
) -> PassResult:
    """Trains those whose files are missing, in one pipeline, as `seqmill vocab` does.

    `only` names vocabularies, or tasks that use them. `cache` is needed only to learn from a task
    with a `tf_transform` step, and `seed` is that of random preprocessors.
    """
    runner, spec = Runner(beam_args, workers), load_spec(spec)
    wanted = _select(spec, [only] if isinstance(only, str) else only)
    requests, kept = find_requests(spec, wanted, force=force)
    if requests:
        layout = None if cache is None else Layout(storage.absolute(cache))
        run_training(
            runner, requests, runnable_tasks(tasks_to_learn_from(spec, requests), layout, seed)
        )
        refresh_all(wanted)
    return PassResult([request.path for request in requests], kept, runner.waits)


def run_training(
    runner: Runner, requests: Sequence[TrainingRequest], tasks: Iterable[tuple[Task, int]]
) -> None:
    """Each task comes with its seed."""
    token_lists = [
        request for request in requests if isinstance(request.training, TokenListTraining)
    ]
    for request in token_lists:
        require_tft(f"training {request.title}")
    runner.check_reachable((request.path for request in requests), "a vocabulary to train")

    def learners(job: Job) -> list[Any]:
        from seqmill.transforms.vocabulary import LearnVocabulary

        return [LearnVocabulary(job, request) for request in requests]

    run_pass(
        runner,
        [plan_pass(task, seed) for task, seed in tasks],
        learners,
        titles=[request.title for request in requests],
        folder=os.path.dirname(requests[0].path),
        uses_tft=bool(token_lists),
    )


def _select(spec: Spec, only: Sequence[str]) -> list[Vocabulary]:
    if not only:
        return [*spec.vocabularies.values(), *vocabularies_of(spec.tasks.values())]
    named = [spec.vocabularies[name] for name in only if name in spec.vocabularies]
    others = [name for name in only if name not in spec.vocabularies]
    return [*named, *vocabularies_of(select_tasks(spec, others) if others else ())]
