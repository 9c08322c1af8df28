import dataclasses
import shutil
from pathlib import Path

import pytest

from seqmill import CacheError, Feature, PassThroughVocabulary, Spec, open_cache

SHARD = "train.tfrecord-00003-of-00005"
INDEX = "train.index-00003-of-00005"


@pytest.fixture
def folder(cache, tmp_path):
    """A copy of one task's folder, alone in a new cache."""
    return Path(shutil.copytree(Path(cache.layout.root, "large"), tmp_path / "copy" / "large"))


def flip(path, position):
    content = bytearray(path.read_bytes())
    content[position] ^= 4
    path.write_bytes(content)


@pytest.mark.parametrize("name", [SHARD, INDEX])
@pytest.mark.parametrize(
    ("damage", "message"),
    [(Path.unlink, "is missing"), (lambda path: path.write_bytes(b""), "has 0 bytes instead of")],
)
def test_a_missing_or_cut_file_is_noticed_at_the_start(folder, name, damage, message):
    damage(folder / name)
    with pytest.raises(CacheError, match=f"{name} {message}"):
        open_cache(folder.parent).get_dataset("large")


@pytest.mark.parametrize("shuffle", [True, False])
@pytest.mark.parametrize(
    ("name", "position"), [(SHARD, 0), (SHARD, 300_000), (SHARD, -1), (INDEX, 30)]
)
def test_a_flipped_bit_stops_the_read_before_any_wrong_example(
    cache, folder, plain, small_pools, shuffle, name, position
):
    flip(folder / name, position)
    damaged = open_cache(folder.parent).get_dataset("large", shuffle=shuffle, batch_size=2000)
    healthy = cache.get_dataset("large", shuffle=shuffle, batch_size=2000)
    with pytest.raises(CacheError, match=f"{name} does not match its checksum"):
        for got, expected in zip(damaged, healthy, strict=True):
            assert all((got[column] == expected[column]).all() for column in expected)


def test_random_access_checks_what_it_reads(folder):
    flip(folder / "train.tfrecord-00000-of-00005", 20)
    with pytest.raises(CacheError, match="does not match its checksum"):
        open_cache(folder.parent).random_access("large")[0]


def test_after_an_error_the_iterator_tries_again_and_skips_nothing(
    folder, small_pools, monkeypatch
):
    monkeypatch.setattr("seqmill.reading.sizes._CHUNK_TOKENS", 1 << 15)
    examples, numbers = iter(open_cache(folder.parent).get_dataset("large", shuffle=False)), []
    (folder / SHARD).rename(folder / "away")
    with pytest.raises(CacheError, match=f"{SHARD} is missing"):
        for example in examples:
            numbers.append(example["n"])
    with pytest.raises(CacheError):
        next(examples)
    (folder / "away").rename(folder / SHARD)
    assert numbers and numbers + [example["n"] for example in examples] == list(range(12_001))


def test_a_task_that_was_copied_in_part_is_refused(folder):
    for name in ("COMPLETED", SHARD):
        (folder / name).unlink()
    with pytest.raises(CacheError, match=r"not complete.*\n.*--only large"):
        open_cache(folder.parent).get_dataset("large")


def test_a_spec_refuses_another_definition_and_needs_no_source(build, make_task, numbered):
    task = make_task("a", numbered("a", 3))
    folder = build(task)
    Path(task.source.list_files("train")[0].path).unlink()
    assert len(list(open_cache(folder, Spec([task])).get_dataset("a"))) == 3
    features = task.output_features | {"targets": Feature(PassThroughVocabulary(50_000, eos_id=1))}
    changed = dataclasses.replace(task, output_features=features)
    with pytest.raises(CacheError, match=r"output_features\.targets\.vocabulary\.size changed"):
        open_cache(folder, Spec([changed])).get_dataset("a")


def test_the_vocabulary_comes_from_the_cache_and_is_checked(build, make_task, vocabulary):
    folder = build(
        make_task("a", [{"targets": "the cat"}], features={"targets": Feature(vocabulary)})
    )
    cache = open_cache(folder)
    (example,) = cache.get_dataset("a")
    assert cache.vocabulary("a").decode(example["targets"]) == "the cat"
    flip(next(folder.glob("_seqmill/vocabularies/*")), 100)
    with pytest.raises(CacheError, match=r"vocabularies/\w+ does not match its checksum"):
        cache.vocabulary("a")


def test_a_wrong_name_or_folder_is_explained(cache, tmp_path):
    with pytest.raises(CacheError, match=r"no task or mixture 'larg'.* Did you mean 'large'"):
        cache.get_dataset("larg")
    with pytest.raises(CacheError, match="there is no folder"):
        open_cache(tmp_path / "nowhere")
