"""One task for each way in which a user's code can refer to seqmill's."""

import dataclasses
import functools
from pathlib import Path

import seqmill
from seqmill import DataError, errors, open_cache, pipelines, ragged, rate_num_examples
from seqmill.pipelines import build
from seqmill.ragged import Ragged

FILES = {"train": Path(__file__).parent / "data/lines.txt"}
BYTES = seqmill.ByteVocabulary()
TEXT_TO_TARGETS = seqmill.Rekey({"targets": "text"})


def add(name, *steps, source=None, vocabulary=BYTES, **options):
    seqmill.TaskRegistry.add(
        name,
        source or seqmill.TextLineDataSource(FILES),
        preprocessors=[*steps, TEXT_TO_TARGETS],
        output_features={"targets": seqmill.Feature(vocabulary)},
        **options,
    )


class Backwards(seqmill.Preprocessor):
    def apply(self, batch, ledger, salt):
        return batch.with_columns({"text": [each["text"][::-1] for each in batch.examples()]})


@dataclasses.dataclass(frozen=True)
class Twice(seqmill.Preprocessor):
    step: seqmill.Preprocessor

    def apply(self, batch, ledger, salt):
        return self.step.apply(self.step.apply(batch, ledger, salt), ledger, salt)


class NamedTemplate(seqmill.Template):
    @property
    def name(self):
        return "my template"


class Wrapped(seqmill.DataSource):
    def __init__(self, inner):
        super().__init__()
        object.__setattr__(self, "inner", inner)

    @property
    def splits(self):
        return self.inner.splits

    def list_files(self, split):
        return self.inner.list_files(split)

    def cut(self, split, piece_bytes):
        return self.inner.cut(split, piece_bytes)

    def read(self, split, piece, columns, ledger):
        return self.inner.read(split, piece, columns, ledger)

    def locate(self, split, file, offset):
        return self.inner.locate(split, file, offset)


class CountedLines(seqmill.TextLineDataSource):
    def check_total(self, split, records):
        if not records:
            raise DataError("no lines")


class Bases(seqmill.Vocabulary):
    tokens = ("<pad>", "<EOS>", *"ACGT")
    vocab_size = len(tokens)

    def encode_batch(self, texts):
        return Ragged.from_rows([list(map(self.tokens.index, text)) for text in texts.to_pylist()])

    def decode(self, ids):
        return "".join(self.tokens[id_] for id_ in ids if id_ > self.eos_id)

    def id_to_token(self, id_):
        return self.tokens[id_]

    def token_to_id(self, token):
        return self.tokens.index(token) if token in self.tokens else None


class QuietBytes(seqmill.ByteVocabulary):
    def decode(self, ids):
        return super().decode(ids).lower()


class FirstThree(seqmill.TokenPreprocessor):
    consumes = produces = ("targets",)

    def apply(self, examples, context, rng):
        ids = examples["targets"]
        cut = Ragged.from_runs(ids.values, ids.offsets[:-1], ids.lengths.clip(max=3))
        return examples.with_columns({"targets": cut})


def through_attributes(example):
    if not example["text"]:
        raise seqmill.DataError("empty") from seqmill.errors.SpecError("empty")
    rows = seqmill.ragged.Ragged.from_rows([seqmill.ByteVocabulary().encode(example["text"])])
    return {"text": str(len(rows.values))}


def through_classes(example):
    if not example["text"]:
        raise DataError("empty")
    return {"text": str(len(Ragged.from_rows([[1], [2]])))}


def through_modules(example):
    if not example["text"]:
        raise errors.DataError("empty")
    return {"text": str(len(ragged.Ragged.empty(2)))}


def through_late_imports(example):
    import seqmill.errors
    from seqmill.ragged import Ragged

    return {"text": f"{seqmill.errors.DataError.__name__} {len(Ragged.empty(1))}"}


def through_functions(example):
    return {"text": str(sum(map(callable, (open_cache, rate_num_examples, build))))}


def holding(*values):
    def count(example):
        return {"text": f"{example['text']} {len(values)}"}

    return count


def encoded(example, vocabulary):
    return {"text": str(vocabulary.encode(example["text"]))}


def records(split):
    yield {"text": str(len(Ragged.empty(3)))}


