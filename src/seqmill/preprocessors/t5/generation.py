"""T5's formats for translating and summarizing."""

import dataclasses
import functools
import re
from collections.abc import Collection

from seqmill.columns.batch import Batch
from seqmill.columns.ledger import Ledger
from seqmill.errors import SpecError
from seqmill.installation import require_full_install
from seqmill.options import options
from seqmill.preprocessors.columns import joined, read_texts, updated
from seqmill.preprocessors.t5.text_to_text import TextToText


def _prompted(batch: Batch, ledger: Ledger, prompt: str, given: str, wanted: str) -> Batch:
    batch, texts = read_texts(batch, ledger, [given, wanted])
    return updated(batch, {"inputs": joined([prompt, texts[given]]), "targets": texts[wanted]})


def _english_name(code: str) -> str:
    try:
        import babel  # only here: it is slow to import, and too large for seqmill-reader
    except ImportError:
        require_full_install("`translate`")
        raise

    if name := babel.Locale("en").languages.get(re.split("[-_]", code)[0]):
        return name
    raise SpecError(
        f"{code!r} is not a known language code, such as de or zh-cn. "
        "For another language, write the prompt with a `template` step."
    )


@options
class Translate(TextToText):
    """Writes `translate English to German: ...` from columns named by their language codes."""

    source_language: str
    target_language: str
    _: dataclasses.KW_ONLY
    inside: str | None = None  # the field that holds both columns, such as `translation`

    def __post_init__(self) -> None:
        _ = self._prompt

    @functools.cached_property
    def _prompt(self) -> str:
        source, target = map(_english_name, [self.source_language, self.target_language])
        return f"translate {source} to {target}: "

    @property
    def reads(self) -> Collection[str]:
        prefix = f"{self.inside}." if self.inside else ""
        return prefix + self.source_language, prefix + self.target_language

    def apply(self, batch: Batch, ledger: Ledger, salt: int) -> Batch:
        return _prompted(batch, ledger, self._prompt, *self.reads)


@options
class Summarize(TextToText):
    """Writes `summarize: ...`. The default columns are those of CNN/DailyMail."""

    article_key: str = "article"
    summary_key: str = "highlights"

    @property
    def reads(self) -> Collection[str]:
        return self.article_key, self.summary_key

    def apply(self, batch: Batch, ledger: Ledger, salt: int) -> Batch:
        return _prompted(batch, ledger, "summarize: ", *self.reads)
