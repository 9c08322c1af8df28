import itertools
import pickle
import random

import numpy as np
import pytest

from seqmill import EncDecFeatureConverter, Feature, PassThroughVocabulary, open_cache

LENGTHS = {"inputs": 32, "targets": 16}
PACKED = {"feature_converter": EncDecFeatureConverter(), "batch_size": 4, "num_epochs": 1}


def test_tf_data_gets_the_same_batches_with_full_shapes(cache, plain):
    import tensorflow as tf

    dataset = cache.get_dataset("ab", LENGTHS, **PACKED)
    adapted = dataset.as_tf_dataset()
    assert adapted.element_spec["encoder_input_tokens"] == tf.TensorSpec([4, 32], tf.int32)
    assert adapted.element_spec["decoder_loss_weights"] == tf.TensorSpec([4, 16], tf.int32)
    for _ in range(2):
        assert plain(adapted.as_numpy_iterator()) == plain(dataset)


@pytest.mark.parametrize(("batch_size", "outer"), [(None, []), (3, [3])])
def test_tf_data_gets_plain_examples_with_their_types(cache, plain, batch_size, outer):
    import tensorflow as tf

    dataset = cache.get_dataset("ten", batch_size=batch_size)
    adapted = dataset.as_tf_dataset()
    assert adapted.element_spec["inputs"] == tf.TensorSpec([*outer, None], tf.int32)
    assert adapted.element_spec["n"] == tf.TensorSpec(outer, tf.int64)
    assert adapted.element_spec["task"] == tf.TensorSpec(outer, tf.string)
    inputs = [item["inputs"] for item in plain(adapted.as_numpy_iterator())]
    assert inputs == [item["inputs"] for item in plain(dataset)]


def test_tf_data_gets_single_rows_across_windows(cache, plain, small_windows):
    dataset = cache.get_dataset("ab", LENGTHS, **PACKED | {"batch_size": None})
    adapted = dataset.as_tf_dataset()
    assert adapted.element_spec["encoder_input_tokens"].shape == [32]
    assert plain(adapted.as_numpy_iterator()) == plain(dataset)


def test_a_record_decodes_alone_as_it_does_among_many(build, make_task):
    rng, ids = random.Random(0), PassThroughVocabulary(1 << 30, eos_id=1, bos_id=2)
    features = {
        "plain": Feature(ids),
        "stored_eos": Feature(ids, store_eos=True, add_bos=True),
        "no_eos": Feature(ids, add_eos=False),
        "optional": Feature(ids, required=False),
    }
    values = {
        "int32": [-5, 1 << 30],
        "int64": [-(1 << 62), 0],
        "float32": [-0.1, 3e30],
        "bool": [True, False],
        "string": ["", "größe"],
    }
    types = {t: t for t in values} | {f"{t}s": f"list[{t}]" for t in values}

    def example():
        names = rng.choice([[*features], [*features][:-1]])
        return (
            {name: rng.choices([3, 200, 1 << 29], k=rng.randrange(6)) for name in names}
            | {name: rng.choice(each) for name, each in values.items()}
            | {f"{name}s": rng.choices(each, k=rng.randrange(5)) for name, each in values.items()}
        )

    examples = [example() for _ in range(200)]
    cache = open_cache(build(make_task("t", examples, features=features, passthrough=types)))

    def typed(item):
        return {k: (type(v), np.asarray(v).dtype, np.asarray(v).tolist()) for k, v in item.items()}

    for lengths in [None, *(dict.fromkeys([*features, "int32s"], n) for n in (1, 2, 4))]:
        view = cache.random_access("t", lengths)
        assert [typed(view[n]) for n in range(len(view))] == list(map(typed, view))


def test_random_access_gives_the_stored_examples_by_number(cache, plain):
    view = cache.random_access("large", LENGTHS)
    expected = plain(cache.get_dataset("large", LENGTHS, shuffle=False))
    numbers = [*range(0, 12_001, 97), 2400, 2401, -1]
    assert len(view) == 12_001
    assert plain(view[number] for number in numbers) == [expected[number] for number in numbers]
    assert plain(view.__getitems__(numbers)) == [expected[number] for number in numbers]
    assert plain(pickle.loads(pickle.dumps(view))) == expected
    with pytest.raises(IndexError):
        view[12_001]


@pytest.mark.full
def test_grain_shuffles_the_view_and_restores_its_checkpoint(cache):
    import grain

    shuffled = grain.MapDataset.source(cache.random_access("b")).shuffle(seed=1)
    numbers = [example["n"] for example in shuffled.to_iter_dataset()]
    assert sorted(numbers) == list(range(100)) != numbers

    def loader():
        sampler = grain.samplers.IndexSampler(100, shuffle=True, seed=1, num_epochs=1)
        return iter(grain.DataLoader(data_source=cache.random_access("b"), sampler=sampler))

    first, second = loader(), loader()
    list(itertools.islice(first, 30))
    second.set_state(first.get_state())
    assert [example["n"] for example in second] == [example["n"] for example in first]
