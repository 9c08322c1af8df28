"""Windows of examples and their features, as a reader hands them to steps and converters."""

from seqmill.cache.manifest import FeatureInfo, VocabularyInfo
from seqmill.columns.examples import Examples
from seqmill.ragged import Ragged

VOCABULARY_SIZE = 100_000


def feature(*, add_eos=True, add_bos=False, pad_id=0, extra_ids=100):
    settings = {"extra_ids": extra_ids}
    vocabulary = VocabularyInfo("test", "0" * 64, settings, VOCABULARY_SIZE, pad_id, 1, 2, None)
    return FeatureInfo(vocabulary, add_eos, add_bos, store_eos=False, required=True)


def features(**settings):
    return dict.fromkeys(["inputs", "targets"], feature(**settings))


def window(**columns):
    return Examples({name: Ragged.from_rows(rows) for name, rows in columns.items()})


def numbered_documents(lengths):
    """Documents in which no id occurs twice. The ids count up from 10."""
    numbers = iter(range(10, VOCABULARY_SIZE))
    return [[next(numbers) for _ in range(length)] for length in lengths]
