"""What the reader delivers in one epoch of a task: after the steps, at the lengths asked for.

Rates, the shares that are shown, and the notice about trimming all come from here.
"""

import collections
import contextlib
import math
from collections.abc import Callable
from typing import Literal, NamedTuple

from seqmill.errors import CacheError, DataError
from seqmill.reading.cached_task import CachedTask
from seqmill.reading.order import Deal
from seqmill.reading.settings import ShardInfo
from seqmill.reading.task_examples import ExampleMaker
from seqmill.reading.task_records import StoredSplit, TaskRecords
from seqmill.reading.threads import Threads
from seqmill.reading.too_long import Losses, add_losses, count_losses, token_counts
from seqmill.token_preprocessors.histogram import Histogram
from seqmill.token_preprocessors.joiner import Joiner

_ALL_SAMPLES_TOKENS = 1 << 24
_SAMPLE_TOKENS = (1 << 15, 1 << 21)
_SAMPLE_RECORDS = (8, 1 << 14)
_SAMPLE_PARTS = 4
_SAMPLE_POOL_BYTES = 2 << 20

# "counted": from the manifest. "sampled": a fixed sample of the task was read. "stored": the steps
# are left out of account, because their code is missing.
Basis = Literal["counted", "sampled", "stored"]


class Delivery(NamedTuple):
    examples: float = 0.0
    tokens: float = 0.0  # of all features, with EOS and without padding
    lost: dict[str, float] = {}  # the part of each feature's tokens that is cut  # noqa: RUF012
    basis: Basis = "counted"

    @property
    def tokens_per_example(self) -> float:
        return self.tokens / self.examples if self.examples else 0.0


Delivered = Callable[[CachedTask, str], Delivery]  # of a task and a split


def deliveries(maker_of: Callable[[CachedTask], ExampleMaker], tasks: int) -> Delivered:
    """Works each one out when it is first asked for. The more tasks, the smaller the samples."""
    least, most = _SAMPLE_TOKENS
    sample_tokens = min(max(_ALL_SAMPLES_TOKENS // max(tasks, 1), least), most)
    known: dict[tuple[str, str], Delivery] = {}

    def delivered(task: CachedTask, split: str) -> Delivery:
        if not task.num_examples(split):
            return Delivery()
        if (key := (task.name, split)) not in known:
            maker = maker_of(task)
            known[key] = _counted(task, split, maker) or _sampled(task, split, maker, sample_tokens)
        return known[key]

    return delivered


def growth(task: CachedTask, split: str, maker: ExampleMaker, delivered: Delivered) -> int:
    """About how many tokens the task delivers for each that it stores, as a power of two."""
    if maker.steps or maker.splits:
        with contextlib.suppress(CacheError, DataError):  # the read itself will raise it
            stored = task.num_tokens(split) + task.num_examples(split)
            return 1 << int(math.log2(max(1, 1.1 * delivered(task, split).tokens / stored)))
    return 1


def as_stored(task: CachedTask, split: str) -> Delivery:
    return Delivery(task.num_examples(split), task.num_tokens(split), {}, "stored")


def _counted(task: CachedTask, split: str, maker: ExampleMaker) -> Delivery | None:
    stored, fitter = task.manifest.splits[split].counts.features, maker.fitter
    if maker.steps:
        totals = maker.chain.expected(stored)
        return totals and Delivery(*totals)
    # The histograms do not say which lengths of two features meet, nor where a mask trains.
    has_several = sum(each.tokens > 0 for each in stored.values()) > 1
    if fitter.drops_untrained or (has_several and not maker.is_one_to_one):
        return None
    examples, tokens, lost = float(task.num_examples(split)), 0.0, {}
    for name, counts in stored.items():
        whole = Histogram.of(counts)
        if name in fitter.eos_ids:
            is_present = task.manifest.features[name].required | (whole.lengths > 0)
            whole = Histogram(whole.lengths + is_present, whole.counts)
        kept, policy = whole, fitter.policies.get(name)
        if policy == "split":
            examples = whole.split(fitter.lengths[name]).examples
        elif policy == "drop":
            kept = whole.within(fitter.lengths[name])
            examples = kept.examples
        elif policy:
            kept = whole.trim(fitter.lengths[name])
        tokens += kept.tokens
        lost[name] = 1 - kept.tokens / whole.tokens if whole.tokens else 0.0
    return Delivery(examples, tokens, lost)


def _sampled(task: CachedTask, split: str, maker: ExampleMaker, sample_tokens: int) -> Delivery:
    features, records = task.manifest.features, task.num_examples(split)
    wanted = math.ceil(sample_tokens * records / max(1, task.num_tokens(split)))
    count = min(max(wanted, _SAMPLE_RECORDS[0]), _SAMPLE_RECORDS[1], records)
    maker.sample()  # checks the steps against the lengths
    fields = task.manifest.fields
    source = StoredSplit(task.name, task.shards(split), fields, maker.fields_for(features), {})
    with Threads() as threads:
        deal = Deal(ShardInfo(0, 1), seed=0, shuffle=True)
        stored = TaskRecords(source, deal, threads, _SAMPLE_POOL_BYTES, 0, count).read(0, count)
    joiner, made, has_joined = Joiner(), 0, False
    given: collections.Counter[str] = collections.Counter()
    losses: Losses = {}
    size = -(-count // _SAMPLE_PARTS)  # in parts, since a step may make far more than it is given
    for start in range(0, count, size):
        joiner.expect("rest" if start + size < count else "nothing")
        fitted = maker.finish(stored.slice(start, start + size), features, start, joiner)
        made, has_joined = made + len(fitted.examples), has_joined or joiner.added > 0
        counts = token_counts(fitted.examples, features)
        given.update({name: int(each.sum()) for name, each in counts.items()})
        losses = add_losses(losses, count_losses(fitted.cuts), fitted.dropped)
    lost = {name: each.tokens / (each.tokens + given[name]) for name, each in losses.items()}

    # The sample's records may be longer or shorter than most. That matters for what grows with
    # their length: joined rows, the examples beyond one for each record, and the tokens unless
    # long examples are cut short.
    by_records = by_tokens = records / count
    counts = token_counts(stored, features)
    in_sample = sum(int(counts[name].sum()) - count * features[name].store_eos for name in counts)
    if count < records and in_sample > 0:
        by_tokens = task.num_tokens(split) / in_sample
    is_cut_short = max(lost.values(), default=0) > 0.1
    firsts = 0 if has_joined else min(made, count)
    return Delivery(
        firsts * by_records + (made - firsts) * by_tokens,
        sum(given.values()) * (by_records if is_cut_short else by_tokens),
        lost,
        "sampled",
    )
