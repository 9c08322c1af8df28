"""The steps after a seqio task's cache: built-in steps where those mean the same, else tf.data."""

import dataclasses
import functools
import pickle
import sys
import warnings
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import seqio
import tensorflow as tf

from seqmill.cache.manifest import StepInfo
from seqmill.columns.examples import Examples
from seqmill.errors import SpecError
from seqmill.ragged import Ragged
from seqmill.records.field import Field
from seqmill.seqio_import import t5_objectives
from seqmill.seqio_import.columns import unflattened
from seqmill.seqio_import.equivalents import LibraryCall
from seqmill.seqio_import.steps import Chain
from seqmill.spec.task import Feature
from seqmill.tensorflow_bridge.gin_bindings import GinBindings, bindings_of
from seqmill.tensorflow_bridge.window_program import WindowProgram
from seqmill.token_preprocessors import StepContext, TokenPreprocessor
from seqmill.token_preprocessors.restore_shapes import RestoreShapes
from seqmill.user_code.loading import function_name
from seqmill.user_code.shipping import pack_plans

APPEND_EOS = LibraryCall("seqio.preprocessors.append_eos", {})

_EOS_STEPS = (APPEND_EOS, LibraryCall("seqio.preprocessors.append_eos_after_trim", {}))
_NO_OBJECTIVE = (
    "gin binds no objective to t5's `unsupervised`, so tasks with that step, and mixtures such as "
    "en_mix, give plain text as their targets.\nParse a file such as objectives/span_3_15_u_u.gin "
    "in the module, or parse it in the program that reads and give open_cache the module."
)


class StepsInTfData(TokenPreprocessor):
    """Runs the module's own steps, those that add EOS among them, on each window."""

    places_eos = True
    consumes = ()

    def __init__(self, chain: Chain, shaped: Mapping[str, Field], features: Sequence[str]) -> None:
        self._name = ", ".join(map(function_name, chain.functions))
        self._chain: Chain | bytes | str = chain  # see __getstate__
        self._shaped, self._features = shaped, tuple(features)
        self._programs: dict[str, WindowProgram] = {}

    @property
    def produces(self) -> tuple[str, ...]:
        return self._features

    def info(self) -> StepInfo:
        return StepInfo(self._name, built_in=False)

    def _code(self) -> object:
        """With the gin bindings of the steps and of t5's parts, and none of a training job's."""
        functions = self._unpacked().functions
        parts = getattr(sys.modules.get(t5_objectives.T5), "__dict__", {}).values()
        return functions, bindings_of([*functions, *parts])

    def apply(self, examples: Examples, context: StepContext, rng: np.random.Generator) -> Examples:
        for name, feature in context.features.items():
            if feature.store_eos and name in examples.columns:  # the reader has taken it off
                everywhere = np.ones(len(examples), bool)
                ids = examples.ids(name).append(feature.vocabulary.eos_id or 0, everywhere)
                examples = examples.with_columns({name: ids})
        program = self._program(examples, context.lengths)
        made = program.run(examples, int(rng.integers(1 << 62)), context.lengths)
        for name in self._features:
            column = made.columns.get(name)
            if column is None and not context.features[name].required:
                made = made.with_columns({name: Ragged.empty(len(made))})
            elif not isinstance(column, Ragged) or column.values.dtype.kind != "i":
                raise SpecError(
                    f"the steps after the cache ({self._name}) leave no vector of ids as the "
                    f"output feature {name!r}. Add a step that makes one."
                )
        return made

    def _program(self, like: Examples, lengths: Mapping[str, int]) -> WindowProgram:
        if (key := repr((lengths, sorted(like.columns)))) not in self._programs:
            stages = self._unpacked().stages(dict(lengths) or None)
            if self._shaped:
                reshape = functools.partial(unflattened, fields=self._shaped)
                stages.insert(0, ("reshaping", lambda dataset: dataset.map(reshape)))
            self._programs[key] = WindowProgram(stages, like, seqio.map_seed_manager)
        return self._programs[key]

    def __getstate__(self) -> dict[str, Any]:
        """The chain is packed apart, since a build's workers get this step and never run it.

        If it cannot be packed, the reason travels in its place.
        """
        chain = self._chain
        if isinstance(chain, Chain):
            try:
                chain = pack_plans({f"with the step {self._name}": (chain, GinBindings.current())})
            except SpecError as error:
                chain = str(error)
        return vars(self) | {"_chain": chain, "_programs": {}}

    def _unpacked(self) -> Chain:
        if isinstance(self._chain, str):
            raise SpecError(self._chain)
        if isinstance(self._chain, bytes):
            ((chain, gin),) = pickle.loads(self._chain).values()
            gin.bind()
            self._chain = chain
        assert isinstance(self._chain, Chain)
        return self._chain


