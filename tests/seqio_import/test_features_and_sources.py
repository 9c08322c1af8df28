"""What seqio's cache can hold beyond vectors, and sources that cannot travel."""

import json

import numpy as np
import pyarrow.parquet as pq
import pytest

import seqmill
from seqmill import pipelines
from seqmill.errors import CacheError, SpecError
from seqmill.exporting.parquet import export_parquet
from tests.seqio_import.test_against_seqio import LENGTHS, bag, contents, run_cache_job

pytestmark = pytest.mark.full

MATRICES = """
@seqio.map_over_dataset
def with_matrices(x):
    codes = tf.strings.unicode_decode(x["inputs"], "UTF-8")
    words = tf.strings.bytes_split(tf.strings.split(x["inputs"]))
    return x | dict(grid=tf.cast(tf.stack([codes, -codes], 1), tf.float32), words=words)

FEATURES["grid"] = seqio.ContinuousFeature(dtype=tf.float32, rank=2)
steps = [t5.preprocess_tsv, with_matrices, seqio.preprocessors.tokenize]
steps += [seqio.CacheDatasetPlaceholder(), *{later}, seqio.preprocessors.append_eos_after_trim]
seqio.TaskRegistry.add("task", seqio.TextLineDataSource(dict(train=PATH)), FEATURES, steps)
"""
DIFFERING = """
def read(split, shuffle_files):
    columns = dict(inputs=["a", "b"], targets=["c", "d"])
    more = dict({extra}) if split == "validation" else dict()
    return tf.data.Dataset.from_tensor_slices(columns | more)

add([], seqio.FunctionDataSource(read, ["train", "validation"]))
"""
CLOSURE = """
lines = tf.data.Dataset.from_tensor_slices(open(PATH).read().splitlines())
add([t5.preprocess_tsv], seqio.FunctionDataSource(lambda split, shuffle_files: lines, ["train"]))
"""


def plain(value):
    if isinstance(value, list):
        return list(map(plain, value))
    return value.to_list() if hasattr(value, "to_list") else np.asarray(value).tolist()


@pytest.mark.parametrize(
    "later", ["[]", "[lambda ds: ds.map(lambda x: x | dict(grid=-x['grid']))]"]
)
def test_features_of_rank_2_come_back_from_both_readers(later, write_module, build, load_in_seqio):
    module = write_module(MATRICES.format(later=later), "ab c\tx\n\ty\nd\tz\n")
    cache, lengths = build(module), {"inputs": 9, "targets": 9, "grid": 3}
    task = load_in_seqio(module, cache).get_mixture_or_task("task")

    def matrices(examples):
        return sorted([plain(each["grid"]), plain(each["words"])] for each in examples)

    expected = matrices(task.get_dataset(lengths))
    assert np.abs(max(expected, key=lambda each: len(each[0]))[0]).tolist() == [
        [97, 97],
        [98, 98],
        [32, 32],
    ]
    assert matrices(task.get_dataset(lengths, use_cached=True)) == expected
    opened = seqmill.open_cache(cache, None if later == "[]" else module)
    assert matrices(opened.get_dataset("task", lengths)) == expected
    assert pipelines.build(module, cache).up_to_date == ["task"]
    if later == "[]":  # an export has the stored values
        rows = exported(opened, "train", cache)
        assert sorted([row["grid"], row["words"]] for row in rows) == matrices(
            task.get_dataset(None)
        )


def exported(cache, split, folder):
    (path,) = export_parquet(cache.catalog.task("task"), [split], f"{folder}.parquet")
    return pq.read_table(path).to_pylist()


def test_a_feature_of_one_split_is_seen_in_that_split_only(write_module, build, load_in_seqio):
    module = write_module(DIFFERING.format(extra="idx=[7, 8]"))
    cache = build(module)
    task = load_in_seqio(module, cache).get_mixture_or_task("task")
    opened = seqmill.open_cache(cache)
    assert opened.manifest("task").format_version == 2  # 0.1.0 would show the filler
    for split, expected in {"train": [None, None], "validation": [7, 8]}.items():
        for examples in (
            task.get_dataset(None, split, use_cached=True, shuffle=False).as_numpy_iterator(),
            opened.get_dataset("task", None, split, shuffle=False),
            opened.random_access("task", None, split),
            exported(opened, split, cache),
        ):
            assert [each.get("idx") for each in examples] == expected


def test_splits_must_agree_on_a_features_type(write_module, build):
    with pytest.raises(SpecError, match=r"task task: .*different types"):
        build(write_module(DIFFERING.format(extra="targets=[7, 8]")))


def test_a_source_function_may_close_over_a_dataset(write_module, stored, tmp_path):
    module, cache = write_module(CLOSURE), tmp_path / "cache"
    assert [pipelines.build(module, cache).built for _ in range(2)] == [["task"], []]
    (tmp_path / "in.tsv").write_text("x\ty\n")
    assert pipelines.build(module, cache).built == ["task"]
    examples = seqmill.open_cache(cache, module).get_dataset("task", None)
    assert [each["inputs_pretokenized"] for each in examples] == ["x"]


