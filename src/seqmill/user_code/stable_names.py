"""Keeps fingerprints the same when seqmill's own code moves or gains an option.

Caches hold digests of the names and fields below, as release 0.1.0 had them, so the table never
changes. A name that it lacks is described without its module.
"""

import dataclasses
import re
from typing import Any

import pydantic.fields

from seqmill.user_code.ownership import is_seqmill

# Each entry is MODULE.NAME, followed by the fields if it is a dataclass.
_TABLE = """
batch.Batch columns files offsets identities has_header_names
compat.gin_bindings.GinBindings text objects referenced
converters.base.FeatureConverter
converters.decoder.DecoderFeatureConverter pack packing bos_id passthrough_features
    use_custom_packing_ops apply_length_check loss_on_targets_only
converters.decoder.LMFeatureConverter pack packing bos_id passthrough_features
    use_custom_packing_ops apply_length_check
converters.decoder.PrefixLMFeatureConverter pack packing bos_id passthrough_features
    use_custom_packing_ops apply_length_check loss_on_targets_only
converters.encoder.EncoderFeatureConverter pack packing bos_id passthrough_features
    use_custom_packing_ops apply_length_check mask_id
converters.encoder_decoder.EncDecFeatureConverter pack packing bos_id passthrough_features
    use_custom_packing_ops apply_length_check
converters.pass_through.PassThroughFeatureConverter
errors.CacheError
errors.DataError
errors.JobError
errors.SeqmillError
errors.SpecError
examples.Examples columns
ledger.Ledger skip_bad read added dropped bad first_bad
mixture.Mixture name rates spec
pipelines.analysis.analyze
pipelines.building.BuildObserver
pipelines.building.BuildResult built up_to_date failed submitted
pipelines.building.TasksFailed
pipelines.building.build
pipelines.full_pass.PassResult made kept is_finished
pipelines.verifying.verify
pipelines.vocabulary.train_vocabularies
preprocessors.base.Preprocessor
preprocessors.batch_functions.MapBatches function arguments columns depends_on
preprocessors.cleaning.Normalize columns form
preprocessors.cleaning.Strip columns collapse
preprocessors.documents.SplitDocuments max_characters column
preprocessors.filters.FilterLength columns minimum maximum unit
preprocessors.filters.FilterLengthRatio columns maximum unit
preprocessors.filters.FilterPattern columns keep drop
preprocessors.functions.Filter function arguments columns depends_on
preprocessors.functions.Map function arguments columns depends_on
preprocessors.labels.MapLabels labels column into
preprocessors.rekey.Rekey key_map optional
preprocessors.t5.generation.Summarize article_key summary_key
preprocessors.t5.generation.Translate source_language target_language inside
preprocessors.t5.glue.Glue task
preprocessors.t5.glue.SuperGlue task
preprocessors.t5.squad.Squad include_context
preprocessors.t5.wsc.WscSimple correct_referent_only
preprocessors.template.Template templates
preprocessors.tf_data.TfData function arguments columns depends_on
preprocessors.tf_transform.TfTransform function columns arguments depends_on
ragged.Ragged values offsets
rates.CountRate by maximum temperature scale split
rates.rate_num_examples
rates.rate_num_tokens
rates.rate_unsupervised
reading.cache.Cache
reading.cache.open_cache
reading.dataset.Dataset
reading.iterator.DatasetIterator
reading.settings.ShardInfo index num_shards
reading.shares.TaskShare task has_split examples tokens rate example_share token_share has_steps
reading.through_spec.add_global_cache_dirs
reading.through_spec.get_dataset
reading.through_spec.get_global_cache_dirs
reading.through_spec.set_global_cache_dirs
registry.MixtureRegistry
registry.Spec
registry.TaskRegistry
registry.current_spec
registry.fresh_registry
registry.get_mixture_or_task
sources.base.DataSource on_bad_record
sources.csv.CsvDataSource on_bad_record hold_out hold_out_by split_to_filepattern compression
    encoding skip_header_lines columns delimiter
sources.function.FunctionDataSource version on_bad_record hold_out hold_out_by dataset_fn
    split_names num_input_examples shards depends_on estimated_bytes
sources.jsonl.JsonLinesDataSource on_bad_record hold_out hold_out_by split_to_filepattern
    compression encoding skip_header_lines fields
sources.parallel.ParallelDataSource on_bad_record hold_out hold_out_by compression encoding
    split_to_filepattern languages both_directions
sources.parquet.ParquetDataSource on_bad_record hold_out hold_out_by split_to_filepattern fields
sources.text.TextLineDataSource on_bad_record hold_out hold_out_by split_to_filepattern compression
    encoding skip_header_lines
sources.tfexample.TFExampleDataSource on_bad_record hold_out hold_out_by split_to_filepattern
    compression feature_description num_input_examples
sources.tsv.TsvDataSource on_bad_record hold_out hold_out_by split_to_filepattern compression
    encoding skip_header_lines columns delimiter
sources.whole_files.WholeFileDataSource on_bad_record hold_out hold_out_by split_to_filepattern
    compression encoding
spec.loading.load_spec
task.Feature vocabulary add_eos required add_bos store_eos prefix_token
task.Task source output_features preprocessors passthrough count_by keep_text shuffle shards
token_preprocessors.base.StepContext lengths features
token_preprocessors.base.TokenPreprocessor
token_preprocessors.concatenate_and_split.ConcatenateAndSplit random_chunk feature
token_preprocessors.iid_denoising.IidDenoising random_chunk noise_density
    merge_examples_to_reduce_padding sentinels
token_preprocessors.map_tokens.MapTokens function makes batched
token_preprocessors.prefix_lm.PrefixLM random_chunk noise_density
token_preprocessors.span_corruption.SpanCorruption random_chunk noise_density
    merge_examples_to_reduce_padding sentinels mean_noise_span_length
vocabularies.base.UnencodableRows
vocabularies.base.Vocabulary
vocabularies.hugging_face.HuggingFaceVocabulary path eos_token bos_token pad_token
vocabularies.pass_through.PassThroughVocabulary size eos_id pad_id bos_id unk_id
vocabularies.sentence_pieces.SentencePieceVocabulary path extra_ids
vocabularies.subwords.SubwordVocabulary path
vocabularies.token_list.TokenListVocabulary path tokens unknown_token bos_token
vocabularies.training.SentencePieceTraining tasks features reserved temperature size model_type
    byte_fallback character_coverage sample_bytes seed
vocabularies.training.TokenListTraining tasks features reserved temperature top_k
    frequency_threshold
vocabularies.utf8.ByteVocabulary extra_ids
"""
_ENTRIES = re.findall(r"(\S+)\.(\w+)([^.]*)\n", _TABLE)
_MODULES = {name: f"seqmill.{module}" for module, name, _ in _ENTRIES}
_FIELDS = {name: fields.split() for _, name, fields in _ENTRIES}


def stable_name(module: str, name: str) -> str:
    """The full name of a class or function, which for seqmill's own survives a move."""
    if is_seqmill(module):
        module = _MODULES.get(name.partition(".")[0], "seqmill")
    return f"{module}.{name}"


def later_fields(cls: type) -> set[str]:
    """The fields that the class has from seqmill, and that did not exist in 0.1.0."""
    base = next((each for each in cls.__mro__ if is_seqmill(each.__module__)), object)
    fields = getattr(base, "__dataclass_fields__", {})
    return fields.keys() - set(_FIELDS.get(base.__name__, fields))


def is_default(field: dataclasses.Field, value: Any) -> bool:
    default: Any = field.default
    if isinstance(default, pydantic.fields.FieldInfo):
        default = default.get_default(call_default_factory=True)
    elif field.default_factory is not dataclasses.MISSING:
        default = field.default_factory()
    return type(value) is type(default) and value == default
