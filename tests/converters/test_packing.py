import numpy as np
import pytest

from seqmill.columns.examples import Examples
from seqmill.converters import EncDecFeatureConverter, LMFeatureConverter
from seqmill.ragged import Ragged
from tests.windows import features, window


def numbered(**sizes):
    """Examples whose every token is the example's number, from 1."""
    return Examples(
        {
            name: Ragged.from_lengths(np.repeat(np.arange(len(each), dtype="i4") + 1, each), each)
            for name, each in sizes.items()
        }
    )


def sentence_lengths(rng, count, median):
    return 1 + rng.lognormal(np.log(median), 0.6, count).astype(int)


def test_fitting_closes_gaps_that_in_order_packing_leaves():
    examples = window(targets=[[2, 2, 2], [3, 3, 3], [4, 4], [5, 5]])

    def rows(packing):
        arrays = LMFeatureConverter(packing=packing).convert(examples, {"targets": 5}, features())
        return arrays["decoder_target_tokens"].tolist()

    assert rows("in_order") == [[2, 2, 2, 0, 0], [3, 3, 3, 4, 4], [5, 5, 0, 0, 0]]
    assert rows("fit") == [[2, 2, 2, 4, 4], [3, 3, 3, 5, 5]]


@pytest.mark.parametrize("seed", range(40))
def test_every_example_comes_out_once_and_whole_with_its_features_in_one_row(seed):
    rng = np.random.default_rng(seed)
    count, skew = (rng.choice([1, 5, 30, 200]), rng.choice([1, 3, 20])) if seed else (4000, 1)
    lengths = {name: int(rng.integers(1, 100)) for name in ["inputs", "targets"]}
    sizes = {
        name: (rng.random(count) ** skew * (most + 1)).astype(int) for name, most in lengths.items()
    }
    row_counts = {}
    for packing in ["fit", "in_order"]:
        converter = EncDecFeatureConverter(packing=packing)
        arrays = converter.convert(numbered(**sizes), lengths, features())

        places = set()
        for name, tokens, side in [
            ("inputs", arrays["encoder_input_tokens"], "encoder"),
            ("targets", arrays["decoder_target_tokens"], "decoder"),
        ]:
            segments, used = arrays[f"{side}_segment_ids"], tokens > 0
            assert np.bincount(tokens[used], minlength=count + 1)[1:].tolist() == list(sizes[name])
            assert np.array_equal(segments > 0, used)
            positions = arrays[f"{side}_positions"][used][np.argsort(tokens[used], kind="stable")]
            assert positions.tolist() == [at for size in sizes[name] for at in range(size)]
            found = np.column_stack([tokens[used], np.nonzero(used)[0], segments[used]])
            places |= set(map(tuple, found.tolist()))
        assert (
            len(places) == len({each[0] for each in places}) == len({each[1:] for each in places})
        )
        row_counts[packing] = len(tokens)
    assert row_counts["fit"] <= row_counts["in_order"]


@pytest.mark.parametrize(("median", "width"), [(8, 2048), (30, 128), (30, 512), (400, 1024)])
def test_rows_of_one_feature_are_98_percent_full(median, width):
    sizes = sentence_lengths(np.random.default_rng(0), 400_000 // median, median).clip(max=width)

    arrays = LMFeatureConverter().convert(numbered(targets=sizes), {"targets": width}, features())

    assert arrays["decoder_loss_weights"].mean() >= 0.98


@pytest.mark.parametrize("widths", [(256, 256), (512, 114), (128, 512)])
def test_the_tighter_of_two_features_is_98_percent_full(widths):
    rng = np.random.default_rng(0)
    inputs = sentence_lengths(rng, 8000, 30)
    targets = 1 + (inputs * rng.lognormal(0, 0.25, len(inputs))).astype(int)
    examples = numbered(inputs=inputs.clip(max=widths[0]), targets=targets.clip(max=widths[1]))
    lengths = {"inputs": widths[0], "targets": widths[1]}

    arrays = EncDecFeatureConverter().convert(examples, lengths, features())

    fills = [(arrays[f"{side}_segment_ids"] > 0).mean() for side in ["encoder", "decoder"]]
    assert max(fills) >= 0.98


def test_early_and_late_rows_of_a_window_hold_examples_of_the_same_lengths():
    sizes = sentence_lengths(np.random.default_rng(0), 8000, 40).clip(max=128)

    arrays = LMFeatureConverter().convert(numbered(targets=sizes), {"targets": 128}, features())

    quarters = np.array_split(arrays["decoder_segment_ids"].max(axis=1), 4)
    examples_per_row = [quarter.mean() for quarter in quarters]
    assert max(examples_per_row) < 1.1 * min(examples_per_row)
