"""Steps that work on ids at read time, with fresh randomness in each epoch."""

from seqmill.cache.manifest import StepInfo
from seqmill.errors import CacheError, SpecError
from seqmill.token_preprocessors.base import StepContext, TokenPreprocessor
from seqmill.token_preprocessors.concatenate_and_split import ConcatenateAndSplit
from seqmill.token_preprocessors.iid_denoising import IidDenoising
from seqmill.token_preprocessors.map_tokens import MapTokens
from seqmill.token_preprocessors.mixture_of_denoisers import Denoiser, MixtureOfDenoisers
from seqmill.token_preprocessors.prefix_lm import PrefixLM
from seqmill.token_preprocessors.prefix_token import PrefixToken
from seqmill.token_preprocessors.restore_shapes import RestoreShapes
from seqmill.token_preprocessors.span_corruption import SpanCorruption

__all__ = [
    "ConcatenateAndSplit",
    "Denoiser",
    "IidDenoising",
    "MapTokens",
    "MixtureOfDenoisers",
    "PrefixLM",
    "SpanCorruption",
    "StepContext",
    "TokenPreprocessor",
]

# A manifest can name only these, so opening a cache never runs a user's code.
_BUILT_IN: dict[str, type[TokenPreprocessor]] = {
    step.name: step
    for step in (SpanCorruption, IidDenoising, PrefixLM, MixtureOfDenoisers, ConcatenateAndSplit)
}
_ADDED_BY_TASKS = {step.name: step for step in (PrefixToken, RestoreShapes)}  # not by a user
TOKEN_PREPROCESSOR_TYPES = _BUILT_IN | {"map_tokens": MapTokens}


def as_token_preprocessor(value: object) -> TokenPreprocessor:
    """A step as it is, or a function of one example as a step."""
    if isinstance(value, TokenPreprocessor):
        return value
    if isinstance(value, type):
        raise ValueError(f"expected a step, but got its class. Write {value.__name__}().")
    if not callable(value):
        raise ValueError(
            f"expected a token preprocessor or a function, not {type(value).__name__}."
        )
    return MapTokens(value)


def built_in_step(info: StepInfo) -> TokenPreprocessor:
    """The step that a manifest describes."""
    try:
        return (_BUILT_IN | _ADDED_BY_TASKS)[info.name](**info.options)
    except (KeyError, SpecError):
        raise CacheError(
            f"this seqmill does not know the read-time step {info.name!r} with the options "
            f"{info.options}.\nUpgrade seqmill, or run `seqmill build` again."
        ) from None
