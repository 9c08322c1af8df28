import shutil

import pytest

import seqmill
from seqmill import pipelines
from tests.released.reads import FROZEN, load

PROJECT = FROZEN / "hugging_face"


def test_a_cache_with_a_tokenizer_json_opens_and_decodes():
    for spec in (None, PROJECT / "spec.yaml"):
        cache = seqmill.open_cache(PROJECT / "cache", spec)
        spell = cache.vocabulary("lines", "text").spell
        texts = [spell(each["text"]) for each in cache.get_dataset("lines", shuffle=False)]
        assert texts == ["hi</s>", "the end</s>"]


def test_it_is_up_to_date_although_it_notes_a_version_of_tokenizers(tmp_path):
    copy = shutil.copytree(PROJECT, tmp_path / "project")
    assert '"tokenizers":"1.' in (copy / "cache/lines/manifest.json").read_text()
    assert pipelines.build(copy / "spec.yaml", copy / "cache").up_to_date == ["lines"]


@pytest.mark.parametrize("packing", ["fit", "in_order"])
def test_a_state_skips_nothing_although_rows_with_a_bos_now_pack_otherwise(packing):
    saved = load("with_bos/states.json")[packing]
    converter = seqmill.LMFeatureConverter(packing=packing)
    dataset = seqmill.open_cache(FROZEN / "with_bos/cache").get_dataset(
        "documents", {"targets": 16}, num_epochs=1, feature_converter=converter
    )
    with iter(dataset) as rows:
        rows.set_state(saved["state"])
        later = {id_ for row in rows for id_ in row["decoder_target_tokens"].tolist()}
    assert len(saved["delivered"]) < 60
    assert later.union(saved["delivered"]) >= set(range(10, 70))  # each document's first id
