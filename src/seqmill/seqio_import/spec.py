"""A spec of seqio's tasks and mixtures."""

import collections
from collections.abc import Iterable
from typing import Any

import seqio

from seqmill.errors import SpecError, naming
from seqmill.seqio_import import internals
from seqmill.seqio_import.mixtures import take_over_mixture
from seqmill.seqio_import.tasks import take_over_task
from seqmill.spec.registry import Spec
from seqmill.spec.task import Task


class _TasksOnDemand(collections.UserDict):
    """Taking a task over opens its source and vocabulary, and may refuse it.

    A module can register hundreds, so that happens only to those that are asked for.
    """

    def __getitem__(self, name: str) -> Task:
        if isinstance(self.data[name], seqio.Task):
            with naming(f"task {name}"):
                self.data[name] = take_over_task(self.data[name])
        return self.data[name]


class SeqioSpec(Spec):
    """What a module registered with seqio, beside any tasks and mixtures of seqmill's own."""

    def __init__(self, registered: Iterable[Any], own: Spec) -> None:
        super().__init__()
        self.tasks = _TasksOnDemand(own.tasks)  # type: ignore[assignment]
        self._providers: dict[str, Any] = {}
        self._left_out: dict[str, SpecError] = {}
        for provider in registered:
            try:
                self._add_provider(provider)
            except SpecError as error:  # of a mixture, whose tasks can be built all the same
                self._left_out[provider.name] = error
        for mixture in own.mixtures.values():
            self.add(mixture).spec = self

    def _add_provider(self, provider: Any) -> None:
        if self._providers.get(provider.name) is provider:
            return
        if provider.name in self:
            raise SpecError(f"two tasks or mixtures are named {provider.name}. Rename one.")
        if isinstance(provider, seqio.Task):
            self.tasks[provider.name] = provider
        else:
            for member in internals.members_by_name(
                provider
            ).values():  # which need not be registered
                self._add_provider(member)
            self.add(take_over_mixture(provider))
        self._providers[provider.name] = provider

    def unknown(self, name: str) -> SpecError:
        return self._left_out.get(name) or super().unknown(name)
