import json

import numpy as np
import pytest

from seqmill.converters import (
    DecoderFeatureConverter,
    EncDecFeatureConverter,
    EncoderFeatureConverter,
    LMFeatureConverter,
    PassThroughFeatureConverter,
    PrefixLMFeatureConverter,
)
from seqmill.errors import DataError, SpecError
from tests.windows import feature, features, window

LENGTHS = {"inputs": 4, "targets": 4}


def convert(converter, examples, lengths=LENGTHS, **settings):
    converter.check(lengths, features(**settings))
    arrays = converter.convert(examples, lengths, features(**settings))
    return {name: array.tolist() for name, array in arrays.items()}


def test_id_zero_inside_an_example_is_a_token_like_any_other():
    arrays = convert(LMFeatureConverter(), window(targets=[[0, 5, 0], [0, 1]]), {"targets": 6})

    assert arrays == {
        "decoder_target_tokens": [[0, 5, 0, 0, 1, 0]],
        "decoder_input_tokens": [[0, 0, 5, 0, 0, 0]],
        "decoder_loss_weights": [[1, 1, 1, 1, 1, 0]],
        "decoder_segment_ids": [[1, 1, 1, 2, 2, 0]],
        "decoder_positions": [[0, 1, 2, 0, 1, 0]],
    }


def test_an_example_has_one_segment_id_on_both_sides_even_after_an_empty_feature():
    examples = window(inputs=[[], [], [5, 1]], targets=[[6, 1], [], [7, 1]])

    arrays = convert(EncDecFeatureConverter(), examples)

    assert arrays["encoder_segment_ids"] == [[2, 2, 0, 0]]
    assert arrays["decoder_segment_ids"] == [[1, 1, 2, 2]]


def test_a_prefix_without_targets_has_no_loss_and_leaves_its_neighbour_alone():
    examples = window(inputs=[[5, 6], [7]], targets=[[], [8, 9, 1]])

    arrays = convert(PrefixLMFeatureConverter(), examples)

    assert arrays["decoder_target_tokens"] == [[5, 6, 7, 8, 9, 1, 0, 0]]
    assert arrays["decoder_loss_weights"] == [[0, 0, 0, 1, 1, 1, 0, 0]]
    assert arrays["decoder_causal_attention"] == [[1, 1, 1, 1, 0, 0, 0, 0]]


def test_tokens_are_padded_with_the_vocabularys_pad_id():
    converter = EncDecFeatureConverter(pack=False)

    arrays = convert(converter, window(inputs=[[5]], targets=[[6, 1]]), pad_id=3)

    assert arrays == {
        "encoder_input_tokens": [[5, 3, 3, 3]],
        "decoder_target_tokens": [[6, 1, 3, 3]],
        "decoder_input_tokens": [[2, 6, 1, 3]],
        "decoder_loss_weights": [[1, 1, 0, 0]],
    }
    fills = converter.padding_values(features(pad_id=3))
    assert [fills.get(name, 0) for name in arrays] == [3, 3, 3, 0]


def test_padding_is_never_taken_for_the_mask_id():
    examples = window(inputs=[[0, 5]], targets=[[4, 5]])

    arrays = convert(EncoderFeatureConverter(mask_id=0), examples)

    assert arrays["encoder_loss_weights"] == [[1, 0, 0, 0]]


@pytest.mark.parametrize("pack", [True, False])
@pytest.mark.parametrize("kind", [EncDecFeatureConverter, DecoderFeatureConverter])
def test_an_empty_window_gives_the_shapes_and_no_rows(kind, pack):
    converter = kind(pack=pack)

    arrays = converter.convert(window(inputs=[], targets=[]), LENGTHS, features())

    widths = converter.get_model_feature_lengths(LENGTHS)
    assert {name: (each.shape, each.dtype) for name, each in arrays.items()} == {
        name: ((0, width), np.int32) for name, width in widths.items()
    }


def test_pass_through_columns_stay_beside_their_rows():
    converter = LMFeatureConverter(pack=False, passthrough_features=["tags", "score"])
    examples = window(targets=[[5], [6]], tags=[[8], [8, 9]])

    arrays = convert(
        converter, examples.with_columns({"score": np.array([0.5, 2])}), {"targets": 1, "tags": 3}
    )

    assert arrays["tags"] == [[8, 0, 0], [8, 9, 0]]
    assert arrays["score"] == [0.5, 2]


def test_the_pass_through_converter_changes_nothing():
    examples = window(targets=[[5, 1], [1]])

    columns = PassThroughFeatureConverter(pack=True).convert(examples, LENGTHS, features())

    assert columns["targets"].to_lists() == [[5, 1], [1]]


def test_the_description_tells_settings_apart():
    settings = [{}, {"pack": False}, {"packing": "in_order"}, {"bos_id": 2}]
    converters = [EncDecFeatureConverter(**each) for each in settings] + [LMFeatureConverter()]

    assert len({json.dumps(each.describe()) for each in converters}) == len(converters)
    assert EncDecFeatureConverter().describe() == converters[0].describe()


@pytest.mark.parametrize(
    ("converter", "lengths", "known", "message"),
    [
        (EncDecFeatureConverter(), {"targets": 4}, features(), "needs a length for 'inputs'"),
        (EncDecFeatureConverter(), LENGTHS, {"targets": feature()}, "a feature called 'inputs'"),
        (LMFeatureConverter(), LENGTHS, features(), "would leave out 'inputs'"),
        (EncoderFeatureConverter(3), {"inputs": 4, "targets": 5}, features(), "the same length"),
        (
            PrefixLMFeatureConverter(),
            LENGTHS,
            {"inputs": feature(), "targets": feature(extra_ids=5)},
            "vocabularies differ",
        ),
    ],
)
def test_a_read_that_cannot_work_is_refused_beforehand(converter, lengths, known, message):
    with pytest.raises(SpecError, match=message):
        converter.check(lengths, known)


def test_an_example_longer_than_its_row_is_refused():
    with pytest.raises(SpecError, match="5 values in 'targets', whose length is 4"):
        convert(LMFeatureConverter(), window(targets=[[5] * 5]), {"targets": 4})


def test_masked_inputs_that_do_not_line_up_with_their_targets_are_refused():
    with pytest.raises(DataError, match="has 1 and 2 tokens"):
        convert(EncoderFeatureConverter(3), window(inputs=[[3]], targets=[[5, 6]]))


def test_packed_rows_cannot_carry_pass_through_columns():
    with pytest.raises(SpecError, match="pack=False"):
        EncDecFeatureConverter(passthrough_features={"tags": None})
