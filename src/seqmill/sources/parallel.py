"""Line-aligned files, such as the two sides of a translation corpus."""

import dataclasses
from collections.abc import Iterator, Mapping, Sequence
from typing import Annotated, Any, ClassVar

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pydantic

from seqmill.columns.batch import BATCH_BYTES, Batch, Column
from seqmill.columns.casting import TEXT
from seqmill.columns.ledger import Ledger
from seqmill.errors import SpecError
from seqmill.options import Location, OneOrMore, options
from seqmill.sources.alignment import align
from seqmill.sources.base import Piece, Split
from seqmill.sources.excerpts import Excerpt
from seqmill.sources.file_options import TextFiles
from seqmill.sources.files import SPLITS_OPTION
from seqmill.sources.hold_out import DivisibleDataSource
from seqmill.sources.lines import Spans
from seqmill.sources.matching import Note, shown
from seqmill.sources.pairing import language_of, pair_up
from seqmill.sources.split_files import Found, SplitFiles
from seqmill.storage import File

INDEX = "index"
_OPPOSITES = {
    "inputs": "targets",
    "targets": "inputs",
    "src_lang": "tgt_lang",
    "tgt_lang": "src_lang",
}
_INDEX_LINE = r"^\s*(?P<src_lang>\S+)\s+(?P<tgt_lang>\S+)\s*$"


def _listed(value: Any) -> Any:
    return [value] if isinstance(value, Mapping) else value


Groups = Annotated[
    tuple[dict[str, Location], ...], pydantic.BeforeValidator(_listed), pydantic.Field(min_length=1)
]


