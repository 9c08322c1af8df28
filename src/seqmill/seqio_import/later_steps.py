"""The steps after a seqio task's cache, as far as seqmill's reader has them."""

import dataclasses
from collections.abc import Mapping, Sequence
from typing import Any, NoReturn

from seqmill.cache.manifest import StepInfo
from seqmill.errors import SpecError
from seqmill.seqio_import.equivalents import LibraryCall
from seqmill.spec.task import Feature
from seqmill.tensorflow_bridge.gin_bindings import GinBindings
from seqmill.token_preprocessors import SpanCorruption, TokenPreprocessor
from seqmill.user_code.loading import function_name

APPEND_EOS = LibraryCall("seqio.preprocessors.append_eos", {})

_EOS_STEPS = (APPEND_EOS, LibraryCall("seqio.preprocessors.append_eos_after_trim", {}))
_SPAN_OPTIONS = {"noise_density", "mean_noise_span_length", "merge_examples_to_reduce_padding"}


@dataclasses.dataclass(frozen=True)
class SeqioOnly(TokenPreprocessor):
    """Stands for a step that only seqio can run, so that the reader refuses the task by name."""

    name: str

    consumes = produces = ()

    def info(self) -> StepInfo:
        return StepInfo(self.name, {"needs": "seqio"}, built_in=False)

    def check(self, *_: Any) -> NoReturn:
        raise SpecError(
            f"only seqio can run the read-time step {self.name}.\n"
            "Read the task through seqio, with use_cached=True."
        )

    apply = check  # type: ignore[assignment]


@dataclasses.dataclass(frozen=True)
class LaterSteps:
    steps: tuple[TokenPreprocessor, ...]
    append_eos: bool  # which the reader does by itself, after its steps


def take_over_later_steps(
    functions: Sequence[Any], features: Mapping[str, Feature], eos_fits: bool
) -> LaterSteps:
    """`eos_fits` is false if a feature that asks for EOS is not stored as ids."""
    others = [each for each in functions if LibraryCall.of(each) not in _EOS_STEPS]
    ends_with_eos = bool(functions) and LibraryCall.of(functions[-1]) in _EOS_STEPS
    if not others and (eos_fits or not functions):
        return LaterSteps((), ends_with_eos)
    has_one_before_eos = len(functions) == 2 and ends_with_eos and eos_fits
    if has_one_before_eos and (step := _span_corruption(LibraryCall.of(functions[0]), features)):
        return LaterSteps((step,), True)
    return LaterSteps((SeqioOnly(function_name((others or functions)[0])),), ends_with_eos)


def _span_corruption(call: LibraryCall, features: Mapping[str, Feature]) -> SpanCorruption | None:
    if call.name != "t5.data.preprocessors.span_corruption" or call.keywords.keys() - _SPAN_OPTIONS:
        return None
    # gin reaches its inner steps.
    if GinBindings.current() or features.keys() != {"inputs", "targets"}:
        return None
    inputs, targets = features["inputs"], features["targets"]
    is_standard = (
        inputs.vocabulary == targets.vocabulary
        and targets.vocabulary.settings.get("extra_ids")
        and all(each.add_eos and not each.store_eos for each in (inputs, targets))
    )
    return SpanCorruption(**call.keywords, random_chunk=65536) if is_standard else None
