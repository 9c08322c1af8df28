"""seqio's converters are the oracles."""

import numpy as np
import pytest

import seqmill
from seqmill import converters
from seqmill.errors import DataError
from tests.windows import features, window

DECODER = ["input_tokens", "loss_weights", "positions", "segment_ids", "target_tokens"]


def in_seqio(kind, rows, lengths, **settings):
    import seqio
    import tensorflow as tf

    peer = getattr(seqio.feature_converters, f"{kind}FeatureConverter")(**settings)
    ragged = {name: tf.ragged.constant(each, tf.int32) for name, each in rows.items()}
    dataset = tf.data.Dataset.from_tensor_slices(ragged).map(lambda example: example)
    return next(peer(dataset, lengths).batch(1000).as_numpy_iterator())


def assert_equal(arrays, expected):
    assert arrays.keys() == expected.keys()
    for name, array in arrays.items():
        np.testing.assert_array_equal(array, expected[name], name, strict=True)


@pytest.mark.full
@pytest.mark.parametrize("pack", [True, False])
def test_prefix_suffix_arrays_equal_seqios(pack):
    rng, lengths = np.random.default_rng(0), {"inputs": 9, "targets": 7, "suffixes": 5}
    least = {"inputs": 0, "targets": 1, "suffixes": 0}
    rows = {
        name: [rng.integers(1, 9, size).tolist() for size in rng.integers(least[name], 5, 20)]
        for name in lengths
    }
    ours = converters.PrefixSuffixLMFeatureConverter(packing="in_order", pack=pack)
    info = dict.fromkeys(lengths, features()["targets"])
    expected = in_seqio("PrefixSuffixLM", rows, lengths, pack=pack)
    assert_equal(ours.convert(window(**rows), lengths, info), expected)


@pytest.mark.full
def test_pre_packed_encoder_decoder_arrays_equal_seqios():
    rows = {
        "inputs": [[7, 8, 1, 8, 4, 1], [5, 1]],
        "inputs_segment_ids": [[1, 1, 1, 2, 2, 2], [1, 1]],
        "inputs_positions": [[0, 1, 2, 0, 1, 2], [0, 1]],
        "targets": [[3, 9, 1, 4, 1], [6, 1]],
        "targets_segment_ids": [[1, 1, 1, 2, 2], [1, 1]],
        "targets_positions": [[0, 1, 2, 0, 1], [0, 1]],
    }
    lengths = {name: 8 if name.startswith("inputs") else 7 for name in rows}
    ours = converters.PrePackedEncDecFeatureConverter(bos_id=2)
    expected = in_seqio("PrePackedEncDec", rows, lengths, pack=False, bos_id=2)
    assert_equal(ours.convert(window(**rows), lengths, features()), expected)


@pytest.mark.parametrize(
    ("converter", "kinds", "lengths"),
    [
        (seqmill.PrePackedLMFeatureConverter(), DECODER, {"targets": 3}),
        (
            seqmill.PrePackedPrefixLMFeatureConverter(),
            [*DECODER, "causal_attention"],
            {"inputs": 1, "targets": 2},
        ),
    ],
)
def test_pre_packed_rows_are_read_as_they_are(converter, kinds, lengths):
    row = {f"decoder_{kind}": [number, 1, 0] for number, kind in enumerate(kinds)}
    feature = seqmill.Feature(seqmill.PassThroughVocabulary(9), add_eos=False)
    source = seqmill.FunctionDataSource(lambda split: [row] * 2, ["train"], version="1")
    task = seqmill.Task("packed", source, dict.fromkeys(row, feature))
    (batch,) = task.get_dataset(lengths, feature_converter=converter, batch_size=2)
    assert {name: batch[name].tolist() for name in row} == {k: [v] * 2 for k, v in row.items()}
    with pytest.raises(DataError, match=r"a row of 3 values .* add up to 4"):
        longer = lengths | {"targets": lengths["targets"] + 1}
        list(task.get_dataset(longer, feature_converter=converter))