@options
class ParallelDataSource(TextFiles, DivisibleDataSource):
    """Each split gives a file for each column, or lists several such groups of files.

    A record's place is that of its line in its group's first file. A piece is a whole group, or
    else its `detail` lists the range of bytes to read from each file.
    """

    provenance_columns: ClassVar[frozenset[str]] = frozenset({"src_lang", "tgt_lang"})

    split_to_filepattern: dict[str, Groups] = SPLITS_OPTION
    _: dataclasses.KW_ONLY
    languages: OneOrMore[str] = ()
    both_directions: bool = False

    def __post_init__(self) -> None:
        super().__post_init__()
        for split, groups in self.split_to_filepattern.items():
            sides = groups[0].keys() - {INDEX}
            if any(group.keys() - {INDEX} != sides for group in groups):
                raise SpecError(f"split {split}: every group of files needs the same keys.")
            indexed = {INDEX in group for group in groups}
            if len(indexed) > 1 and not self.languages:
                raise SpecError(
                    f"split {split}: only some groups of files have an `index`. List the "
                    "`languages`, so that the others can take theirs from their suffixes."
                )
            if len(sides) < 2:
                raise SpecError(f"split {split}: expected {{inputs: FILE, targets: FILE}}.")
            has_direction = self.languages or self.both_directions or any(indexed)
            if has_direction and sides != {"inputs", "targets"}:
                raise SpecError(
                    f"split {split}: with `languages`, `both_directions` or an `index`, the two "
                    "sides must be called `inputs` and `targets`."
                )

    @property
    def given_splits(self) -> tuple[str, ...]:
        return tuple(self.split_to_filepattern)

    def _roles(self, split: str) -> list[str]:
        """The column (or `index`) of each file of a group, in the order of `list_files`."""
        keys = {key for group in self.split_to_filepattern[self.origin(split)] for key in group}
        return sorted(keys, key=lambda key: (key == INDEX, key))

    def list_files(self, split: str) -> list[File]:
        """Every group has one file for each role. One without an index repeats its first there."""
        files: list[File] = []
        for group in SplitFiles(self.split_to_filepattern, self._find).groups(self.origin(split)):
            files += [*group, group[0]][: len(self._roles(split))]
        return files

    def notes(self) -> list[str]:
        return SplitFiles(self.split_to_filepattern, self._find).notes()

    def _find(self, patterns: Mapping[str, Location], split: str, note: Note | None) -> Found:
        roles = sorted(patterns, key=lambda key: (key == INDEX, key))
        groups = [tuple(each[role] for role in roles) for each in pair_up(patterns, split, note)]
        for group in groups if self.languages and INDEX not in roles else ():
            for file in group:
                language_of(file, self.languages)
        return Found(tuple(patterns.values()), groups)

    def estimate_size(self, split: Split) -> int:
        size = sum(map(self.content_size, split.files)) * self.share(split.name)
        return round(size) * (1 + self.both_directions)

    def _group(self, split: Split, first: int) -> dict[int, File]:
        """The files of the group that starts at this position, by their positions."""
        roles = self._roles(split.name)
        group = dict(enumerate(split.files[first : first + len(roles)], first))
        if roles[-1] == INDEX and group[max(group)] == group[first]:
            del group[max(group)]
        return group

    def locate_all(self, split: Split, places: Sequence[tuple[int, int]]) -> list[str]:
        """Also names the other files of the group, since the fault may be in one of them."""
        located = super().locate_all(split, places)
        for number, (file, _) in enumerate(places):
            if file % len(self._roles(split.name)) == 0:
                _, *others = self._group(split, file).values()
                located[number] += f" (beside {', '.join(map(shown, others))})"
        return located

    def cut(self, split: Split, piece_bytes: int) -> Iterator[Piece]:
        for first in range(0, len(split.files), len(self._roles(split.name))):
            size = sum(map(self.content_size, self._group(split, first).values()))
            size *= 1 + self.both_directions
            yield Piece(first, 0, 0, size, needs_scan=size > piece_bytes)

    def scan(
        self, split: Split, piece: Piece, piece_bytes: int, columns: frozenset[str] | None = None
    ) -> Iterator[Piece]:
        group, copies = self._group(split, piece.file), 1 + self.both_directions
        piece_bytes = -(-piece_bytes // copies)
        files = [
            self.excerpts_to_scan(split, each, -(-piece_bytes // len(group))) for each in group
        ]
        is_plain = all(map(self.is_plain, group.values()))
        for excerpts in align(files, list(map(shown, group.values())), piece_bytes):
            data = None if is_plain else b"".join(excerpt.data for excerpt in excerpts)
            ranges = [(excerpt.offset, excerpt.end) for excerpt in excerpts]
            size = sum(len(excerpt.data) for excerpt in excerpts) * copies
            yield Piece(piece.file, *ranges[0], size, data=data, detail=ranges)

    def _excerpts_by_file(self, split: Split, piece: Piece) -> Iterator[Iterator[Excerpt]]:
        taken = 0
        for number, (position, file) in enumerate(self._group(split, piece.file).items()):
            if piece.detail is None:
                yield self.excerpts(self.content(file), position)
                continue
            start, stop = piece.detail[number]
            data = piece.data and piece.data[taken : taken + stop - start]
            taken += stop - start
            yield self.excerpts_between(split, position, start, stop, data)

    def records(
        self, split: Split, piece: Piece, columns: frozenset[str] | None, ledger: Ledger
    ) -> Iterator[Batch]:
        group = list(self._group(split, piece.file).values())
        files = list(self._excerpts_by_file(split, piece))
        for excerpts in align(files, list(map(shown, group)), BATCH_BYTES):
            roles = self._roles(split.name)[: len(group)]
            batch = self._batch(dict(zip(roles, excerpts, strict=True)), ledger)
            if self.languages and INDEX not in roles:
                codes = [pa.scalar(language_of(file, self.languages), TEXT) for file in group]
                source, target = (pa.repeat(code, len(batch)) for code in codes)
                batch = batch.with_columns(
                    {**batch.columns, "src_lang": source, "tgt_lang": target}
                )
            yield batch

    def _batch(self, excerpts: Mapping[str, Excerpt], ledger: Ledger) -> Batch:
        lines = {
            role: Spans.of_lines(each, self.max_record_bytes) for role, each in excerpts.items()
        }
        sides = [role for role in lines if role != INDEX]
        kept = ~np.logical_or.reduce([lines[role].blank() for role in sides])
        ledger.drop("blank side", int(np.count_nonzero(~kept)))
        for each in lines.values():
            not_text = each.not_text() & kept
            for offset in each.offsets[not_text]:
                self.reject_encoding(each.excerpt.file, offset, ledger)
            kept &= ~not_text
        columns: dict[str, Column] = {}
        if INDEX in lines:
            columns, declared = self._languages_in(lines[INDEX][kept], ledger)
            kept[kept] = declared
        columns |= {role: lines[role][kept].text() for role in sides}
        first = lines[sides[0]]
        return Batch.at(first.excerpt.file, first.offsets[kept], columns)

    def _languages_in(self, index: Spans, ledger: Ledger) -> tuple[dict[str, Column], np.ndarray]:
        """The languages of the index's good lines, and a mask of those lines."""
        pairs = pc.extract_regex(index.text(), _INDEX_LINE)
        columns = dict(zip(pairs.type.names, pairs.flatten(), strict=True))
        good = np.asarray(pairs.is_valid())
        for column in columns.values() if self.languages else ():
            good = good & np.asarray(pc.is_in(column, pa.array(self.languages, TEXT)))
        problem = "expected two language codes, such as `en de`"
        problem += ", both listed in `languages`." if self.languages else "."
        for offset in index.offsets[~good]:
            ledger.reject(index.excerpt.file, offset, "bad language pair", problem, "Fix the line")
        return {name: column.filter(good) for name, column in columns.items()}, good

    def read(
        self, split: Split, piece: Piece, columns: frozenset[str] | None, ledger: Ledger
    ) -> Iterator[Batch]:
        for batch in super().read(split, piece, columns, ledger):
            yield _with_reversed(batch, ledger) if self.both_directions else batch


def _with_reversed(batch: Batch, ledger: Ledger) -> Batch:
    """Each pair, followed by the same pair the other way round."""
    alternating = np.arange(2 * len(batch)).reshape(2, -1).T.ravel()
    others = {name: each for name, each in batch.columns.items() if name not in _OPPOSITES}
    columns = dict(batch.with_columns(others).take(alternating % len(batch)).columns)
    for name in (name for name in batch.columns if name in _OPPOSITES):
        both = pa.concat_arrays([batch.columns[name], batch.columns[_OPPOSITES[name]]])
        columns[name] = both.take(alternating)
    return ledger.expand(batch, alternating % len(batch), columns, "reversing")
