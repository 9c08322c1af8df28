"""Sets the kernels up for one model, and runs them on batches of rows."""

import operator
import threading
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from seqmill.compiling import BreakEven, Kernel
from seqmill.ragged import Ragged
from seqmill.records.encoding import from_binary
from seqmill.vocabularies.wordwise.bpe import LONGEST_MERGED_WORD, Symbols
from seqmill.vocabularies.wordwise.cutting import PAIR_HASHES, WORDS_AT_ONCE, mark_neighbours
from seqmill.vocabularies.wordwise.normalizing import OUT_OF_ROOM, normalize_rows, normalizer_of
from seqmill.vocabularies.wordwise.pieces import Pieces
from seqmill.vocabularies.wordwise.rows import Workspace, encode_rows
from seqmill.vocabularies.wordwise.trie import MOST_PIECES, build_trie, insert_pieces
from seqmill.vocabularies.wordwise.unigram import Lattice
from seqmill.vocabularies.wordwise.word_table import SLACK, new_table

# The bytes of text on which the kernels save as much time as it takes to prepare them.
_TO_LOAD, _TO_LOAD_A_PIECE, _TO_COMPILE = 3_000_000, 80, 24_000_000

_UNKNOWN_PENALTY = 10
_LARGEST_SCORE = 1e20  # sums of scores must stay finite


def break_even(proto: Any) -> BreakEven:
    kernels: list[Kernel] = [insert_pieces, mark_neighbours, normalize_rows, encode_rows]
    to_load = _TO_LOAD + _TO_LOAD_A_PIECE * len(proto.pieces)
    return BreakEven(kernels, to_load=to_load, to_compile=_TO_COMPILE)


class Unsupported(Exception):
    """The kernels cannot promise the library's ids for this model."""


class Encoder:
    def __init__(self, proto: Any) -> None:
        trainer, kind = proto.trainer_spec, proto.SentencePiece
        is_unigram = trainer.model_type == trainer.UNIGRAM
        has_space_mark = proto.normalizer_spec.escape_whitespaces
        names, kinds, scores = _columns(proto)
        written = spelled = from_binary(names)
        can_occur = np.ones(len(names), bool)
        if has_space_mark:
            can_occur = ~np.asarray(pc.match_substring(names, " "))
            spelled = from_binary(pc.replace_substring(names, "▁", " "))
        is_user_defined = kinds == kind.USER_DEFINED
        can_merge = can_occur & (is_user_defined | (kinds == kind.NORMAL))
        unk_id = int(np.argmax(kinds == kind.UNKNOWN))
        byte_ids = np.zeros(256, np.int32)
        for id_ in np.flatnonzero(kinds == kind.BYTE):
            byte_ids[int(proto.pieces[id_].piece[1:-1], 16)] = id_

        if is_unigram:
            unknown_score = scores[kinds == kind.NORMAL].min() - np.float32(_UNKNOWN_PENALTY)
            scores[~can_merge] = 0
            scores[is_user_defined] = 0.1 * (written.lengths[is_user_defined] - 1)
            scores[unk_id] = unknown_score
            if trainer.byte_fallback:  # an unknown character counts once, at its first byte
                scores[byte_ids[np.r_[:0x80, 0xC0:0x100]]] = unknown_score
        else:
            scores = _ranks(scores)

        self._pieces = Pieces(
            # BPE finds even a control piece, if that is a single character.
            build_trie(spelled, np.flatnonzero(can_merge if is_unigram else can_occur)),
            build_trie(spelled, np.flatnonzero(can_merge & is_user_defined)),
            *(scores, float(abs(scores).max()), can_merge.view(np.uint8), byte_ids, unk_id),
            *(trainer.byte_fallback, has_space_mark, is_unigram),
        )
        self._are_neighbours = np.zeros(PAIR_HASHES, np.uint8)
        joining = spelled.take(can_merge)
        mark_neighbours(joining.values, joining.offsets, len(joining), self._are_neighbours)
        protected = np.flatnonzero(is_user_defined)
        first_bytes = written.values[written.offsets[protected]]
        self._normalizer = normalizer_of(proto, build_trie(written, protected), first_bytes)
        self._table = new_table()
        self._lock = threading.Lock()  # kernels run without Python's own lock

    def encode(self, rows: Ragged) -> tuple[Ragged, np.ndarray]:
        """The ids of rows of UTF-8, and the numbers of the rows that are left to the library."""
        is_refused = np.zeros(len(rows), np.uint8)
        text, offsets = self._normalize(rows, is_refused)
        # These are as large as the worst case needs. Memory that is never touched costs nothing.
        ids = np.empty(offsets[-1] * (3 if self._pieces.has_byte_fallback else 1) + SLACK, np.int32)
        longest = np.diff(offsets).max(initial=0) + 1
        lattice = Lattice(*(np.empty(longest, dtype) for dtype in ("f4", "f4", "i4", "i4")))
        symbols = Symbols(
            *(np.empty(LONGEST_MERGED_WORD, dtype) for dtype in ("i4", "i4", "u1", "f4"))
        )
        work = Workspace(self._table, lattice, symbols, *np.empty((3, WORDS_AT_ONCE + 1), np.int64))
        id_offsets = np.zeros_like(offsets)
        with self._lock:
            count = encode_rows(
                self._pieces,
                self._are_neighbours,
                work,
                text,
                offsets,
                len(rows),
                ids,
                id_offsets,
                is_refused,
            )
        ids.resize(count, refcheck=False)
        return Ragged(ids, id_offsets), np.flatnonzero(is_refused)

    def _normalize(self, rows: Ragged, is_refused: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        offsets = np.zeros(len(rows) + 1, np.int64)
        room, size = len(rows.values) + len(rows) + 1, OUT_OF_ROOM
        while size == OUT_OF_ROOM:  # a rule can make a character many times as long
            room *= 2
            text = np.empty(room + SLACK, np.uint8)
            size = normalize_rows(
                self._normalizer,
                rows.values,
                rows.offsets,
                len(rows),
                text,
                room,
                offsets,
                is_refused,
            )
        return text, offsets


def _columns(proto: Any) -> tuple[pa.Array, np.ndarray, np.ndarray]:
    """The name, type and score of each piece."""
    trainer, kind, pieces = proto.trainer_spec, proto.SentencePiece, proto.pieces
    fields = np.dtype([("piece", object), ("type", np.int32), ("score", np.float32)])
    table = np.fromiter(map(operator.attrgetter("piece", "type", "score"), pieces), fields)
    kinds, scores = table["type"].copy(), table["score"].copy()
    is_supported = {
        trainer.UNIGRAM: kind.NORMAL in kinds and abs(scores).max() < _LARGEST_SCORE,
        # BPE splits an unused piece the way that it was last merged, anywhere in the row.
        trainer.BPE: kind.UNUSED not in kinds,
    }
    if not is_supported.get(trainer.model_type) or len(pieces) > MOST_PIECES:
        raise Unsupported
    try:
        return pa.array(table["piece"].tolist(), pa.large_string()), kinds, scores
    except pa.ArrowInvalid:  # a piece is not UTF-8
        raise Unsupported from None


def _ranks(scores: np.ndarray) -> np.ndarray:
    """Numbers in the order of the scores' bits, which the library compares: -0 is below 0."""
    bits = scores.view(np.int32)
    return np.unique(np.where(bits < 0, bits ^ 0x7FFFFFFF, bits), return_inverse=True)[1].astype(
        "f4"
    )
