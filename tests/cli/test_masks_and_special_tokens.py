import json

from tests.small_models import chat, save_model

SPEC = """
vocabularies: {own: {type: huggingface, path: model}}
tasks:
  t:
    source: {type: jsonl, splits: {train: t.jsonl}}
    preprocessors: [{template: {joined: "{a}</s>{a}"}}]
    output_features:
      joined: {vocabulary: own, special_tokens: text}
      targets: {vocabulary: own, chat: m}
"""


def test_preview_and_samples_show_what_is_trained_and_what_follows_an_eos(cli, tmp_path):
    save_model(tmp_path / "model", adds_bos=True)
    (tmp_path / "t.jsonl").write_text(json.dumps({"a": "x</s>", "m": chat("a", "b", "c", "d")}))
    (spec := tmp_path / "spec.yaml").write_text(SPEC)

    preview = cli("preview", spec, "t", "--lengths", "targets=30,joined=30").output
    stored, as_read = preview.split("As read")
    assert "joined: 'x</s></s>x</s>'" in stored
    assert "4 trained on" in stored
    assert (stored.count("trained on: '"), as_read.count("trained on: 'b<|end|>'")) == (2, 1)
    assert "'d<|end|>'" not in as_read

    cli("build", spec, "--cache", tmp_path / "cache", "--workers", 1)
    shown = cli("show", tmp_path / "cache", "--samples", 1).output
    assert "joined: 'x</s></s>x</s>'" in shown
    assert "trained in targets: ['b<|end|>', 'd<|end|>']" in shown
