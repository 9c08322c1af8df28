"""What release 0.1.0 wrote and read, checked through public names only."""

import shutil

import pytest

import seqmill
from seqmill import pipelines
from tests.released import reads
from tests.released.reads import FROZEN

FIRST_BATCHES = reads.load("first_batches.json")
USER_EXAMPLES = reads.load("user_code/examples.json")

# A release that changes a case on purpose lists its new digests here, one list per host.
CHANGED_FIRST_BATCHES = {}


@pytest.fixture(scope="module")
def user_project(tmp_path_factory):
    return shutil.copytree(FROZEN / "user_code", tmp_path_factory.mktemp("moved") / "project")


@pytest.fixture(scope="module")
def user_cache(user_project):
    return seqmill.open_cache(user_project / "cache", user_project / "spec.py")


def test_a_rebuild_gives_the_same_shards(tmp_path):
    pipelines.build(FROZEN / "built_in/spec.py", tmp_path / "cache", workers=1)
    expected = reads.load("shard_hashes.json")
    assert reads.shard_hashes(FROZEN / "built_in/cache") == expected
    assert reads.shard_hashes(tmp_path / "cache") == expected


@pytest.mark.parametrize("case", FIRST_BATCHES)
def test_first_batches(case):
    hosts = CHANGED_FIRST_BATCHES.get(case, FIRST_BATCHES[case]["hosts"])
    for host, expected in enumerate(hosts):
        with reads.open_read(FIRST_BATCHES[case]["settings"], host, len(hosts)) as batches:
            assert reads.next_digests(batches, len(expected)) == expected, f"host {host}"


@pytest.mark.parametrize("when", ["early", "late"])
@pytest.mark.parametrize("case", FIRST_BATCHES)
def test_a_saved_state_gives_the_next_batches(case, when):
    record = reads.load(f"states/{case}.json")
    for host, saved in enumerate(record[when]):
        with reads.open_read(record["settings"], host, len(record[when])) as batches:
            batches.set_state(saved["state"])
            expected = saved["next_batches"]
            assert reads.next_digests(batches, len(expected)) == expected, f"host {host}"


@pytest.mark.parametrize(
    ("case", "examples"), [("padded-task-one-epoch-3", 1300), ("fit-mixture-3", 1400)]
)
def test_resumed_hosts_give_exactly_what_was_not_delivered(case, examples):
    record = reads.load(f"states/{case}.json")
    counts = 0
    for host, saved in enumerate(record["late"]):
        with reads.open_read(record["settings"], host, len(record["late"])) as batches:
            batches.set_state(saved["state"])
            counts += reads.unpack_counts(saved["delivered"]) + reads.count_markers(batches)
    assert counts[counts > 0].tolist() == [record["settings"]["num_epochs"]] * examples


@pytest.mark.parametrize(("project", "tasks"), [("built_in", 4), ("user_code", len(USER_EXAMPLES))])
def test_a_copy_is_up_to_date(project, tasks, tmp_path, cli):
    copy = shutil.copytree(FROZEN / project, tmp_path / "project")
    result = cli("build", copy / "spec.py", "--cache", copy / "cache", "--workers", 1)
    assert result.exit_code == 0, result.output
    assert f"0 built, {tasks} up to date" in result.output, result.output


@pytest.mark.parametrize("task", USER_EXAMPLES)
def test_reading_through_the_users_spec_accepts_the_cache(task, user_cache):
    assert reads.examples_of(user_cache, task) == USER_EXAMPLES[task]


def test_an_edit_to_the_users_code_is_still_noticed(tmp_path):
    copy = shutil.copytree(FROZEN / "user_code", tmp_path / "project")
    spec = copy / "spec.py"
    spec.write_text(spec.read_text("utf-8").replace("[::-1]", "[::-2]"), "utf-8")
    with pytest.raises(seqmill.CacheError, match="another definition"):
        seqmill.open_cache(copy / "cache", spec).get_dataset("own_step")
