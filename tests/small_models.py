"""A tiny Hugging Face model's folder, chat templates in the styles of real ones, and chats."""

import itertools
import json

import seqmill
from seqmill.inspecting import samples

SPECIAL = ["<|end|>", "<|start|>", "<s>", "</s>", "<pad>", "<|user|>", "<|assistant|>", "<|call|>"]
END, START, BOS, EOS, PAD = range(5)

_CALLS = "{% for call in m.tool_calls or [] %}{{ call.function | tojson }}{% endfor %}"
_TOOLS = "{% if tools %}<|start|>tools\n{{ tools | tojson }}<|end|>{% endif %}"
# Each has @[ and ]@ where generation marks would be. `plain` and `with_marks` replace those.
TEMPLATES = {
    "headers": _TOOLS
    + "{% for m in messages %}<|start|>{{ m.role + '\n' }}{% if m.role == 'assistant' %}"
    "@[{{ m.content }}" + _CALLS + "<|end|>]@{% else %}{{ m.content }}<|end|>{% endif %}"
    "{{ '\n' }}{% endfor %}{% if add_generation_prompt %}{{ '<|start|>assistant\n' }}{% endif %}",
    "instructions": "{% for m in messages %}{% if m.role == 'assistant' %}"
    "@[{{ ' ' + m.content | trim }}" + _CALLS + " {{ eos_token }}]@"
    "{% else %}{{ bos_token }}[INST] {{ m.content | trim }} [/INST]{% endif %}{% endfor %}",
    "final EOS": "{% for m in messages %}{% if m.role == 'assistant' %}<|assistant|>"
    "@[{{ m.content }}" + _CALLS + "<|end|>{% if loop.last %}{{ eos_token }}{% endif %}]@"
    "{% else %}<|user|>{{ m.content }}<|end|>{% endif %}{% endfor %}"
    "{% if add_generation_prompt %}<|assistant|>"
    "{% elif messages[-1].role != 'assistant' %}{{ eos_token }}{% endif %}",
    "last reasoning only": "{% for m in messages %}{% if m.role == 'assistant' %}<|assistant|>"
    "@[{% if loop.last and m.reasoning_content %}<think>{{ m.reasoning_content }}</think>"
    "{% endif %}{{ m.content }}" + _CALLS + "{{ '<|call|>' if m.tool_calls else '<|end|>' }}]@"
    "{% else %}<|user|>{{ m.content }}{% endif %}{% endfor %}"
    "{% if add_generation_prompt %}<|assistant|><think>{% endif %}",
    "another last stop": "{% for m in messages %}{% if m.role == 'assistant' %}<|assistant|>"
    "@[{{ m.content }}" + _CALLS + "{{ eos_token if loop.last else '<|end|>' }}]@"
    "{% else %}<|user|>{{ m.content }}<|end|>{% endif %}{% endfor %}"
    "{% if add_generation_prompt %}<|assistant|>{% endif %}",
    "no prompt, capitals": "{% for m in messages %}{{ m.role }}: {% if m.role == 'assistant' %}"
    "@[{{ m.content | upper }}" + _CALLS + "</s>]@{% else %}{{ m.content + '\n' }}{% endif %}"
    "{% endfor %}",
}


def plain(template):
    return template.replace("@[", "").replace("]@", "")


def with_marks(template):
    return template.replace("@[", "{% generation %}").replace("]@", "{% endgeneration %}")


def chat(*contents):
    """The user and the assistant take turns."""
    roles = itertools.cycle(["user", "assistant"])
    return [{"role": next(roles), "content": content} for content in contents]


CALL = {"type": "function", "function": {"name": "weather", "arguments": {"city": "Köln <1>"}}}
TOOLS = [{"type": "function", "function": {"name": "weather", "description": "Today's <sky>"}}]
CHATS = [
    chat("hi", "the hello"),
    [{"role": "system", "content": "Be brief."}, *chat("the", "the", "日本語?", " the 😀\n")],
    chat("assistant", "", "\n\nthe", "\nthe end.", "and then?"),
    [
        *chat("weather?"),
        {"role": "assistant", "content": "", "tool_calls": [CALL]},
        {"role": "tool", "content": "rain"},
        {"role": "assistant", "content": "the rain", "reasoning_content": "so"},
        *chat("thanks"),
        {"role": "assistant", "content": "ok", "reasoning_content": "hm"},
    ],
]


def save_model(folder, *, adds_bos=False, **config):
    """A byte-level BPE with a few merges. `config` goes into its tokenizer_config.json."""
    visible = [chr(byte) for byte in range(256) if chr(byte).isprintable() and byte != 32]
    merges = ["t h", "th e", "Ġ the", "Ċ Ċ", "Ġ T", "h i"]
    pieces = [*SPECIAL, *visible, *map(chr, range(0x100, 0x144))]
    pieces += [merge.replace(" ", "") for merge in merges]
    flags = dict.fromkeys(["single_word", "lstrip", "rstrip", "normalized"], False)
    byte_level = {"type": "ByteLevel", "add_prefix_space": False, "trim_offsets": False}
    text = {"Sequence": {"id": "A", "type_id": 0}}
    with_bos = {
        "type": "TemplateProcessing",
        "single": [{"SpecialToken": {"id": "<s>", "type_id": 0}}, text],
        "pair": [text, {"Sequence": {"id": "B", "type_id": 0}}],
        "special_tokens": {"<s>": {"id": "<s>", "ids": [BOS], "tokens": ["<s>"]}},
    }
    tokenizer = {
        "version": "1.0",
        "added_tokens": [
            {"id": id_, "content": token, "special": True, **flags}
            for id_, token in enumerate(SPECIAL)
        ],
        "pre_tokenizer": byte_level,
        "decoder": byte_level,
        "post_processor": with_bos if adds_bos else None,
        "model": {"type": "BPE", "vocab": dict(zip(pieces, itertools.count())), "merges": merges},
    }
    roles = {"bos_token": "<s>", "eos_token": "</s>", "pad_token": "<pad>"}
    config = {**roles, "chat_template": plain(TEMPLATES["headers"]), **config}
    folder.mkdir(exist_ok=True)
    (folder / "tokenizer.json").write_text(json.dumps(tokenizer), "utf-8")
    (folder / "tokenizer_config.json").write_text(json.dumps(config), "utf-8")
    return folder


def records_task(path, records, features, steps=(), **source_options):
    """A task of these records, named after its file. A single feature is called `targets`."""
    path.write_text("".join(json.dumps(record) + "\n" for record in records), "utf-8")
    source = seqmill.JsonLinesDataSource({"train": path}, **source_options)
    features = features if isinstance(features, dict) else {"targets": features}
    return seqmill.Task(path.stem, source, features, steps, shuffle=False)


def tokenized(task):
    """The ids of `targets` as a build would store them, and the ledger."""
    from seqmill.building.unit_runner import UnitRunner, all_pieces, list_split, located_errors

    split = list_split(task, "train")
    runner = UnitRunner(task, split, 0)
    with located_errors(task, split):
        (batch,) = runner.tokenized(all_pieces(task, split))
    return batch, runner.ledger


def trained_texts(vocabulary, ids):
    """For each row, the text of each run of trained ids."""
    return [
        samples.trained_texts(vocabulary, row, mask)
        for row, mask in zip(ids.to_lists(), ids.loss_mask.to_lists(), strict=True)
    ]