def test_a_name_of_both_a_task_and_a_mixture_means_the_mixture(write_module, build, cli):
    module = write_module(
        "add([t5.preprocess_tsv])\n"
        "add([t5.preprocess_tsv], name='other')\n"
        "both = seqio.MixtureRegistry.add('task', [('task', 1), ('other', 3)])\n"
        "seqio.MixtureRegistry.add('by_name', ['task'], 1)\n"
        "seqio.MixtureRegistry.add('by_object', [seqio.MixtureRegistry.get('task')], 1)\n"
    )
    cache = build(module, only=["task"])
    for opened in (seqmill.open_cache(cache), seqmill.open_cache(cache, module)):
        shares = {
            name: {each.task: each.example_share for each in opened.shares(name)}
            for name in ("task", "by_name", "by_object")
        }
        both = {"task": 0.25, "other": 0.75}
        assert shares == {"task": both, "by_name": {"task": 1}, "by_object": both}
        assert len(opened.random_access("task")) == 3
    spec = seqmill.load_spec(module)
    assert spec.get("task").rates == {"task": 1, "other": 3}
    assert len(list(spec.tasks["task"].get_dataset(cache=cache))) == 3
    assert cli("show", cache).exit_code == 0

    module.write_text(module.read_text().partition("both =")[0])
    assert [each.task for each in seqmill.open_cache(build(module)).shares("task")] == ["task"]


def test_a_cache_of_seqios_is_taken_over_without_its_source(module, in_seqio, cli, tmp_path):
    old, new, names = tmp_path / "old", tmp_path / "new", ["glue:sentiment", "spans"]
    seqio = in_seqio(old)
    for name in names:
        run_cache_job(name, old)
    with pytest.raises(CacheError, match=f"seqmill build MODULE .* --from-seqio-cache {old}"):
        seqmill.open_cache(old).get_dataset("supervised", LENGTHS)
    shown = cli("show", old)
    assert "--from-seqio-cache" in shown.output

    bare = tmp_path / "bare"  # the module and its vocabulary, and none of its data
    bare.mkdir()
    for name in (module.name, "bpe.model"):
        (bare / name).write_bytes(module.with_name(name).read_bytes())
    command = "build", bare / module.name, "--cache", new, "--from-seqio-cache", old
    result = cli(*command, "--only", "glue.*|spans|record", "--workers", 1)
    assert (result.exit_code, "task record: " in result.output) == (1, True)

    for name in names:
        assert contents(new, name) == contents(old, name)
    task = seqio.get_mixture_or_task("glue:sentiment")
    expected = bag(task.get_dataset(LENGTHS, use_cached=True).as_numpy_iterator(), LENGTHS)
    for opened in (seqmill.open_cache(new), seqmill.open_cache(new, bare / module.name)):
        assert bag(opened.get_dataset("glue:sentiment", LENGTHS), LENGTHS) == expected
        assert [step.name for step in opened.manifest("spans").token_preprocessors] == [
            "span_corruption"
        ]
    again = pipelines.build(seqmill.from_seqio_cache(bare / module.name, old), new, only=names)
    assert again.up_to_date == names

    def take_over(into=new):
        spec = seqmill.from_seqio_cache(bare / module.name, old)
        pipelines.build(spec, into, only=["spans"], workers=1)

    source, kept = module.read_text(), contents(new, "spans")
    with pytest.raises(seqmill.SeqmillError):
        take_over(into=old)
    assert contents(old, "spans") == kept

    other = "seqio.ByteVocabulary(100)\n_ = seqio.SentencePieceVocabulary("
    (bare / module.name).write_text(source.replace("seqio.SentencePieceVocabulary(", other, 1))
    with pytest.raises(pipelines.TasksFailed, match=r"task spans: .*another vocabulary"):
        take_over()
    assert contents(new, "spans") == kept

    (bare / module.name).write_text(source)
    stats = old / "spans" / "stats.train.json"
    stats.write_text(json.dumps(json.loads(stats.read_text()) | {"examples": 61}))
    with pytest.raises(pipelines.TasksFailed, match="promises 61 examples, but the files have 60"):
        take_over(into=tmp_path / "third")


@pytest.mark.parametrize("kind", ["", "ndfeatures=True", "ragged_features=True"])
def test_seqios_own_fixtures_are_stored_and_read(kind, write_module, build, load_in_seqio):
    module = write_module(
        "from seqio import test_utils\n"
        f"read = functools.partial(test_utils.get_fake_dataset, {kind})\n"
        "source = seqio.FunctionDataSource(read, ['train', 'validation'])\n"
        "pair = lambda x: x | dict(inputs=x['prefix'], targets=x['suffix'])\n"
        "add([seqio.map_over_dataset(pair)], source)"
    )
    cache = build(module)
    task = load_in_seqio(module, cache).get_mixture_or_task("task")

    def values(examples):
        return sorted(
            repr(sorted((k, plain(v)) for k, v in x.items() if "_pre" not in k)) for x in examples
        )

    for split in task.splits:
        expected = values(task.get_dataset(None, split))
        assert values(task.get_dataset(None, split, use_cached=True)) == expected
        assert values(seqmill.open_cache(cache).get_dataset("task", None, split)) == expected
