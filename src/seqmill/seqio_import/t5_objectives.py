"""Finds the built-in step that means what one of t5's pre-training objectives means."""

import sys
from collections.abc import Mapping
from typing import Any

from seqmill.errors import SpecError
from seqmill.seqio_import.equivalents import LibraryCall
from seqmill.spec.task import Feature
from seqmill.tensorflow_bridge.gin_bindings import bound_values
from seqmill.token_preprocessors import (
    ConcatenateAndSplit,
    IidDenoising,
    PrefixLM,
    SpanCorruption,
    TokenPreprocessor,
)

T5 = "t5.data.preprocessors"

_CHUNK = 65536
_JOINED_AT_ONCE = 128
# t5 counts its sentinels down from the last id, whatever the vocabulary. mT5's model file ends in
# 100 of them, and ByT5 gives up its last 100 bytes.
_SENTINELS = 100

# The parts that the objectives are made of, each with the parameters that an objective passes by
# itself or that `_recipe` reads. A gin binding of any other parameter changes the objective.
_PARTS = {
    "select_random_chunk": {"max_length", "feature_key"},
    "reduce_concat_tokens": {"batch_size", "feature_key"},
    "split_tokens": {"max_tokens_per_segment"},
    "split_tokens_to_inputs_length": set(),
    "denoise": {"noise_density", "noise_mask_fn", "inputs_fn", "targets_fn"},
    "random_spans_noise_mask": {"mean_noise_span_length"},
    "sentinel_id": set(),
}
_WITH_SENTINELS = ("noise_span_to_unique_sentinel", "nonnoise_span_to_unique_sentinel")
# For each objective, its step and the arguments that the step has too.
_DENOISING: dict[str, tuple[type[TokenPreprocessor], set[str]]] = {
    "span_corruption": (
        SpanCorruption,
        {"noise_density", "mean_noise_span_length", "merge_examples_to_reduce_padding"},
    ),
    "iid_denoising": (IidDenoising, set()),
    "prefix_lm": (PrefixLM, {"noise_density"}),
}


def t5_name(function: Any) -> str:
    """The name of a function of t5's preprocessors, and "" for any other."""
    module, _, name = LibraryCall.of(function).name.rpartition(".")
    return name if module == T5 else ""


def does_nothing(function: Any) -> bool:
    """Whether this is `unsupervised` without any objective bound, which t5 skips with a warning."""
    is_unsupervised = t5_name(function) == "unsupervised"
    return is_unsupervised and not LibraryCall.of(function).keywords.get("preprocessors")


def joining_step(function: Any, features: Mapping[str, Feature]) -> TokenPreprocessor | None:
    """The step for an objective that cuts running text into rows, with an EOS after a document."""
    joins = t5_name(function) in ("full_lm", "targets_for_prefix_lm_objective")
    fits = "targets" in features and not features["targets"].store_eos
    if joins and fits and not LibraryCall.of(function).keywords and _parts_are_unchanged():
        return ConcatenateAndSplit(random_chunk=_CHUNK)
    return None


def denoising_step(function: Any, features: Mapping[str, Feature]) -> TokenPreprocessor | None:
    """The step for an objective that makes inputs and targets, and leaves EOS to the next step."""
    name, given = t5_name(function), LibraryCall.of(function).keywords
    if not name or not _are_standard(features) or not _parts_are_unchanged():
        return None
    if name in _DENOISING and given.keys() <= _DENOISING[name][1]:
        step, arguments = _DENOISING[name][0], given | {"random_chunk": _CHUNK}
    elif name == "unsupervised" and given.keys() == {"preprocessors"}:
        if not (recipe := _recipe(given["preprocessors"])):
            return None
        step, arguments = recipe
    else:
        return None
    vocabulary = features["targets"].vocabulary
    if step is not PrefixLM and not vocabulary.settings.get("extra_ids"):
        named, size = vocabulary.named_sentinels, vocabulary.vocab_size
        if named != tuple(range(size - 1, size - 1 - len(named), -1)):
            return None  # our steps would take those, and t5 takes the last ids
        arguments["sentinels"] = len(named) or min(_SENTINELS, size - 1)
    try:
        return step(**arguments)
    except SpecError:  # an argument outside the step's range, such as no noise at all
        return None


def _are_standard(features: Mapping[str, Feature]) -> bool:
    return (
        features.keys() == {"inputs", "targets"}
        and features["inputs"].vocabulary == features["targets"].vocabulary
        and all(each.add_eos and not each.store_eos for each in features.values())
    )


def _parts_are_unchanged() -> bool:
    t5 = sys.modules[T5]
    bound = {part: bound_values(getattr(t5, part), resolve=False) for part in _PARTS}
    return all(bound[part].keys() <= passed for part, passed in _PARTS.items())


def _recipe(parts: Any) -> tuple[type[TokenPreprocessor], dict[str, Any]] | None:
    """The step for the list of parts that `unsupervised` runs, as t5's own gin files bind it."""
    names = list(map(t5_name, parts))
    given = {name: LibraryCall.of(part).keywords for name, part in zip(names, parts, strict=True)}
    if not all(name in _PARTS and given[name].keys() <= _PARTS[name] for name in names):
        return None
    joining = given.get("reduce_concat_tokens", {})
    keys = {each.get("feature_key", "targets") for each in given.values()}
    if keys != {"targets"} or joining.get("batch_size", _JOINED_AT_ONCE) != _JOINED_AT_ONCE:
        return None
    joins = names[1:2] == ["reduce_concat_tokens"]
    match names[:1] + names[1 + joins :]:
        case ["select_random_chunk", split, "denoise"]:
            denoise, chunk = given["denoise"], given["select_random_chunk"].get("max_length")
        case _:
            return None
    if chunk is None or "noise_density" not in denoise:
        return None

    common = {"noise_density": denoise["noise_density"], "random_chunk": chunk}
    mask = t5_name(denoise.get("noise_mask_fn"))
    sides = t5_name(denoise.get("inputs_fn")), t5_name(denoise.get("targets_fn"))
    fills_inputs = split == "split_tokens_to_inputs_length"
    if mask == "random_prefix_noise_mask" and sides == (
        "drop_nonnoise_tokens",
        "drop_noise_tokens",
    ):
        return (PrefixLM, common) if fills_inputs and not joins else None
    if sides != _WITH_SENTINELS:
        return None
    common["merge_examples_to_reduce_padding"] = joins
    if mask == "iid_noise_mask" and fills_inputs:
        return IidDenoising, common
    if mask == "random_spans_noise_mask" and split == "split_tokens":
        spans = {"mean_noise_span_length": 3.0} | LibraryCall.of(denoise["noise_mask_fn"]).keywords
        piece = given[split].get("max_tokens_per_segment")
        if _is_sized_for(piece, {"noise_density": denoise["noise_density"], **spans}):
            return SpanCorruption, common | spans
    return None


def _is_sized_for(piece: int | None, noise: dict[str, Any]) -> bool:
    """Whether pieces of this length are those that fill gin's inputs under this noise."""
    helper = sys.modules[T5].random_spans_helper
    bound = LibraryCall.of(helper).keywords
    expected = noise | {"extra_tokens_per_span_inputs": 1, "extra_tokens_per_span_targets": 1}
    return "inputs_length" in bound and expected.items() <= bound.items() and helper()[0] == piece
