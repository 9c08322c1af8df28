"""Trains a tiny model on some ranks. Arguments: the cache, a folder for checkpoints, the steps."""

import itertools
import sys
from pathlib import Path

import torch
import torch.distributed as dist
from torchdata.stateful_dataloader import StatefulDataLoader

import seqmill

GLOBAL_BATCH, IDS = 6, 64


def dataset_of(cache, batch_size, **options):
    converter = seqmill.EncDecFeatureConverter(pack=True)
    return seqmill.open_cache(cache).get_dataset(
        "all",
        {"inputs": 32, "targets": 16},
        feature_converter=converter,
        batch_size=batch_size,
        **options,
    )


def new_model():
    torch.manual_seed(0)
    return torch.nn.Sequential(torch.nn.Embedding(IDS, 8), torch.nn.Linear(8, IDS)).double()


def train_step(model, batch):
    """Every rank has as many rows, so the mean of their gradients is that of the global batch."""
    given, wanted, weights = (
        torch.as_tensor(batch[f"decoder_{name}"]).long()
        for name in ("input_tokens", "target_tokens", "loss_weights")
    )
    logits = model(given % IDS).transpose(1, 2)
    losses = torch.nn.functional.cross_entropy(logits, wanted % IDS, reduction="none")
    (losses * weights).mean().backward()
    with torch.no_grad():
        for parameter in model.parameters():
            parameter -= parameter.grad
    model.zero_grad()
    return batch["decoder_target_tokens"].tolist()


def gathered(value):
    values = [None] * dist.get_world_size()
    dist.all_gather_object(values, value)
    return values


def main(cache, folder, steps):
    dist.init_process_group("gloo")
    ranks, checkpoint = dist.get_world_size(), Path(folder, "checkpoint.pt")
    data = dataset_of(cache, GLOBAL_BATCH // ranks, lanes=2).as_torch_dataset(distributed=True)
    model, seen = new_model(), []
    if checkpoint.exists():
        saved = torch.load(checkpoint)
        model.load_state_dict(saved["model"])
        data.continue_from(saved["data"])
        seen = saved["seen"]
    loader = StatefulDataLoader(data, batch_size=None, num_workers=2 if ranks == 2 else 0)
    parallel = torch.nn.parallel.DistributedDataParallel(model)
    for batch in itertools.islice(loader, int(steps)):
        seen.append(sorted(itertools.chain(*gathered(train_step(parallel, batch)))))
    states = gathered(loader.state_dict())

    finite = seqmill.open_cache(cache).get_dataset("ten", {"inputs": 9, "targets": 9}, batch_size=3)
    batches = gathered(len(list(finite.as_torch_dataset(distributed=True))))
    if dist.get_rank() == 0:
        saved = {"model": model.state_dict(), "data": states, "seen": seen, "finite": batches}
        torch.save(saved, checkpoint)
    dist.destroy_process_group()


if __name__ == "__main__":
    main(*sys.argv[1:])
