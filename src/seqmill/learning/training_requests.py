"""Finds the vocabularies that a spec says to train, and what each is to learn from."""

import dataclasses
from collections.abc import Iterable, Mapping, Sequence

from seqmill import storage
from seqmill.columns.casting import TEXT
from seqmill.errors import SpecError, naming, unknown
from seqmill.spec.registry import Spec
from seqmill.spec.task import Task
from seqmill.vocabularies import (
    SentencePieceTraining,
    SentencePieceVocabulary,
    TokenListTraining,
    TokenListVocabulary,
    Vocabulary,
)
from seqmill.vocabularies.token_list import RESERVED

_TRAINABLE = SentencePieceVocabulary | TokenListVocabulary


@dataclasses.dataclass(frozen=True)
class TrainingRequest:
    """A vocabulary file to make."""

    path: str
    training: SentencePieceTraining | TokenListTraining
    features: Mapping[str, tuple[str, ...]]  # the columns to learn from, by task
    first_tokens: tuple[str, ...]  # of a token list, before those that are learnt
    replaces: bool  # whether a file that is there may be overwritten

    @property
    def title(self) -> str:
        return f"vocabulary {self.path}"


def vocabularies_of(tasks: Iterable[Task]) -> list[Vocabulary]:
    return [feature.vocabulary for task in tasks for feature in task.output_features.values()]


def refresh_all(vocabularies: Iterable[Vocabulary]) -> None:
    """For objects that outlive a job, as in a notebook."""
    for vocabulary in {id(each): each for each in vocabularies}.values():
        vocabulary.refresh()


def find_requests(
    spec: Spec, wanted: Sequence[Vocabulary], *, force: bool = False
) -> tuple[list[TrainingRequest], list[str]]:
    """What has to be trained for these vocabularies, and the files that are there already."""
    paths = set(map(_path_of, wanted))
    requests: dict[str, TrainingRequest] = {}
    kept: dict[str, None] = {}
    # Another entry of the spec, with the same path, may be the one that says how to train it.
    for vocabulary in {id(each): each for each in [*spec.vocabularies.values(), *wanted]}.values():
        if not (isinstance(vocabulary, _TRAINABLE) and vocabulary.train):
            continue
        if (path := str(vocabulary.path)) not in paths:
            continue
        if storage.exists(path) and not force:
            kept[path] = None
            continue
        with naming(f"vocabulary {path}"):
            features = _features(spec, path, vocabulary.train)
            request = TrainingRequest(
                path, vocabulary.train, features, _first_tokens(vocabulary), force
            )
            if requests.setdefault(path, request) != request:
                raise SpecError("it is trained in two different ways. Give each its own `path`.")
    return list(requests.values()), list(kept)


def tasks_to_learn_from(spec: Spec, requests: Iterable[TrainingRequest]) -> list[Task]:
    return [
        spec.tasks[name]
        for name in dict.fromkeys(n for request in requests for n in request.features)
    ]


def _path_of(vocabulary: Vocabulary) -> str | None:
    return vocabulary.path if isinstance(vocabulary, _TRAINABLE) else None


def _first_tokens(vocabulary: Vocabulary) -> tuple[str, ...]:
    if not (isinstance(vocabulary, TokenListVocabulary) and vocabulary.train):
        return ()
    tokens = [
        *RESERVED,
        vocabulary.unknown_token,
        vocabulary.bos_token,
        *vocabulary.train.reserved,
    ]
    return tuple(dict.fromkeys(filter(None, tokens)))


def _features(
    spec: Spec, path: str, training: SentencePieceTraining | TokenListTraining
) -> dict[str, tuple[str, ...]]:
    by_task = {}
    text_features: set[str] = set()
    for task in (task for name in training.tasks for task in spec.tasks_of(spec.get(name).name)):
        texts = {
            name: feature.vocabulary
            for name, feature in task.stored_features.items()
            if feature.vocabulary.input_type == TEXT and not feature.chat
        }
        text_features |= texts.keys()
        if training.features:
            names = [name for name in texts if name in training.features]
        else:
            names = [name for name, each in texts.items() if _path_of(each) == path] or list(texts)
        by_task[task.name] = tuple(names)
    for name in set(training.features) - text_features:
        raise unknown("text feature in `features`:", name, text_features)
    for name in (name for name, features in by_task.items() if not features):
        raise SpecError(f"task {name} has no text feature to learn from. Remove it from `tasks`.")
    return by_task
