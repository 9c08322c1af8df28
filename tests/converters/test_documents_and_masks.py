import msgspec
import numpy as np
import pytest

import seqmill
from seqmill.columns.examples import Examples
from seqmill.columns.tokens import Tokens
from seqmill.errors import SpecError
from seqmill.ragged import Ragged
from tests.windows import feature

X = -100


def tokens(rows, masks=None):
    ids = Ragged.from_rows(rows)
    return Tokens(ids.values, ids.offsets, masks and Ragged.from_rows(masks, bool).values)


def convert(converter, length, *, pad=0, bos=1, eos=2, add_bos=False, **columns):
    plain = feature(add_bos=add_bos)
    vocabulary = msgspec.structs.replace(plain.vocabulary, pad_id=pad, bos_id=bos, eos_id=eos)
    features = dict.fromkeys(
        columns.keys() - {"task_id"}, msgspec.structs.replace(plain, vocabulary=vocabulary)
    )
    lengths = dict.fromkeys(features, length)
    converter.check(lengths, features)
    nothing = converter.convert(Examples(columns).slice(0, 0), lengths, features)
    arrays = converter.convert(Examples(columns), lengths, features)
    assert {name: array.dtype for name, array in arrays.items()} == {
        name: array.dtype for name, array in nothing.items()
    }
    return {name: array.tolist() for name, array in arrays.items()}


def pairs(arrays):
    """The (input, target) pairs of the first row that have loss."""
    names = ["decoder_input_tokens", "decoder_target_tokens", "decoder_loss_weights"]
    row = zip(*(arrays[name][0] for name in names), strict=True)
    return [(given, target) for given, target, weight in row if weight]


@pytest.mark.parametrize("pack", [True, False])
def test_a_bos_is_the_first_input_and_no_target(pack):
    text, settings = tokens([[1, 5, 6, 2]]), {"add_bos": True}
    expected = [(1, 5), (5, 6), (6, 2)]
    assert pairs(convert(seqmill.LMFeatureConverter(pack), 6, targets=text, **settings)) == expected
    both = {"inputs": tokens([[1, 7]]), "targets": text, **settings}
    assert pairs(convert(seqmill.EncDecFeatureConverter(pack), 6, **both)) == expected
    prefixed = convert(seqmill.PrefixLMFeatureConverter(pack=pack), 4, **both)
    assert pairs(prefixed) == [(7, 5), (5, 6), (6, 2)]
    assert prefixed["decoder_input_tokens"][0][:2] == [1, 7]
    assert prefixed["decoder_causal_attention"] == [[1, 1, 0, 0, 0, 0, 0, 0]]


@pytest.mark.parametrize(
    ("special", "first"),
    [
        ({"bos": None}, 0),
        ({"pad": None, "bos": None}, 2),
        ({"pad": 3}, 1),
        ({"pad": None, "bos": 2}, 2),
    ],
)
def test_the_first_input_is_0_only_where_that_is_padding(special, first):
    arrays = convert(seqmill.LMFeatureConverter(), 4, targets=tokens([[5, 2]]), **special)
    assert pairs(arrays) == [(first, 5), (5, 2)]


def test_each_document_of_a_joined_row_has_its_own_segment_positions_and_mask():
    text = tokens([[5, 6, 2], [7, 8, 9, 2]], [[0, 1, 1], [1, 1, 0, 1]]).joined().split(5)
    columns = {"targets": text, "task_id": np.array([3, 4], np.int32)}
    assert convert(seqmill.LMFeatureConverter(), 5, **columns) == {
        "decoder_target_tokens": [[5, 6, 2, 7, 8], [9, 2, 0, 0, 0]],
        "decoder_input_tokens": [[0, 5, 6, 0, 7], [0, 9, 0, 0, 0]],
        "decoder_loss_weights": [[0, 1, 1, 1, 1], [0, 1, 0, 0, 0]],
        "decoder_segment_ids": [[1, 1, 1, 2, 2], [1, 1, 0, 0, 0]],
        "decoder_positions": [[0, 1, 2, 0, 1], [0, 1, 0, 0, 0]],
        "task_id": [[3] * 5, [4, 4, -1, -1, -1]],
    }
    assert convert(seqmill.CausalLMFeatureConverter(), 5, targets=text) == {
        "input_ids": [[5, 6, 2, 7, 8], [9, 2, 0, 0, 0]],
        "labels": [[X, 6, 2, X, 8], [X, 2, X, X, X]],
        "position_ids": [[0, 1, 2, 0, 1], [0, 1, 0, 0, 0]],
    }


def test_every_converter_honours_the_mask():
    both = {"inputs": tokens([[9, 9, 2]]), "targets": tokens([[5, 6, 2]], [[0, 1, 1]])}
    assert pairs(convert(seqmill.EncDecFeatureConverter(), 3, **both)) == [(5, 6), (6, 2)]
    assert pairs(convert(seqmill.DecoderFeatureConverter(), 3, **both)) == [(5, 6), (6, 2)]
    assert convert(seqmill.EncoderFeatureConverter(9), 3, **both)["encoder_loss_weights"] == [
        [0, 1, 0]
    ]
    assert convert(seqmill.CausalLMFeatureConverter(), 3, **both)["labels"] == [[X, X, X, X, 6, 2]]
    assert convert(seqmill.Seq2SeqFeatureConverter(), 4, pad=3, **both) == {
        "input_ids": [[9, 9, 2, 3]],
        "attention_mask": [[1, 1, 1, 0]],
        "labels": [[X, 6, 2, X]],
    }


def test_unpacked_rows_have_an_attention_mask_and_never_lack_a_label():
    arrays = convert(
        seqmill.CausalLMFeatureConverter(False), 3, pad=2, targets=tokens([[2], [5, 2]])
    )
    assert arrays == {
        "input_ids": [[5, 2, 2]],
        "attention_mask": [[1, 1, 0]],
        "labels": [[X, 2, X]],
        "position_ids": [[0, 1, 0]],
    }


def test_cumulative_lengths_count_through_the_whole_batch():
    positions = np.array([[0, 1, 0, 0, 1, 2], [0, 1, 2, 0, 0, 0], [0] * 6])
    converter = seqmill.CausalLMFeatureConverter(cumulative_lengths=True)
    batch = converter.finish_batch({"position_ids": positions})
    assert batch["cu_seq_lens_q"].tolist() == [0, 2, 3, 6, 9, 12, 18]
    assert (batch["cu_seq_lens_k"].dtype, batch["max_length_k"]) == (np.int32, 6)


def test_preference_pairs_are_padded_side_by_side():
    chosen, rejected = tokens([[5, 6, 2]], [[0, 1, 1]]), tokens([[5, 2]], [[0, 1]])
    assert convert(seqmill.PreferenceFeatureConverter(), 3, chosen=chosen, rejected=rejected) == {
        "chosen_input_ids": [[5, 6, 2]],
        "chosen_attention_mask": [[1, 1, 1]],
        "chosen_labels": [[X, 6, 2]],
        "rejected_input_ids": [[5, 2, 0]],
        "rejected_attention_mask": [[1, 1, 0]],
        "rejected_labels": [[X, 2, X]],
    }
    with pytest.raises(SpecError, match="cannot pack"):
        seqmill.PreferenceFeatureConverter(pack=True)
