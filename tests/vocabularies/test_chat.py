import json

import pyarrow as pa
import pyarrow.parquet
import pytest

import seqmill
from seqmill.errors import DataError, SpecError
from tests.small_models import (
    CALL,
    CHATS,
    TEMPLATES,
    TOOLS,
    chat,
    plain,
    records_task,
    save_model,
    tokenized,
    trained_texts,
    with_marks,
)


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    return seqmill.HuggingFaceVocabulary(save_model(tmp_path_factory.mktemp("model")))


@pytest.fixture
def encode(model, tmp_path):
    def encode(records, vocabulary=model, **options):
        records = [each if isinstance(each, dict) else {"messages": each} for each in records]
        feature = seqmill.Feature(vocabulary, **{"chat": "messages"} | options)
        return tokenized(records_task(tmp_path / "chats.jsonl", records, feature))[0].ids["targets"]

    return encode


def test_the_mask_covers_each_answer_and_its_stop_token(encode, model):
    ids = encode([chat("hi", "the hello", "so?", "no")])
    assert model.spell(ids[0]) == (
        "<|start|>user\nhi<|end|>\n<|start|>assistant\nthe hello<|end|>\n"
        "<|start|>user\nso?<|end|>\n<|start|>assistant\nno<|end|>\n"
    )
    assert trained_texts(model, ids) == [["the hello<|end|>", "no<|end|>"]]


@pytest.mark.parametrize("style", TEMPLATES)
def test_a_template_without_marks_gets_the_mask_that_marks_give(encode, model, style):
    records = [{"messages": each} for each in CHATS] + [{"messages": CHATS[-1], "tools": TOOLS}]
    worked_out, marked = (
        encode(records, chat_template=form(TEMPLATES[style]), tools="tools")
        for form in (plain, with_marks)
    )
    assert worked_out.to_lists() == marked.to_lists()
    found = trained_texts(model, worked_out)
    assert found == trained_texts(model, marked)
    assert [len(row) for row in found] == [1, 2, 2, 3, 3]


@pytest.mark.parametrize("form", [plain, with_marks])
def test_a_header_is_not_trained_where_it_is_split_otherwise_before_a_word(encode, model, form):
    template = form(TEMPLATES["headers"].replace("\n'", "\n\n'"))
    assert len(model.encode("\n\n")) == 1 and len(model.encode("\n\nb")) == 3
    assert trained_texts(model, encode([chat("a", "b")], chat_template=template)) == [["b<|end|>"]]


def test_the_space_between_a_prompt_and_its_answer_is_trained(encode, model):
    template = plain(TEMPLATES["instructions"])
    ids = encode([chat("a", "4", "b", "the")], chat_template=template)
    assert trained_texts(model, ids) == [[" 4 </s>", " the </s>"]]


def test_marks_that_leave_out_the_stop_token_get_it(encode, model):
    template = with_marks(TEMPLATES["headers"].replace("<|end|>]@", "]@<|end|>"))
    assert trained_texts(model, encode([chat("a", "b")], chat_template=template)) == [["b<|end|>"]]


def test_sharegpt_json_text_and_null_keys_give_the_same_ids(encode):
    usual = [*chat("a"), {"role": "assistant", "content": "", "tool_calls": [CALL]}]
    usual += [{"role": "tool", "content": "rain"}, {"role": "assistant", "content": "b"}]
    roles = ["human", "function_call", "observation", "gpt"]
    values = ["a", json.dumps(CALL["function"]), "rain", "b"]
    share_gpt = [{"from": role, "value": value} for role, value in zip(roles, values, strict=True)]
    with_nulls = [{"tool_calls": None, "name": None} | each for each in usual]
    ids = encode([usual, share_gpt, json.dumps(usual), with_nulls])
    assert ids.to_lists() == [ids[0].tolist()] * 4
    assert ids.loss_mask.to_lists() == [ids.loss_mask[0].tolist()] * 4


def test_a_tool_call_from_parquet_has_only_its_own_arguments(encode, model, tmp_path):
    def record(key):
        function = {"name": "f", "arguments": {key: 1}}
        call = {"role": "assistant", "content": "", "tool_calls": [{"function": function}]}
        return {"messages": [*chat("a"), call], "tools": [{"properties": {key: {"type": "int"}}}]}

    records = [record("x"), record("y")]
    pyarrow.parquet.write_table(pa.Table.from_pylist(records), tmp_path / "t.parquet")
    source = seqmill.ParquetDataSource({"train": tmp_path / "t.parquet"})
    feature = seqmill.Feature(model, chat="messages", tools="tools")
    ids = tokenized(seqmill.Task("t", source, {"targets": feature}))[0].ids["targets"]
    assert ids.to_lists() == encode(records, tools="tools").to_lists()


