import json
import pickle

import pytest

import seqmill
from seqmill import pipelines
from seqmill.errors import SpecError
from seqmill.vocabularies import HuggingFaceVocabulary
from tests.small_models import BOS, END, EOS, START, chat, records_task, save_model

ROLES = {"eos_token": {"content": "<|end|>"}, "bos_token": "<|start|>", "pad_token": "<|end|>"}


@pytest.mark.parametrize("name", ["", "tokenizer.json"])
def test_the_config_names_the_special_tokens_of_a_folder_or_a_file(tmp_path, name):
    found = HuggingFaceVocabulary(save_model(tmp_path, **ROLES) / name)
    assert (found.eos_id, found.bos_id, found.pad_id, found.adds_bos) == (END, START, END, False)
    assert HuggingFaceVocabulary(tmp_path / name, eos_token="</s>").eos_id == EOS


def test_the_other_companions_are_read_and_travel_to_workers(tmp_path):
    save_model(tmp_path)
    (tmp_path / "special_tokens_map.json").write_text(json.dumps(ROLES))
    (tmp_path / "chat_template.jinja").write_text("{{ messages }}")
    found = HuggingFaceVocabulary(tmp_path)
    assert found.content
    sent = pickle.dumps(found)
    (tmp_path / "special_tokens_map.json").unlink()
    assert pickle.loads(sent).eos_id == END
    assert pickle.loads(sent).chat_templates == {"default": "{{ messages }}"}


def test_a_token_that_only_the_config_adds_has_its_id(tmp_path):
    size = HuggingFaceVocabulary(save_model(tmp_path / "a")).vocab_size
    added = {size: {"content": "<extra_id_0>"}, size + 1: {"content": "<new>", "special": True}}
    found = HuggingFaceVocabulary(save_model(tmp_path / "b", added_tokens_decoder=added))
    assert (found.encode("<new>"), found.named_sentinels) == ([size + 1], (size,))


def test_missing_and_damaged_files_are_named(tmp_path):
    with pytest.raises(SpecError, match=r"there is no tokenizer\.json there"):
        HuggingFaceVocabulary(tmp_path).encode("a")
    (save_model(tmp_path) / "tokenizer_config.json").write_text("{")
    with pytest.raises(SpecError, match=r"the tokenizer_config\.json beside it cannot be read"):
        HuggingFaceVocabulary(tmp_path).encode("a")


def test_the_build_says_which_tokens_it_chose(tmp_path, cli):
    save_model(tmp_path / "model", adds_bos=True, eos_token="<|end|>")
    (tmp_path / "a.txt").write_text("a\n")
    (tmp_path / "spec.yaml").write_text("""
        vocabularies: {own: {type: huggingface, path: model}}
        tasks: {t: {source: {type: text, splits: {train: a.txt}}, output_features: {text: own}}}
    """)
    output = cli("build", tmp_path / "spec.yaml", "--cache", tmp_path / "c", "--dry-run").output
    assert "BOS <s> (2), EOS <|end|> (0), pad <pad> (4); each example gets BOS and EOS" in output


def test_a_task_is_rebuilt_when_the_config_changes_its_ids_and_only_then(tmp_path):
    model = HuggingFaceVocabulary(save_model(tmp_path / "model", adds_bos=True))
    records = [{"targets": "a", "m": chat("a", "b")}]
    text = records_task(tmp_path / "text.jsonl", records, seqmill.Feature(model))
    chats = records_task(tmp_path / "chats.jsonl", records, seqmill.Feature(model, chat="m"))

    def built(**config):
        save_model(tmp_path / "model", adds_bos=True, **config)
        return sorted(pipelines.build([text, chats], tmp_path / "cache").built)

    assert built() == ["chats", "text"]
    assert built(model_max_length=5) == []
    template = "{% for m in messages %}{{ m.content }}</s>{% endfor %}"
    assert built(chat_template=template) == ["chats"]
    assert built(chat_template=template, eos_token="<|end|>") == ["chats", "text"]
    (example,) = seqmill.open_cache(tmp_path / "cache").get_dataset("text", shuffle=False)
    assert example["targets"].tolist() == [BOS, *model.encode("a"), END]
