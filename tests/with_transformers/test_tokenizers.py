import functools
import json
import os
import random
import subprocess
import sys

import pyarrow as pa
import pytest
import tokenizers
from transformers import AutoTokenizer

import seqmill
from seqmill import pipelines
from seqmill.vocabularies.byte_level_words import SPLIT_PATTERNS
from tests.small_models import (
    CHATS,
    TEMPLATES,
    TOOLS,
    plain,
    records_task,
    save_model,
    tokenized,
    with_marks,
)

pytestmark = pytest.mark.full

SMOL = "HuggingFaceTB/SmolLM2-135M-Instruct"
MODELS = [
    "openai-community/gpt2",
    SMOL,
    "google-bert/bert-base-uncased",
    "FacebookAI/roberta-base",
    "google-t5/t5-small",
]
TEXTS = ["go now", "Déjà vu: 日本語, 3.14 & 😀!", "def f():\n    return 1", "It's HTML-free."]
WEB = "Was <s>$20</s> now [SEP] <|endoftext|> <extra_id_0> $10."

oracle = functools.cache(AutoTokenizer.from_pretrained)


@pytest.mark.parametrize("name", MODELS)
def test_ids_and_special_tokens_are_the_models(tmp_path, name):
    ours, theirs = seqmill.HuggingFaceVocabulary(f"hf://{name}"), oracle(name)
    # BERT has other names for the tokens that it puts around a text.
    bos_id = theirs.cls_token_id if theirs.bos_token is None else theirs.bos_token_id
    eos_id = theirs.sep_token_id if theirs.eos_token is None else theirs.eos_token_id
    assert (ours.bos_id, ours.eos_id, ours.pad_id) == (bos_id, eos_id, theirs.pad_token_id)

    feature = seqmill.Feature(ours, store_eos=True, special_tokens="text")
    records = [{"targets": text} for text in [*TEXTS, WEB]]
    batch, _ = tokenized(records_task(tmp_path / "t.jsonl", records, feature))
    *stored, web = batch.columns["targets"].to_pylist()
    assert stored == [
        ids if ids[-1] == eos_id else [*ids, eos_id] for ids in theirs(TEXTS).input_ids
    ]
    assert not set(web[1:-1]) & set(ours.tokens_found_in_text.values())
    if "t5" not in name:  # whose unigram model finds the tokens even when it is told not to
        as_text = theirs(WEB, add_special_tokens=False, split_special_tokens=True).input_ids
        assert web[ours.adds_bos : -1] == as_text


@pytest.mark.parametrize("name", [SMOL, "openai-community/gpt2"])
@pytest.mark.parametrize("style", TEMPLATES)
def test_chats_have_the_ids_and_masks_of_apply_chat_template(tmp_path, name, style):
    template = (
        TEMPLATES[style].replace("<|start|>", "<|im_start|>").replace("<|end|>", "<|im_end|>")
    )
    records = [{"m": each} for each in CHATS] + [{"m": CHATS[-1], "tools": TOOLS}]
    options = {"chat_template": with_marks(template), "return_assistant_tokens_mask": True}
    expected = [
        oracle(name).apply_chat_template(r["m"], r.get("tools"), **options) for r in records
    ]
    # Without a stop token that the vocabulary knows, only marks can say where an answer ends.
    forms = [with_marks, plain] if style == "headers" and name == SMOL else [with_marks]
    for form in forms:
        vocabulary = seqmill.HuggingFaceVocabulary(f"hf://{name}")
        feature = seqmill.Feature(vocabulary, chat="m", tools="tools", chat_template=form(template))
        ids = tokenized(records_task(tmp_path / "t.jsonl", records, feature))[0].ids["targets"]
        assert ids.to_lists() == [each["input_ids"] for each in expected]
        assert ids.loss_mask.to_lists() == [each["assistant_masks"] for each in expected]


def test_a_models_own_template_without_marks_gets_the_mask_that_marks_would_give(tmp_path):
    theirs = oracle(SMOL)
    marked = theirs.chat_template.replace(
        "+ message['content'] + '<|im_end|>' +",
        "}}{% if message.role == 'assistant' %}{% generation %}{{ message.content }}<|im_end|>"
        "{% endgeneration %}{% else %}{{ message.content }}<|im_end|>{% endif %}{{",
    )
    feature = seqmill.Feature(seqmill.HuggingFaceVocabulary(f"hf://{SMOL}"), chat="m")
    task = records_task(tmp_path / "t.jsonl", [{"m": each} for each in CHATS[:3]], feature)
    ids = tokenized(task)[0].ids["targets"]
    assert ids.to_lists() == theirs.apply_chat_template(CHATS[:3])["input_ids"]
    options = {"chat_template": marked, "return_assistant_tokens_mask": True}
    expected = theirs.apply_chat_template(CHATS[:3], **options)["assistant_masks"]
    assert ids.loss_mask.to_lists() == expected