@dataclasses.dataclass(frozen=True)
class LaterSteps:
    steps: tuple[TokenPreprocessor, ...]
    has_eos: bool  # features that ask for an EOS get one, from the steps or else from the reader


def take_over_later_steps(
    functions: Sequence[Any],
    output_features: Mapping[str, Any],
    features: Mapping[str, Feature],
    passed: Mapping[str, Field],
) -> LaterSteps:
    """`output_features` are seqio's, `features` are ours, and `passed` is stored but not as ids."""
    if any(map(t5_objectives.does_nothing, functions)):
        warnings.warn(_NO_OBJECTIVE, stacklevel=1)
    functions = [each for each in functions if not t5_objectives.does_nothing(each)]
    are_eos = [LibraryCall.of(each) in _EOS_STEPS for each in functions]
    has_eos = are_eos[-1:] == [True]
    shaped = {name: field for name, field in passed.items() if field.inner}
    are_all_ids = not features.keys() & passed.keys()
    wants_eos = (getattr(output_features.get(name), "add_eos", False) for name in passed)
    if not functions or (all(are_eos) and not any(wants_eos)):
        inner = {name: list(field.inner or ()) for name, field in shaped.items()}
        return LaterSteps((RestoreShapes(inner),) if inner else (), has_eos)

    def in_tf_data(functions: Sequence[Any], shaped: Mapping[str, Field]) -> StepsInTfData:
        chain = Chain(tuple(functions), output_features=output_features)
        kinds = {name: output_features[name] for name in features}
        vectors = [name for name, each in kinds.items() if each.rank == 1 and each.dtype.is_integer]
        return StepsInTfData(chain, shaped, vectors)

    first, *rest = functions
    if are_all_ids and are_eos == [False, True]:
        if step := t5_objectives.denoising_step(first, features):
            return LaterSteps((step,), True)
    elif are_all_ids and (step := t5_objectives.joining_step(first, features)):
        if not rest:
            return LaterSteps((step,), True)
        if len(rest) == 1 and (packer := t5_objectives.t5_name(rest[0])).startswith("pack_prefix"):
            pad = sys.modules[t5_objectives.T5].trim_and_pad_dataset
            padding = [pad] if t5_objectives.t5_name(first) != "full_lm" else []
            pairing = [_whole_pairs] if packer == "pack_prefix_lm_encoder_decoder" else []
            return LaterSteps((step, in_tf_data([*padding, *pairing, *rest], {})), True)
    return LaterSteps((in_tf_data(functions, shaped),), has_eos)


def _whole_pairs(dataset: Any, sequence_length: Mapping[str, int]) -> Any:
    """t5 packs rows two at a time and fails on an odd one, so that one is paired with padding."""
    padding = dataset.from_tensors({"targets": tf.zeros(sequence_length["targets"], tf.int32)})
    pairs = dataset.concatenate(padding).batch(2)
    return pairs.filter(lambda pair: tf.shape(pair["targets"])[0] == 2).unbatch()
