"""Describes a vocabulary for a manifest, and makes it again from the cache's own copy."""

import dataclasses
import functools

from seqmill.cache.layout import Layout
from seqmill.cache.manifest import VocabularyInfo
from seqmill.cache.shard_file import read_checked
from seqmill.errors import CacheError
from seqmill.hashing import digest
from seqmill.vocabularies import VOCABULARY_TYPES, HuggingFaceVocabulary, Vocabulary

_TYPE_NAMES = {cls: name for name, cls in VOCABULARY_TYPES.items()}
_digest_once = functools.lru_cache(maxsize=16)(digest)


def describe_vocabulary(vocabulary: Vocabulary) -> VocabularyInfo:
    cls = type(vocabulary)
    return VocabularyInfo(
        type=_TYPE_NAMES.get(cls, cls.__name__),
        sha256=_digest_once(vocabulary.content),
        settings=vocabulary.settings,
        size=vocabulary.vocab_size,
        pad_id=vocabulary.pad_id,
        eos_id=vocabulary.eos_id,
        bos_id=vocabulary.bos_id,
        unk_id=vocabulary.unk_id,
        sentinels=vocabulary.named_sentinels,
    )


def load_vocabulary(layout: Layout, info: VocabularyInfo) -> Vocabulary:
    cls = VOCABULARY_TYPES.get(info.type)
    if cls is None:
        raise CacheError(
            f"the vocabulary {info.type} is not built in, and a cache holds no code.\n"
            "Its ids can be read all the same. To decode them, use the vocabulary from your spec."
        )
    if "path" not in (field.name for field in dataclasses.fields(cls)):  # type: ignore[arg-type]
        return cls(**info.settings)
    path = layout.vocabulary_file(info.sha256)
    vocabulary = cls(**info.settings | {"path": path})
    vars(vocabulary)["content"] = read_checked(path, info.sha256)
    if isinstance(vocabulary, HuggingFaceVocabulary):
        # The cache has no copy of the files beside the tokenizer.json, which may have named these.
        vars(vocabulary).update(pad_id=info.pad_id, eos_id=info.eos_id, bos_id=info.bos_id)
    return vocabulary
