import shutil

import seqmill
from seqmill import pipelines
from tests.released.reads import FROZEN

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
