"""From a shard of entries to matches, and from a shard of matches to the examples to drop."""

import dataclasses
from collections.abc import Iterable, Iterator

import numpy as np

from seqmill.building.drop_list import DROP, REGION_BITS, ListPart, place_hashes
from seqmill.building.runs import Block, Run
from seqmill.building.shuffle import Destination, SortedBlock, merge_shard
from seqmill.hashing import mix
from seqmill.learning.duplicates.items import (
    ENTRY,
    MATCH,
    SOURCE_ORDER,
    find_repeats,
    other_rows,
    places_at,
    whole_buckets,
)
from seqmill.learning.duplicates.shuffles import MATCH_BUCKET_BITS, MATCHES, Shuffles
from seqmill.ragged import Ragged

EARLIEST_KEPT = 30  # matches, from which the samples are chosen


@dataclasses.dataclass(frozen=True)
class Drops:
    """Some of the examples that a target loses."""

    target: int
    counts: dict[int, int]  # by the corpus in which they matched
    earliest: np.ndarray  # the first few matches in each such corpus
    part: ListPart | None  # None in a survey


def match_entries(
    shuffles: Shuffles, shard: Destination, blocks: Iterable[Block]
) -> Iterator[SortedBlock]:
    """An example matches an earlier one of its own corpus, or any of those it is compared with."""
    search, outbox = shuffles.search, shuffles.outbox(MATCHES, shard.group)
    is_target = np.isin(np.arange(len(search.corpora)), list(search.targets))
    ready: list[SortedBlock] = []

    def send(entries: np.ndarray, rows: np.ndarray, matched: np.ndarray) -> None:
        ready.extend(
            outbox.add(shuffles.matches(*(places_at(entries, r) for r in (rows, matched))))
        )

    def first_of_each_corpus(entries: np.ndarray) -> np.ndarray:
        places = entries["place"]
        corpora, checks = places["corpus"], places["check"]
        keys = entries["key"] ^ corpora
        later, first = find_repeats(keys, *(places[name] for name in SOURCE_ORDER))
        agrees = (corpora[later] == corpora[first]) & (checks[later] == checks[first])
        wanted = agrees & is_target[corpora[later]]
        send(entries, later[wanted], first[wanted])
        return entries.take(other_rows(len(entries), later[agrees])) if len(later) else entries

    runs = merge_shard(blocks, shard.group, shard.shards)
    for entries in whole_buckets(runs, ENTRY, shuffles.entry_bucket_bits, first_of_each_corpus):
        for rows, matched in _across_corpora(shuffles, entries):
            send(entries, rows, matched)
        yield from ready
        ready.clear()
    yield from outbox.flush()


def _across_corpora(shuffles: Shuffles, entries: np.ndarray) -> Iterator[tuple[np.ndarray, ...]]:
    """Rows and those that they match. No corpus has a key twice here."""
    search = shuffles.search
    if not any(search.targets.values()):
        return
    later, first = find_repeats(entries["key"])
    # The rows whose key another corpus has too, and for each a row that stands for that key.
    leaders = np.unique(first)
    rows, groups = np.concatenate([later, leaders]), leaders.searchsorted(np.append(first, leaders))
    corpora, checks = entries["place"]["corpus"][rows], entries["place"]["check"]
    looks_in: dict[int, list[int]] = {}
    for target, others in search.targets.items():
        for other in others:
            looks_in.setdefault(other, []).append(target)
    is_open = np.ones(len(rows), bool)
    for corpus in sorted(looks_in.keys() & set(np.unique(corpora).tolist())):
        holders = np.full(len(leaders), -1)
        holders[groups[corpora == corpus]] = rows[corpora == corpus]
        matched = holders[groups]
        found = is_open & (matched >= 0) & np.isin(corpora, looks_in[corpus])
        found &= checks[rows] == checks[matched]
        yield rows[found], matched[found]
        if not search.is_survey:
            is_open &= ~found


def list_drops(
    shuffles: Shuffles, folders: dict[int, str], shard: Destination, blocks: Iterable[Block]
) -> Iterator[Drops]:
    """Keeps one match for each example, and writes the targets' lists into their folders."""

    def one_each(matches: np.ndarray) -> np.ndarray:
        places, matched = matches["place"], matches["matched"]
        examples = mix(_hashes(places), places["corpus"])
        if shuffles.search.is_survey:
            examples = mix(examples, matched["corpus"])
        later, _ = find_repeats(examples, *(matched[name] for name in ("corpus", *SOURCE_ORDER)))
        return matches.take(other_rows(len(matches), later))

    runs = merge_shard(blocks, shard.group, shard.shards)
    for matches in whole_buckets(runs, MATCH, MATCH_BUCKET_BITS, one_each):
        for target, own in _by_value(matches, matches["place"]["corpus"]):
            by_corpus = dict(_by_value(own, own["matched"]["corpus"]))
            counts = {corpus: len(each) for corpus, each in by_corpus.items()}
            earliest = np.concatenate([earliest_of(each) for each in by_corpus.values()])
            part = _write_part(own, folders[target]) if folders else None
            yield Drops(target, counts, earliest, part)


def earliest_of(matches: np.ndarray) -> np.ndarray:
    places = matches["place"]
    return matches.take(np.lexsort([places[name] for name in SOURCE_ORDER[::-1]])[:EARLIEST_KEPT])


def _by_value(matches: np.ndarray, values: np.ndarray) -> Iterator[tuple[int, np.ndarray]]:
    for value in np.unique(values).tolist():
        yield value, matches.take(np.flatnonzero(values == value))


def _hashes(places: np.ndarray) -> np.ndarray:
    return place_hashes(places["file"], places["offset"], places["identity"])


def _write_part(matches: np.ndarray, folder: str) -> ListPart:
    """The matches are in the order of their buckets, and so of their regions."""
    drops = np.empty(len(matches), DROP)
    drops["place"], drops["reason"] = _hashes(matches["place"]), matches["matched"]["corpus"]
    regions, starts = np.unique(matches["key"] >> np.uint64(64 - REGION_BITS), return_index=True)
    rows = Ragged(drops.view(np.uint8), np.append(starts, len(drops)) * DROP.itemsize)
    run = Run(regions, rows).spill(f"{folder}/drops", durable=True)
    return ListPart(int(regions[0]), int(regions[-1]), run)