add("own_step", Backwards())
add("own_step_around_built_in", Twice(seqmill.Template({"text": "{text}A"})))
add("subclass_of_built_in_step", NamedTemplate({"text": "say {text}"}))
add("own_source", source=Wrapped(seqmill.TextLineDataSource(FILES)))
add("subclass_of_built_in_source", source=CountedLines(FILES))
add("function_source", source=seqmill.FunctionDataSource(records, splits=["train"], version=1))
add("own_vocabulary", vocabulary=Bases())
add("subclass_of_built_in_vocabulary", vocabulary=QuietBytes())
add("own_token_step", token_preprocessors=[FirstThree()])
add("attributes", seqmill.Map(through_attributes))
add("classes", seqmill.Map(through_classes))
add("modules", seqmill.Map(through_modules))
add("late_imports", seqmill.Map(through_late_imports))
add("functions", seqmill.Map(through_functions))
add("held_modules", seqmill.Map(holding(seqmill, errors, ragged, pipelines)))
add("held_steps", seqmill.Map(holding(TEXT_TO_TARGETS, seqmill.SpanCorruption())))
add("held_vocabularies", seqmill.Map(holding(BYTES, seqmill.TokenListVocabulary(tokens=["a"]))))
add("held_objects", seqmill.Map(holding(seqmill.Feature(BYTES), seqmill.ShardInfo(0, 2))))
add("held_methods", seqmill.Map(holding(BYTES.encode, Ragged.from_rows)))
add("arguments", seqmill.Map(encoded, arguments={"vocabulary": BYTES}))
add("partial", seqmill.Map(functools.partial(encoded, vocabulary=BYTES)))
# Every public class, so that moving any one of them shows.
CLASSES = (
    seqmill.ByteVocabulary,
    seqmill.Cache,
    seqmill.CacheError,
    seqmill.ConcatenateAndSplit,
    seqmill.CountRate,
    seqmill.CsvDataSource,
    seqmill.DataError,
    seqmill.DataSource,
    seqmill.Dataset,
    seqmill.DatasetIterator,
    seqmill.DecoderFeatureConverter,
    seqmill.EncDecFeatureConverter,
    seqmill.EncoderFeatureConverter,
    seqmill.Feature,
    seqmill.FeatureConverter,
    seqmill.Filter,
    seqmill.FilterLength,
    seqmill.FilterLengthRatio,
    seqmill.FilterPattern,
    seqmill.FunctionDataSource,
    seqmill.Glue,
    seqmill.HuggingFaceVocabulary,
    seqmill.IidDenoising,
    seqmill.JobError,
    seqmill.JsonLinesDataSource,
    seqmill.LMFeatureConverter,
    seqmill.Map,
    seqmill.MapBatches,
    seqmill.MapLabels,
    seqmill.MapTokens,
    seqmill.Mixture,
    seqmill.MixtureRegistry,
    seqmill.Normalize,
    seqmill.ParallelDataSource,
    seqmill.ParquetDataSource,
    seqmill.PassThroughFeatureConverter,
    seqmill.PassThroughVocabulary,
    seqmill.PrefixLM,
    seqmill.PrefixLMFeatureConverter,
    seqmill.Preprocessor,
    seqmill.Rekey,
    seqmill.SentencePieceTraining,
    seqmill.SentencePieceVocabulary,
    seqmill.SeqmillError,
    seqmill.ShardInfo,
    seqmill.SpanCorruption,
    seqmill.Spec,
    seqmill.SpecError,
    seqmill.SplitDocuments,
    seqmill.Squad,
    seqmill.StepContext,
    seqmill.Strip,
    seqmill.SubwordVocabulary,
    seqmill.Summarize,
    seqmill.SuperGlue,
    seqmill.TFExampleDataSource,
    seqmill.Task,
    seqmill.TaskRegistry,
    seqmill.TaskShare,
    seqmill.Template,
    seqmill.TextLineDataSource,
    seqmill.TfData,
    seqmill.TfTransform,
    seqmill.TokenListTraining,
    seqmill.TokenListVocabulary,
    seqmill.TokenPreprocessor,
    seqmill.Translate,
    seqmill.TsvDataSource,
    seqmill.UnencodableRows,
    seqmill.Vocabulary,
    seqmill.WholeFileDataSource,
    seqmill.WscSimple,
)
add("held_classes", seqmill.Map(holding(*CLASSES)))
