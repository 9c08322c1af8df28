"""Converters turn examples into the padded or packed arrays that a model takes."""

from seqmill.converters.base import FeatureConverter
from seqmill.converters.decoder import (
    DecoderFeatureConverter,
    LMFeatureConverter,
    PrefixLMFeatureConverter,
)
from seqmill.converters.encoder import EncoderFeatureConverter
from seqmill.converters.encoder_decoder import EncDecFeatureConverter
from seqmill.converters.hugging_face import (
    CausalLMFeatureConverter,
    PreferenceFeatureConverter,
    Seq2SeqFeatureConverter,
)
from seqmill.converters.pass_through import PassThroughFeatureConverter
from seqmill.converters.pre_packed import (
    PrePackedEncDecFeatureConverter,
    PrePackedLMFeatureConverter,
    PrePackedPrefixLMFeatureConverter,
)
from seqmill.converters.prefix_suffix import PrefixSuffixLMFeatureConverter

__all__ = [
    "CausalLMFeatureConverter",
    "DecoderFeatureConverter",
    "EncDecFeatureConverter",
    "EncoderFeatureConverter",
    "FeatureConverter",
    "LMFeatureConverter",
    "PassThroughFeatureConverter",
    "PrePackedEncDecFeatureConverter",
    "PrePackedLMFeatureConverter",
    "PrePackedPrefixLMFeatureConverter",
    "PreferenceFeatureConverter",
    "PrefixLMFeatureConverter",
    "PrefixSuffixLMFeatureConverter",
    "Seq2SeqFeatureConverter",
]
