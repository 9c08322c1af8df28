"""Steps that work on text, before tokenizing. Their results are cached."""

import functools
from typing import Any

from seqmill.errors import SpecError
from seqmill.preprocessors.base import Preprocessor
from seqmill.preprocessors.batch_functions import ROW_COLUMN as ROW_COLUMN
from seqmill.preprocessors.batch_functions import MapBatches
from seqmill.preprocessors.cleaning import Normalize, Strip
from seqmill.preprocessors.documents import SplitDocuments
from seqmill.preprocessors.filters import FilterLength, FilterLengthRatio, FilterPattern
from seqmill.preprocessors.functions import Filter, Map
from seqmill.preprocessors.labels import MapLabels
from seqmill.preprocessors.rekey import Rekey
from seqmill.preprocessors.t5.generation import Summarize, Translate
from seqmill.preprocessors.t5.glue import Glue, SuperGlue
from seqmill.preprocessors.t5.squad import Squad
from seqmill.preprocessors.t5.wsc import WscSimple
from seqmill.preprocessors.template import Template
from seqmill.preprocessors.tf_data import TfData, takes_dataset
from seqmill.preprocessors.tf_transform import TfTransform
from seqmill.user_code.loading import function_name

PREPROCESSOR_TYPES: dict[str, type[Preprocessor]] = {
    "rekey": Rekey,
    "template": Template,
    "map": Map,
    "filter": Filter,
    "map_batches": MapBatches,
    "tf_data": TfData,
    "tf_transform": TfTransform,
    "filter_length": FilterLength,
    "filter_length_ratio": FilterLengthRatio,
    "filter_pattern": FilterPattern,
    "strip": Strip,
    "normalize": Normalize,
    "map_labels": MapLabels,
    "split_documents": SplitDocuments,
    "translate": Translate,
    "summarize": Summarize,
    "glue": Glue,
    "super_glue": SuperGlue,
    "wsc_simple": WscSimple,
    "squad": Squad,
}

_BUILT_IN_HERE = {
    *("tokenize", "tokenize_and_append_eos", "CacheDatasetPlaceholder"),
    *("append_eos", "append_eos_after_trim"),
}


def _comes_from_seqio(value: Any) -> bool:
    function = value.func if isinstance(value, functools.partial) else value
    return str(getattr(function, "__module__", "")).startswith("seqio.")


def as_preprocessor(value: object) -> Preprocessor:
    """A step as it is; a plain function as a `Map`, unless it was written for tf.data."""
    if isinstance(value, Preprocessor):
        return value
    if isinstance(value, type) and issubclass(value, Preprocessor):
        raise SpecError(f"{value.__name__} is a class of steps. Write {value.__name__}(...).")
    if function_name(value) in _BUILT_IN_HERE and _comes_from_seqio(value):
        raise SpecError(f"seqmill does the work of {function_name(value)} by itself. Remove it.")
    if callable(value):
        return TfData(value) if takes_dataset(value) else Map(value)
    raise SpecError(
        f"a preprocessor is a step such as Rekey(...) or a function of one example, not a value "
        f"of type {type(value).__name__}. Steps on token ids belong in `token_preprocessors`."
    )
