"""The paths that only clusters and very large inputs take, tried on small ones."""

import dataclasses
import pickle

import pytest

import seqmill
from seqmill import pipelines, storage
from seqmill.building import plan_file, units
from seqmill.building.plan import plan_task
from seqmill.building.staging import new_job
from seqmill.cache.layout import Layout
from tests.cloud.projects import data_in, leftovers, names_in, numbered, write_project

TB = 10**12


@pytest.mark.parametrize("spill", [True, False], ids=["spilled", "by value"])
@pytest.mark.parametrize("rounds", [1, 2, 3])
def test_every_way_to_shuffle_gives_the_same_bytes(tmp_path, vocabulary, expected, spill, rounds):
    spec, cache = write_project(tmp_path, vocabulary), tmp_path / "cache"
    pipelines.build(spec, cache, spill=spill, shuffle_rounds=rounds, unit_bytes=3000)
    assert data_in(cache) == expected
    assert leftovers(cache) == []


@pytest.fixture
def as_if_huge(monkeypatch):
    monkeypatch.setattr(plan_file, "MOST_FILES_INLINE", 0)
    monkeypatch.setattr(plan_file, "FILES_PER_PAGE", 1)
    monkeypatch.setattr(units, "_FILES_PER_GROUP", 1)
    monkeypatch.setattr("seqmill.transforms.caching.MOST_REPORTS_AT_ONCE", 0)
    return {"spill": False, "unit_bytes": 2000}


def test_paged_plans_and_merged_reports_give_the_same_cache(
    tmp_path, vocabulary, reference, expected, as_if_huge
):
    pipelines.build(write_project(tmp_path, vocabulary), tmp_path / "cache", **as_if_huge)
    assert data_in(tmp_path / "cache") == expected
    built, wanted = (Layout(str(c)).read_manifest("plain") for c in (tmp_path / "cache", reference))
    assert (built.splits, built.fingerprint) == (wanted.splits, wanted.fingerprint)


def test_a_bad_line_is_still_named_and_fails_only_its_task(tmp_path, vocabulary, as_if_huge):
    spec = write_project(tmp_path, vocabulary)
    (tmp_path / "data/train-1.tsv").write_bytes(numbered("dog", 400) + b"one column\n")
    with pytest.raises(pipelines.TasksFailed, match=r"train-1\.tsv line 401") as raised:
        pipelines.build(spec, tmp_path / "cache", **as_if_huge)
    assert raised.value.result.built == ["packed"]


def huge_plan(tmp_path, *, files, size, **options):
    (tmp_path / "a.txt").write_text("a\n")
    feature = seqmill.Feature(seqmill.ByteVocabulary())
    source = seqmill.TextLineDataSource({"train": tmp_path / "a.txt"})
    plan = plan_task(seqmill.Task("web", source, {"text": feature}, **options), seed=0)
    listed = [storage.File(f"gs://b/part-{n:07}.txt", size // files, "0") for n in range(files)]
    train = plan.splits["train"]
    split = dataclasses.replace(train.split, files=listed)
    shards = 1 << 16
    plan.splits["train"] = dataclasses.replace(train, split=split, size=size, shards=shards)
    return plan


def test_no_worker_has_to_hold_or_cut_all_of_100_tb(tmp_path):
    plan = huge_plan(tmp_path, files=20_000, size=100 * TB)
    job = new_job(Layout(str(tmp_path)), [plan], spill=False)

    assert (job.unit_bytes, job.rounds) == (128 << 20, 2)
    assert len(pickle.dumps(job)) < 1000
    assert storage.stat(f"{job.staging}/plan.pickle").size < 10_000
    groups = list(units.list_file_groups(job, "web"))
    assert [s.start for s in groups] == [0, *(s.stop for s in groups[:-1])]
    assert groups[-1].stop == 20_000
    cut = list(units.cut_units(job, groups[7]))
    assert len(cut) < 1100
    assert sum(unit.size for unit in cut) == (groups[7].stop - groups[7].start) * 5 * 10**9
    assert cut[0].pieces[0].file == groups[7].start


def test_a_split_too_large_to_keep_its_order_is_refused_at_once(tmp_path):
    plan = huge_plan(tmp_path, files=10, size=11 * TB, shuffle=False)
    with pytest.raises(seqmill.SpecError, match="at most 10 TB"):
        new_job(Layout(str(tmp_path)), [plan], spill=False)


def test_workers_do_not_load_a_plan_that_was_replaced(tmp_path):
    job = new_job(Layout(str(tmp_path)), [huge_plan(tmp_path, files=1, size=1)], spill=False)
    storage.write(f"{job.staging}/plan.pickle", pickle.dumps({}))
    with pytest.raises(seqmill.JobError, match="was changed during the build"):
        _ = job.plans


def test_building_one_task_keeps_the_interrupted_work_of_others(tmp_path, vocabulary):
    spec, cache = write_project(tmp_path, vocabulary), tmp_path / "cache"
    interrupted = f"{cache}/_seqmill/spill/another-task/train-0-0.report"
    storage.write(interrupted, b"")
    pipelines.build(spec, cache, only=["packed"])
    assert names_in(cache / "_seqmill/spill") == ["another-task/train-0-0.report"]
    pipelines.build(spec, cache)
    assert not (cache / "_seqmill/spill").exists()
