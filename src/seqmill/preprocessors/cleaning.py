"""Steps that rewrite text columns in place."""

import abc
import dataclasses
import unicodedata
from typing import Literal

import pyarrow as pa
import pyarrow.compute as pc

from seqmill.columns.batch import Batch
from seqmill.columns.casting import TEXT
from seqmill.columns.ledger import Ledger
from seqmill.options import options
from seqmill.preprocessors.columns import NamedColumnsStep, read_texts, updated


class _Rewrite(NamedColumnsStep):
    @abc.abstractmethod
    def _rewritten(self, texts: pa.Array) -> pa.Array: ...

    def apply(self, batch: Batch, ledger: Ledger, salt: int) -> Batch:
        batch, texts = read_texts(batch, ledger, self.columns)
        return updated(batch, {name: self._rewritten(each) for name, each in texts.items()})


@options
class Strip(_Rewrite):
    """Removes white space from both ends. With `collapse`, each inner run becomes one space."""

    _: dataclasses.KW_ONLY
    collapse: bool = False

    def _rewritten(self, texts: pa.Array) -> pa.Array:
        stripped = pc.utf8_trim_whitespace(texts)
        if not self.collapse:
            return stripped
        return pc.binary_join(pc.utf8_split_whitespace(stripped), pa.scalar(" ", TEXT))


@options
class Normalize(_Rewrite):
    """Puts text into one of Unicode's normal forms."""

    _: dataclasses.KW_ONLY
    form: Literal["NFC", "NFKC", "NFD", "NFKD"] = "NFC"

    def _rewritten(self, texts: pa.Array) -> pa.Array:
        may_change = pc.invert(pc.string_is_ascii(texts))
        values = texts.filter(may_change).to_pylist()
        normal = [unicodedata.normalize(self.form, value) for value in values]
        return pc.replace_with_mask(texts, may_change, pa.array(normal, TEXT))
