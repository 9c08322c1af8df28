import pytest

import seqmill
from seqmill import storage
from tests.small_tasks import numbered, text_task, texts, write_lines

pytestmark = pytest.mark.full


def test_a_run_keeps_its_build_until_it_is_pruned(bucket, build, cli, tmp_path):
    cache = f"{bucket.root}/cache"

    def rebuild(lines, shards):
        path = write_lines(tmp_path / "a.txt", lines)
        build(text_task("a:b", path, shuffle=False, shards={"train": shards}), cache=cache)

    def dataset():
        return seqmill.open_cache(cache).get_dataset("a:b", shuffle=False)

    old = numbered(50, "old")
    rebuild(old, 2)
    running = dataset()
    with iter(running) as examples:
        next(examples)
        state = examples.get_state()
    for lines, shards in [(numbered(5), 2), (numbered(70, "new"), 3)]:
        rebuild(lines, shards)
        assert texts(cache, "a:b") == lines
        assert [each["targets_pretokenized"] for each in running] == old
    with iter(dataset()) as resumed:
        resumed.set_state(state)
        assert [each["targets_pretokenized"] for each in resumed] == old[1:]

    assert cli("verify", cache).exit_code == 0
    assert cli("prune", cache).stdout.count("Removed build") == 2
    assert not storage.list_files(f"{cache}/_seqmill/builds", recursive=True)
    with pytest.raises(seqmill.CacheError, match="seqmill prune"):
        list(running)
