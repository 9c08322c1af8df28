"""What release 0.1.0 wrote and read, checked through public names only."""

import shutil

import pytest

import seqmill
from seqmill import pipelines
from tests.released import reads
from tests.released.reads import FROZEN

FIRST_BATCHES = reads.load("first_batches.json")
USER_EXAMPLES = reads.load("user_code/examples.json")

# A release that changes a case on purpose lists its new digests in this file, one list per host.
CHANGED_FIRST_BATCHES = reads.load("../changed_first_batches.json")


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
@pytest.mark.parametrize(
    "case", [each for each in FIRST_BATCHES if "plain-task" in each or "padded" in each]
)
def test_a_state_of_one_unpacked_task_gives_exactly_the_next_batches(case, when):
    record = reads.load(f"states/{case}.json")
    for host, saved in enumerate(record[when]):
        with reads.open_read(record["settings"], host, len(record[when])) as batches:
            batches.set_state(saved["state"])
            expected = saved["next_batches"]
            assert reads.next_digests(batches, len(expected)) == expected, f"host {host}"


def markers_in_open_windows(state):
    """At most: a row, or an example of a task's open window, holds 192 ids."""
    mark, rows, *_ = state["progress"]
    return 192 * (rows + sum(given for _, given, _ in mark["cursors"][-1:]))


# The hosts' late states are from different steps, so only one host's can go to continue_from.
@pytest.mark.parametrize(
    ("case", "when", "way"),
    [
        ("spans-mixture-3", "late", "set_state"),
        ("fit-mixture-3", "early", "continue_from"),
        pytest.param("plain-mixture-3", "late", "set_state", marks=pytest.mark.full),
        pytest.param("fit-task-3", "late", "set_state", marks=pytest.mark.full),
        pytest.param("concatenated-task-3", "late", "set_state", marks=pytest.mark.full),
        pytest.param("in-order-mixture-1", "late", "continue_from", marks=pytest.mark.full),
        pytest.param("spans-task-1", "late", "continue_from", marks=pytest.mark.full),
    ],
)
def test_a_migrated_state_skips_nothing_and_repeats_only_open_windows(case, when, way):
    record = reads.load(f"states/{case}.json")
    settings, saved = record["settings"], record[when]
    counts = sum(reads.unpack_counts(each["delivered"]) for each in saved)
    if way == "set_state":
        for host, each in enumerate(saved):
            with reads.open_read(settings, host, len(saved)) as batches:
                batches.set_state(each["state"])
                counts += reads.count_markers(batches)
    else:
        for host in range(2):
            dataset = reads.dataset_of(settings | {"batch_size": 100}, host, 2)
            counts += reads.count_markers(dataset.continue_from(each["state"] for each in saved))
    markers = {
        "pairs": 1300,
        "supervised": 1400,
        "documents": 4000,
        "stream": 2000,
        "with_spans": 5300,
    }
    repeats = counts[counts > 0] - settings["num_epochs"]
    assert len(repeats) == markers[settings["name"]]
    assert repeats.min() >= 0
    assert repeats.sum() <= sum(markers_in_open_windows(each["state"]) for each in saved)


def test_a_migrated_run_can_take_other_rates_and_be_saved_again():
    record = reads.load("states/spans-fit-mixture-endless-3.json")
    dataset = reads.dataset_of(record["settings"] | {"rates": {"pairs": 0}}, 0, 1)
    batches, resumed = dataset.continue_from(e["state"] for e in record["early"]), iter(dataset)
    counts = reads.count_markers([next(batches)])
    assert counts[1400:].any() and not counts[:1400].any()
    resumed.set_state(batches.get_state())
    assert reads.next_digests(resumed, 3) == reads.next_digests(batches, 3)


@pytest.mark.parametrize(
    "case", ["spans-fit-mixture-endless-3", pytest.param("plain-mixture-3", marks=pytest.mark.full)]
)
def test_a_migrated_run_can_change_hosts_again_and_again(case):
    def step(hosts):
        batches = [zip(*next(each).values(), strict=True) for each in hosts]
        return sorted([each.tolist() for each in row] for batch in batches for row in batch)

    record = reads.load(f"states/{case}.json")
    settings, states = record["settings"], [each["state"] for each in record["early"]]
    unchanged = [reads.open_read(settings, host, 3) for host in range(3)]
    for each, state in zip(unchanged, states, strict=True):
        each.set_state(state)
    for count in (2, 4, 1):
        resized = settings | {"batch_size": 3 * settings["batch_size"] // count}
        hosts = [reads.dataset_of(resized, n, count).continue_from(states) for n in range(count)]
        for _ in range(2):
            assert step(hosts) == step(unchanged)
        states = [each.get_state() for each in hosts]


@pytest.mark.full
def test_an_old_state_finds_the_build_that_it_was_reading(tmp_path):
    copy = shutil.copytree(FROZEN / "built_in", tmp_path / "project")
    with (copy / "data/pairs.tsv").open("a") as file:
        file.write("a b\tc\n")
    pipelines.build(copy / "spec.py", copy / "cache", workers=1)
    record = reads.load("states/plain-task-1.json")
    with iter(reads.dataset_of(record["settings"], 0, 1, copy / "cache")) as batches:
        batches.set_state(record["late"][0]["state"])
        assert reads.next_digests(batches, 3) == record["late"][0]["next_batches"]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"batch_size": 9}, "batch_size, 8 then and 9 now"),
        ({"rates": 1}, "other tasks, data, rates"),
    ],
)
def test_an_old_state_of_other_settings_is_refused(change, message):
    record = reads.load("states/plain-mixture-1.json")
    with pytest.raises(seqmill.SpecError, match=message):
        reads.open_read(record["settings"] | change, 0, 1).set_state(record["late"][0]["state"])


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
