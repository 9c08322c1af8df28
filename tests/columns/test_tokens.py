import numpy as np
import pytest

from seqmill.columns.examples import Examples
from seqmill.columns.tokens import Tokens
from seqmill.errors import DataError
from seqmill.ragged import Ragged


def odd_ids_trained(rows):
    ids = Ragged.from_rows(rows)
    return Tokens(ids.values, ids.offsets, ids.values % 2 == 1)


@pytest.mark.parametrize("seed", range(30))
def test_the_mask_and_the_document_starts_follow_their_ids_through_any_changes(seed):
    rng = np.random.default_rng(seed)
    # The thousands of an id tell its document, and its last bit whether it is trained.
    rows = [1000 * number + rng.integers(1000, size=rng.integers(9)) for number in range(30)]
    ids = odd_ids_trained(rows).joined().split(7)
    changes = [
        lambda ids: ids.take(rng.permutation(len(ids))),
        lambda ids: ids.slice(1, len(ids)),
        lambda ids: ids.trim(6),
        lambda ids: ids.trim_start(5),
        lambda ids: ids.trim_turns(5),
        lambda ids: ids.split(4),
        lambda ids: ids.drop_first(ids.lengths > 3),
        lambda ids: ids.drop_last(ids.lengths > 3),
        lambda ids: Tokens.concatenate([ids, ids]),
    ]
    for change in rng.choice(changes, 4):
        ids = change(ids)
        documents, counts = ids.documents()
        assert documents.mask.tolist() == (ids.values % 2 == 1).tolist()
        assert counts.tolist() == [len(set(ids[row] // 1000)) or 1 for row in range(len(ids))]
        assert all(len({id_ // 1000 for id_ in each}) <= 1 for each in documents.to_lists())


def test_bos_is_untrained_and_eos_is_trained_as_the_id_before_it():
    ids = odd_ids_trained([[4, 5], [5, 4]]).with_bos(1).with_eos(2)
    assert ids.to_lists() == [[1, 4, 5, 2], [1, 5, 4, 2]]
    assert ids.loss_mask.to_lists() == [[0, 0, 1, 1], [0, 1, 0, 0]]
    joined = odd_ids_trained([[4, 5], [7]]).joined().with_bos(1).with_eos(2)
    assert joined.documents()[0].to_lists() == [[1, 4, 5], [7, 2]]


def test_a_conversation_is_trimmed_to_its_last_whole_answer():
    chats = odd_ids_trained(
        [[2, 3, 3, 4, 5, 5, 6], [2, 2, 2, 3, 3, 3], [2, 3, 4], [2, 2, 2, 2, 3, 4]]
    )
    trimmed = chats.trim_turns(5)
    assert trimmed.to_lists() == [[2, 3, 3], [], [2, 3, 4], [2, 2, 2, 2, 3]]
    assert trimmed.has_trained().tolist() == [True, False, True, True]


def test_plain_text_beside_masked_text_is_trained_throughout():
    parts = [
        Examples({"t": Ragged.from_rows([[2, 4]])}),
        Examples({"t": odd_ids_trained([[2, 3]])}),
    ]
    detached = Examples.concatenate(parts).detach_masks(["t"])
    assert detached["t_loss_mask"].to_lists() == [[1, 1], [0, 1]]
    assert detached.attach_masks(["t"]).ids("t").mask.tolist() == [1, 1, 0, 1]
    with pytest.raises(DataError, match="differ in length"):
        detached.with_columns({"t": detached["t"].trim(1)}).attach_masks(["t"])