@pytest.mark.parametrize("kind", [SMOL, "FacebookAI/roberta-base", *SPLIT_PATTERNS])
def test_encoding_word_by_word_changes_no_id(tmp_path, kind):
    is_pattern = kind in SPLIT_PATTERNS
    theirs = tokenizers.Tokenizer.from_pretrained(SMOL if is_pattern else kind)
    if is_pattern:
        steps = tokenizers.pre_tokenizers
        split = steps.Split(tokenizers.Regex(kind), "isolated")
        bytes_ = steps.ByteLevel(add_prefix_space=False, use_regex=False)
        theirs.pre_tokenizer = steps.Sequence([split, bytes_])
        theirs.normalizer = tokenizers.normalizers.NFC()
    theirs.save(str(tmp_path / "own.json"))
    parts = [
        *" " * 6,
        *"\n\t\r\xa0\u3000\u0301é語.,'(",
        "'s",
        "the",
        "A",
        "1",
        "2024",
        "<mask>",
        "<|im_end|>",
    ]
    rng = random.Random(0)
    rows = ["".join(rng.choices(parts, k=rng.randrange(30))) for _ in range(3000)]

    ours = seqmill.HuggingFaceVocabulary(tmp_path / "own.json")
    expected = [each.ids for each in theirs.encode_batch(rows, add_special_tokens=False)]
    assert ours.encode_batch(pa.array(rows)).to_lists() == expected
    assert any(ours._model._word_encoders.values())


def test_a_token_added_to_t5_is_no_sentinel(tmp_path, build):
    theirs = AutoTokenizer.from_pretrained("google-t5/t5-small")
    theirs.add_tokens(["<new>"])
    theirs.save_pretrained(tmp_path / "model")
    ours = seqmill.HuggingFaceVocabulary(tmp_path / "model")
    text = records_task(tmp_path / "t.jsonl", [{"targets": "go now " * 20}], seqmill.Feature(ours))
    features = dict.fromkeys(["inputs", "targets"], seqmill.Feature(ours))
    task = seqmill.Task("t", text.source, features, token_preprocessors=[seqmill.SpanCorruption()])

    (example,) = seqmill.open_cache(build(task)).get_dataset("t", {"inputs": 64, "targets": 64})
    sentinels = [token for token in map(ours.id_to_token, example["inputs"]) if "<" in token]
    assert (ours.encode("<new>"), sentinels) == ([32100], ["<extra_id_0>", "<extra_id_1>", "</s>"])


def test_the_two_releases_of_tokenizers_build_the_same_cache(tmp_path):
    save_model(tmp_path / "model", adds_bos=True)
    records = (json.dumps({"targets": WEB, "m": each}) + "\n" for each in CHATS)
    (tmp_path / "t.jsonl").write_text("".join(records))
    (tmp_path / "spec.yaml").write_text("""
        vocabularies:
          own: {type: huggingface, path: model}
          t5: {type: huggingface, path: "hf://google-t5/t5-small"}
        tasks:
          t:
            source: {type: jsonl, splits: {train: t.jsonl}}
            output_features:
              targets: {vocabulary: t5, special_tokens: text}
              chat: {vocabulary: own, chat: m}
    """)
    assert tokenizers.__version__.startswith("0.")
    build = "import tokenizers as t, seqmill.pipelines as p; assert t.__version__[0] == '1'; "
    build += "p.build('spec.yaml', 'newer')"
    without_overlay = os.environ | {"PYTHONPATH": ""}
    subprocess.run([sys.executable, "-c", build], cwd=tmp_path, env=without_overlay, check=True)

    assert pipelines.build(tmp_path / "spec.yaml", tmp_path / "newer").up_to_date == ["t"]
    pipelines.build(tmp_path / "spec.yaml", tmp_path / "older")
    shard = "t/train.tfrecord-00000-of-00001"
    assert (tmp_path / "older" / shard).read_bytes() == (tmp_path / "newer" / shard).read_bytes()


@pytest.mark.parametrize("project", [".", "./reader"])
def test_each_distribution_resolves_beside_the_current_transformers(request, project):
    """Needs a package index. trl brings transformers in only after tokenizers has been chosen."""

    def transformers_beside(requirements):
        compile_ = [sys.executable, "-m", "uv", "pip", "compile", "--quiet", "--no-annotate", "-"]
        options = {"cwd": request.config.rootpath, "text": True}
        pins = subprocess.check_output(compile_, input=requirements, **options)
        return next(pin for pin in pins.split() if pin.startswith("transformers=="))

    current = transformers_beside("transformers")
    for other in ("transformers", "trl"):
        assert transformers_beside(f"{project}[huggingface]\n{other}") == current
