"""seqio, unmodified, as a second reader of the same cache."""

import functools

import pytest

import seqmill
from seqmill import pipelines

LENGTHS = {"inputs": 12, "targets": 6}
SIZES = {"oracle_a": 90, "oracle:b": 10, "oracle_c": 40}


@pytest.fixture(scope="module")
def cache(make_task, vocabulary, tmp_path_factory):
    features = dict.fromkeys(LENGTHS, seqmill.Feature(vocabulary))
    tasks = [
        make_task(
            name,
            [
                {"task": name, "n": n, "inputs": f"line {n} " * (n % 5), "targets": f"das Haus {n}"}
                for n in range(size)
            ],
            features=features,
            shards={"train": 3},
            shuffle=True,
        )
        for name, size in SIZES.items()
    ]
    folder = tmp_path_factory.mktemp("oracle")
    pipelines.build(tasks, folder, workers=1)
    return seqmill.open_cache(folder)


@pytest.fixture(scope="module")
def seqio(cache, vocabulary):
    import seqio

    feature = seqio.Feature(seqio.SentencePieceVocabulary(str(vocabulary.path), extra_ids=100))
    for name in SIZES:
        seqio.TaskRegistry.add(
            name,
            seqio.FunctionDataSource(lambda split, shuffle_files: None, ["train"]),
            dict.fromkeys(LENGTHS, feature),
            preprocessors=[
                seqio.CacheDatasetPlaceholder(),
                seqio.preprocessors.append_eos_after_trim,
            ],
        )
    seqio.set_global_cache_dirs([cache.layout.root])
    yield seqio
    seqio.set_global_cache_dirs([])
    seqio.TaskRegistry.reset()
    seqio.MixtureRegistry.reset()


@pytest.mark.parametrize(("name", "lengths"), [("oracle_a", LENGTHS), ("oracle:b", None)])
def test_seqio_yields_the_same_examples(cache, seqio, plain, name, lengths):
    dataset = seqio.get_mixture_or_task(name).get_dataset(lengths, use_cached=True, shuffle=False)
    theirs = [
        {key: value.decode() if isinstance(value, bytes) else value for key, value in each.items()}
        for each in plain(dataset.as_numpy_iterator())
    ]
    ours = plain(cache.get_dataset(name, lengths))
    assert len(ours) == SIZES[name]
    assert sorted(theirs, key=lambda each: each["n"]) == sorted(ours, key=lambda each: each["n"])


@pytest.mark.parametrize(
    "options", [{}, {"maximum": 30}, {"temperature": 2.0, "scale": 3.0, "maximum": 200}]
)
def test_seqio_computes_the_same_rates(cache, seqio, options):
    def define(library, rate):
        rate = functools.partial(rate, **options)
        library.MixtureRegistry.reset()
        library.MixtureRegistry.add("inner", ["oracle_a", "oracle:b"], default_rate=rate)
        members = [("inner", 50), "oracle_c", "oracle_a"]
        return library.MixtureRegistry.add("outer", members, default_rate=rate)

    theirs = define(seqio, seqio.mixing_rate_num_examples)
    define(seqmill, seqmill.rate_num_examples)
    ours = seqmill.open_cache(cache.layout.root, seqmill.current_spec()).shares("outer")
    expected = {task.name: theirs.get_rate(task) for task in theirs.tasks}
    assert {each.task: each.rate for each in ours} == pytest.approx(expected)


MODULE = """
import seqio, tensorflow as tf

def documents(count, length):
    rows = {"targets": tf.fill([count, length], 5)}
    return lambda split, shuffle_files: tf.data.Dataset.from_tensor_slices(rows)

for name, count, length in [("short", 9, 3), ("long", 1, 50)]:
    seqio.TaskRegistry.add(
        name,
        seqio.FunctionDataSource(documents(count, length), ["train"]),
        {"targets": seqio.Feature(seqio.PassThroughVocabulary(100, eos_id=1))},
        preprocessors=[seqio.CacheDatasetPlaceholder(), seqio.preprocessors.append_eos_after_trim],
    )
seqio.MixtureRegistry.add("both", ["short", "long"], default_rate=seqio.mixing_rate_num_examples)
"""


@pytest.mark.full
def test_a_seqio_module_keeps_its_trimming_and_its_numbers(build, tmp_path):
    (tmp_path / "tasks.py").write_text(MODULE)
    cache, lengths = seqmill.open_cache(build(tmp_path / "tasks.py")), {"targets": 8}
    converter = seqmill.LMFeatureConverter()
    with pytest.warns(seqmill.TrimmingWarning, match="task long loses"):
        (row,) = cache.get_dataset("long", lengths, feature_converter=converter)
    assert row["decoder_target_tokens"].tolist() == [5] * 7 + [1]
    assert cache.get_dataset("both", lengths, too_long="split").shares == {
        "short": 0.9,
        "long": 0.1,
    }
