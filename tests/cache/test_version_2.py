"""version_2/ is the first cache with loss masks. It must always open: never write it anew."""

from pathlib import Path

import seqmill
from seqmill import pipelines

CACHE = Path(__file__).with_name("version_2")


def test_it_verifies():
    assert pipelines.verify(CACHE) == ["chats", "labels"]


def test_it_gives_its_ids_with_their_masks():
    cache = seqmill.open_cache(CACHE)
    (ready,) = cache.get_dataset("labels", shuffle=False)
    assert ready["targets"].tolist() == [4, 5, 6, 9]
    assert ready["targets_loss_mask"].tolist() == [False, True, True, True]

    (chat,) = cache.get_dataset("chats", {"targets": 11}, shuffle=False, too_long="trim")
    assert cache.vocabulary("chats").spell(chat["targets"]) == "ua</s>ab</s>"
    assert chat["targets_loss_mask"].tolist() == [0, 0, 0, 0, 1, 1]
