import numpy as np
import pytest

from seqmill import converters
from seqmill.columns.examples import Examples
from tests.windows import features, window

PAIR = {"inputs": 12, "targets": 9}
CASES = [
    ("EncDec", {}, PAIR),
    pytest.param("EncDec", {"bos_id": 7}, PAIR, marks=pytest.mark.full),
    ("LM", {}, {"targets": 9}),
    ("PrefixLM", {}, PAIR),
    pytest.param(
        "PrefixLM", {"loss_on_targets_only": False, "bos_id": 7}, PAIR, marks=pytest.mark.full
    ),
    pytest.param("Decoder", {}, PAIR, marks=pytest.mark.full),
    pytest.param("Decoder", {}, {"targets": 9}, marks=pytest.mark.full),
    ("Encoder", {"mask_id": 3}, {"inputs": 9, "targets": 9}),
]


@pytest.mark.parametrize("pack", [True, False])
@pytest.mark.parametrize(("kind", "settings", "lengths"), CASES)
def test_arrays_equal_seqios(kind, settings, lengths, pack):
    import seqio
    import tensorflow as tf

    rng = np.random.default_rng(0)
    sizes = {name: 1 + (rng.random(60) ** 2 * most).astype(int) for name, most in lengths.items()}
    if kind == "Encoder":
        sizes["targets"] = sizes["inputs"]
    if kind == "PrefixLM":
        sizes["inputs"][::7] = 0
    rows = {name: [rng.integers(1, 9, n).tolist() for n in each] for name, each in sizes.items()}
    peer = getattr(seqio, f"{kind}FeatureConverter")(pack=pack, **settings)
    ragged = {name: tf.ragged.constant(each, tf.int32) for name, each in rows.items()}
    dataset = tf.data.Dataset.from_tensor_slices(ragged).map(lambda example: example)
    expected = next(peer(dataset, lengths).batch(1000).as_numpy_iterator())

    ours = getattr(converters, f"{kind}FeatureConverter")(pack=pack, packing="in_order", **settings)
    # seqio also closes its open row after as many examples as its widest array is wide.
    step = max(peer.get_model_feature_lengths(lengths).values())
    windows = [window(**rows).slice(start, start + step) for start in range(0, 60, step)]
    converted = [Examples(ours.convert(each, lengths, features())) for each in windows]
    arrays = Examples.concatenate(converted).columns

    assert arrays.keys() == expected.keys()
    for name, array in arrays.items():
        np.testing.assert_array_equal(array, expected[name], name, strict=True)
    assert ours.get_model_feature_lengths(lengths) == peer.get_model_feature_lengths(lengths)
