import re
import shutil
import subprocess
import sys

import pytest
import torch
import transformers

import seqmill
from seqmill import pipelines
from tests.small_models import CHATS, records_task, save_model
from tests.test_docs import BLOCK, ROOT

pytestmark = pytest.mark.full

TINY = {
    "hidden_size": 32,
    "intermediate_size": 64,
    "num_hidden_layers": 2,
    "num_attention_heads": 2,
    "num_key_value_heads": 2,
}
DOCUMENTS = ["the one", "hi there, " * 9, "the end of it", "a"]


@pytest.fixture(scope="module")
def cache(tmp_path_factory):
    folder = tmp_path_factory.mktemp("tasks")
    model = seqmill.HuggingFaceVocabulary(save_model(folder / "model", adds_bos=True))
    text, chat = seqmill.Feature(model), seqmill.Feature(model, chat="m")
    documents = [{"inputs": each[::-1], "targets": each} for each in DOCUMENTS]
    tasks = [
        records_task(folder / "chats.jsonl", [{"m": each} for each in CHATS], chat),
        records_task(folder / "text.jsonl", documents, text),
        records_task(folder / "pairs.jsonl", documents, {"inputs": text, "targets": text}),
    ]
    pipelines.build(tasks, folder / "cache")
    return seqmill.open_cache(folder / "cache")


def total_loss(model, arrays):
    tensors = {name: torch.as_tensor(array) for name, array in arrays.items()}
    with torch.no_grad():
        mean = model.eval()(**tensors, use_cache=False).loss
    return (
        mean.item()
        * (tensors["labels"][:, model.config.is_encoder_decoder is False :] != -100).sum().item()
    )


@pytest.mark.parametrize("task", ["chats", "text"])
@pytest.mark.parametrize("pack", [True, False])
def test_the_loss_of_a_batch_is_that_of_its_examples_one_by_one(cache, task, pack):
    torch.manual_seed(0)
    # With large weights, attention across documents changes the loss by more than rounding.
    config = transformers.LlamaConfig(vocab_size=300, initializer_range=0.5, **TINY)
    model, once = transformers.LlamaForCausalLM(config), {"shuffle": False, "num_epochs": 1}
    converter = seqmill.CausalLMFeatureConverter(pack)
    (batch,) = cache.get_dataset(
        task, {"targets": 256}, feature_converter=converter, batch_size=5, **once
    )

    alone = 0
    for example in cache.get_dataset(task, **once):
        ids = torch.tensor(example["targets"]).long()[None]
        mask = torch.tensor(example.get("targets_loss_mask", True), dtype=torch.bool)
        alone += total_loss(model, {"input_ids": ids, "labels": ids.where(mask, -100)})
    assert total_loss(model, batch) == pytest.approx(alone, rel=1e-5)
    if pack:
        del batch["position_ids"]
        assert total_loss(model, batch) != pytest.approx(alone, rel=1e-4)


@pytest.mark.parametrize("kind", ["t5", "bart"])
def test_encoder_decoders_have_the_loss_of_their_examples_one_by_one(cache, kind):
    sizes = {"d_model": 16, "vocab_size": 300, "pad_token_id": 4, "decoder_start_token_id": 3}
    if kind == "t5":
        config = transformers.T5Config(num_layers=1, d_ff=16, **sizes)
    else:
        config = transformers.BartConfig(encoder_layers=1, decoder_layers=1, init_std=0.5, **sizes)
    model = transformers.AutoModelForSeq2SeqLM.from_config(config)
    options = {"feature_converter": seqmill.Seq2SeqFeatureConverter(), "batch_size": 5}
    (batch,) = cache.get_dataset("pairs", {"inputs": 99, "targets": 99}, num_epochs=1, **options)

    alone = sum(
        total_loss(
            model, {"input_ids": [each["inputs"].tolist()], "labels": [each["targets"].tolist()]}
        )
        for each in cache.get_dataset("pairs", num_epochs=1)
    )
    assert total_loss(model, batch) == pytest.approx(alone, rel=1e-5)


def test_the_readmes_recipes_train_a_model(tmp_path, monkeypatch):
    """As they are written, but with a smaller model of the same kind, and fewer steps."""
    section = re.search(
        r"(?s)### Train a Hugging Face model.*?```py\n.*?```",
        (ROOT / "README.md").read_text("utf-8"),
    )
    (_, name, spec), (_, _, command), (_, _, program) = BLOCK.findall(section[0])
    monkeypatch.chdir(shutil.copytree(ROOT / "examples/demo", tmp_path / "demo"))
    (tmp_path / "demo" / name).write_text(spec, "utf-8")
    subprocess.run([sys.executable, "-m", "seqmill.cli", *command.split()[1:]], check=True)

    def tiny_config(name, load=transformers.AutoConfig.from_pretrained):
        return load(name, head_dim=16, dtype="float32", **TINY)

    def tiny_model(name):
        return transformers.AutoModelForCausalLM.from_config(tiny_config(name))

    def few_steps(folder, max_steps, make=transformers.TrainingArguments):
        fast = {"learning_rate": 0.03, "per_device_train_batch_size": 1, "logging_steps": 1}
        return make(folder, max_steps=4, save_strategy="no", **fast)

    losses = []

    def train(trainer, run=transformers.Trainer.train):
        run(trainer)
        losses.append([entry["loss"] for entry in trainer.state.log_history if "loss" in entry])

    monkeypatch.setattr(transformers.AutoConfig, "from_pretrained", tiny_config)
    monkeypatch.setattr(transformers.AutoModelForCausalLM, "from_pretrained", tiny_model)
    monkeypatch.setattr(sys.modules["transformers"], "TrainingArguments", few_steps)
    monkeypatch.setattr(transformers.Trainer, "train", train)
    exec(program, {})
    assert [each[-1] < each[0] - 0.3 for each in losses] == [True, True], losses
