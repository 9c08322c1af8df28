"""How often a training run of so many tokens would go through each task."""

from collections.abc import Mapping, Sequence
from typing import Literal, NamedTuple

from msgspec import Struct

from seqmill.inspecting.lengths import gets_eos, share, summarize_feature
from seqmill.reading.cached_task import CachedTask
from seqmill.reading.shares import TaskShare
from seqmill.reading.task_examples import ExampleMaker
from seqmill.records.decoding import decode_records, split_records

_SAMPLED_BLOCKS = 64

# "sampled": the read-time steps were run on a sample. "stored": they could not be, for want of
# lengths, and are left out of account.
Basis = Literal["counted", "sampled", "stored"]


class Spending(Struct, frozen=True):
    """One task's part of a budget. Tokens are as read: trimmed, with EOS, without padding."""

    tokens: int
    epochs: float
    basis: Basis


class _Epoch(NamedTuple):
    examples: float
    tokens: float
    basis: Basis


def spend(
    budget: int,
    shares: Sequence[TaskShare],
    tasks: Mapping[str, CachedTask],
    split: str,
    lengths: Mapping[str, int],
) -> dict[str, Spending]:
    """For the tasks that are drawn at all."""
    drawn = {each.task: each.example_share for each in shares if each.example_share}
    epochs = {name: _epoch(tasks[name], split, lengths) for name in drawn}
    weights = {name: drawn[name] * share(e.tokens, e.examples) for name, e in epochs.items()}
    draws = share(budget, sum(weights.values()))
    return {
        name: Spending(
            round(draws * weights[name]), share(draws * drawn[name], e.examples), e.basis
        )
        for name, e in epochs.items()
    }


def _epoch(task: CachedTask, split: str, lengths: Mapping[str, int]) -> _Epoch:
    has_steps = bool(task.manifest.token_preprocessors)
    if has_steps and lengths:
        return _sampled_epoch(task, split, lengths)
    examples, tokens = task.num_examples(split), 0
    for name, counts in task.manifest.splits[split].counts.features.items():
        feature = task.manifest.features[name]
        trimmed = summarize_feature(counts, feature, lengths.get(name)).trimmed
        tokens += counts.tokens - (trimmed.tokens if trimmed else 0) + examples * gets_eos(feature)
    return _Epoch(examples, tokens, "stored" if has_steps else "counted")


def _sampled_epoch(task: CachedTask, split: str, lengths: Mapping[str, int]) -> _Epoch:
    """Steps join and cut examples, and shares count what comes out of them."""
    manifest, shard = task.manifest, task.shards(split)[0]
    example_maker = ExampleMaker(manifest, task.steps(), lengths)
    example_maker.sample()  # checks the steps against the lengths
    records = split_records(shard.read_blocks(shard.read_index(), 0, _SAMPLED_BLOCKS))
    stored = decode_records(records, manifest.fields, example_maker.fields_for(manifest.features))
    examples = example_maker.finish(stored, manifest.features, seed=0).examples
    scale = task.num_examples(split) / len(stored)
    tokens = sum(int(examples.ids(name).lengths.sum()) for name in manifest.features)
    return _Epoch(len(examples) * scale, tokens * scale, "sampled")
