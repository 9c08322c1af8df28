import itertools
import json
import os
import socket
import subprocess
import sys

import pytest

from seqmill import EncDecFeatureConverter, ShardInfo, SpecError

pytestmark = [pytest.mark.full, pytest.mark.filterwarnings("ignore::UserWarning")]

LENGTHS = {"inputs": 32, "targets": 16}
PACKED = {"feature_converter": EncDecFeatureConverter(), "batch_size": 4, "num_epochs": 1}


@pytest.fixture
def dataset(cache):
    return cache.get_dataset("ab", LENGTHS, **PACKED)


def loader_of(data, workers=0, *, stateful=True, batch_size=None, **options):
    from torch.utils.data import DataLoader
    from torchdata.stateful_dataloader import StatefulDataLoader

    kind = StatefulDataLoader if stateful else DataLoader
    return kind(data, batch_size=batch_size, num_workers=workers, **options)


@pytest.mark.parametrize(("workers", "start"), [(0, None), (3, "fork"), (1, "spawn")])
def test_a_data_loader_gives_the_same_stream_with_any_workers(cache, plain, workers, start):
    import torch

    dataset = cache.get_dataset("ab", LENGTHS, shard_info=ShardInfo(1, 2), **PACKED)
    data = dataset.as_torch_dataset()
    batches = list(loader_of(data, workers, stateful=False, multiprocessing_context=start))
    assert plain(batches) == plain(dataset)
    assert (type(batches[0]), batches[0]["decoder_input_tokens"].dtype) == (dict, torch.int32)


@pytest.mark.parametrize(("workers", "stop"), [(0, 8), (1, 0), (3, 1), (3, 8)])
def test_a_stateful_loader_resumes_without_replaying(dataset, plain, caplog, workers, stop):
    expected, first = plain(dataset), loader_of(dataset.as_torch_dataset(), workers)
    assert plain(first, stop) == expected[:stop]
    state = first.state_dict()

    second = loader_of(dataset.as_torch_dataset(), workers)
    second.load_state_dict(state)
    assert plain(second, 4) == expected[stop : stop + 4]
    assert "fast-forward" not in caplog.text  # as torchdata says when it has to replay

    data = dataset.as_torch_dataset()
    data.continue_from([second.state_dict()])
    with_other_workers = loader_of(data, 2)
    assert plain(with_other_workers) == expected[stop + 4 :]
    assert plain(with_other_workers) == expected


@pytest.mark.parametrize("options", [{}, {"workers": 2, "persistent_workers": True}])
def test_each_epoch_has_its_own_order_and_resumes_in_it(cache, options):
    def start():
        data = cache.get_dataset("b").as_torch_dataset()
        return data, loader_of(data, **options)

    def numbers(items, count=None):
        return [int(each["n"]) for each in itertools.islice(items, count)]

    (data, loader), orders = start(), []
    for epoch in range(3):
        data.set_epoch(epoch)
        orders.append(numbers(loader))
    assert orders[0] == numbers(cache.get_dataset("b")) != orders[1] != orders[2]
    assert sorted(orders[2]) == list(range(100))

    at_the_end = loader.state_dict()
    data.set_epoch(1)
    numbers(loader, 30)
    for state, epoch, rest in [
        (loader.state_dict(), 1, orders[1][30:]),
        (at_the_end, 0, orders[0]),
    ]:
        data, loader = start()
        loader.load_state_dict(state)
        data.set_epoch(epoch)
        assert numbers(loader) == rest


def test_the_dataset_itself_gives_a_state_only_where_it_knows_its_place(dataset, plain):
    data, expected = dataset.as_torch_dataset(), plain(dataset)
    plain(data, 3)
    state = json.loads(json.dumps(data.state_dict()))
    data.load_state_dict(state)
    assert plain(loader_of(data, 2, stateful=False)) == expected[3:]
    with pytest.raises(SpecError, match="StatefulDataLoader"):
        data.state_dict()
    with pytest.raises(SpecError, match="not a state"):
        data.load_state_dict({"epoch": 1})


@pytest.mark.parametrize("options", [{"batch_size": 3}, {"snapshot_every_n_steps": 2}])
def test_a_loaders_state_that_is_no_point_in_the_stream_is_not_continued(dataset, options):
    loader = loader_of(dataset.as_torch_dataset(), 2, **options)
    next(iter(loader))
    with pytest.raises(SpecError, match="not one point in the stream"):
        dataset.as_torch_dataset().continue_from([loader.state_dict()])


def test_distributed_needs_a_process_group(dataset):
    with pytest.raises(SpecError, match="init_process_group"):
        dataset.as_torch_dataset(distributed=True)


def test_a_torchrun_job_continues_on_other_ranks_as_if_it_had_never_stopped(cache, tmp_path):
    import torch

    from tests.reading import torchrun_job as job

    for ranks, steps, finite_batches in [(2, 7, 2), (3, 6, 2), (1, 5, 4)]:
        with socket.create_server(("127.0.0.1", 0)) as free:
            port = free.getsockname()[1]
        torchrun = [sys.executable, "-m", "torch.distributed.run", f"--nproc-per-node={ranks}"]
        loopback = ["--master-addr=127.0.0.1", f"--master-port={port}", "--local-addr=127.0.0.1"]
        subprocess.run(
            [*torchrun, *loopback, job.__file__, cache.layout.root, tmp_path, str(steps)],
            env=os.environ | {"GLOO_SOCKET_IFNAME": "lo", "OMP_NUM_THREADS": "1"},
            check=True,
            timeout=240,
        )
        saved = torch.load(tmp_path / "checkpoint.pt")
        assert saved["finite"] == [finite_batches] * ranks

    model, whole = job.new_model(), job.dataset_of(cache.layout.root, job.GLOBAL_BATCH, lanes=2)
    batches = itertools.islice(whole, 7 + 6 + 5)
    assert saved["seen"] == [sorted(job.train_step(model, batch)) for batch in batches]
    torch.testing.assert_close(saved["model"], model.state_dict())
    assert not torch.equal(model[1].bias, job.new_model()[1].bias)