def test_answers_in_a_prompt_or_with_weight_zero_are_not_trained(encode, model):
    opening, answer = chat("a", "b", "c"), chat("", "d")[1:]
    records = [
        {"prompt": opening, "messages": answer},
        {"prompt": opening, "messages": opening + answer},
        {"prompt": opening, "messages": "d"},
        {"prompt": "a", "messages": [opening[1] | {"weight": 0}, opening[2], *answer]},
    ]
    ids = encode(records, prompt="prompt")
    assert ids.to_lists() == encode([opening + answer] * 4).to_lists()
    assert trained_texts(model, ids) == [["d<|end|>"]] * 4


def test_a_chat_without_an_answer_is_dropped_and_counted(model, tmp_path):
    records = [{"m": chat("a")}, {"m": []}, {"m": chat("a", "b")}]
    task = records_task(tmp_path / "t.jsonl", records, seqmill.Feature(model, chat="m"))
    batch, ledger = tokenized(task)
    assert (len(batch.ids["targets"]), ledger.dropped) == (1, {"no trained token in targets": 2})


def test_a_message_that_spells_a_special_token_needs_a_meaning(encode, model):
    chats = [chat("a", "b"), chat("say <|end|>", "<|start|>x")]
    with pytest.raises(DataError, match=r"(?s)line 2.*<\|end\|>.*tokens: text.*tokens: ids"):
        encode(chats)
    as_text, as_ids = encode(chats, special_tokens="text"), encode(chats, special_tokens="ids")
    assert [(ids[1] < 2).sum() for ids in (as_text, as_ids)] == [4, 6]
    for ids in (as_text, as_ids):
        assert trained_texts(model, ids) == [["b<|end|>"], ["<|start|>x<|end|>"]]


def test_any_vocabulary_takes_a_template_from_a_file(encode, tmp_path):
    source = plain(TEMPLATES["instructions"]).replace("{{ bos_token }}", "{{ opener }}")
    (tmp_path / "own.jinja").write_text(source)
    utf8 = seqmill.ByteVocabulary()
    options = {"chat_template": tmp_path / "own.jinja", "chat_variables": {"opener": "#"}}
    ids = encode([chat("a</s>", "b", "c", "d")], utf8, **options)
    assert utf8.spell(ids[0]) == "#[INST] a</s> [/INST] b </s>#[INST] c [/INST] d </s>"
    assert ((ids[0] == 1).sum(), trained_texts(utf8, ids)) == (2, [[" b </s>", " d </s>"]])


@pytest.mark.parametrize(
    ("template", "complaint"),
    [
        ("{{ messages[-1].content }}", "no loss mask can be worked out"),
        ("{% for m in messages | reverse %}{{ m.content }}{% endfor %}", "reorders messages"),
        ("{% for m in messages %}", "not valid Jinja: line 1"),
        ("{{ messages.__class__.__mro__ }}", "unsafe"),
        ("{{ messages.append(1) }}", "unsafe"),
    ],
)
def test_an_unusable_template_is_refused_before_the_build(
    build, model, tmp_path, template, complaint
):
    feature = seqmill.Feature(model, chat="m", chat_template=template)
    with pytest.raises(SpecError, match=complaint):
        build(records_task(tmp_path / "t.jsonl", [{"m": chat("a", "b")}], feature))


@pytest.mark.parametrize(
    ("record", "complaint"),
    [
        ({"mesages": []}, "'messages' is missing"),
        ({"messages": "hello"}, "is not a list of messages"),
        ({"messages": ["hello"]}, "message 1 of 'messages' is not an object"),
        ({"messages": [{"role": "user", "text": "a"}]}, "neither a `content` nor a `value`"),
        ({"messages": [{"role": "assistant", "tool_calls": [CALL], "content": ""}]}, "leaves out"),
        ({"messages": [{"role": "assistant", "tool_calls": [CALL], "content": "a"}]}, "leaves out"),
        ({"messages": chat("a", [{"type": "text", "text": "b"}])}, "a list of parts"),
    ],
)
def test_a_bad_conversation_is_a_bad_record(encode, record, complaint):
    template = "{% for m in messages %}{{ m.role }}: {{ m.content }}</s>{% endfor %}"
    with pytest.raises(DataError, match=f"line 2: .*{complaint}"):
        encode([chat("a", "b"), record], chat_template=template)
