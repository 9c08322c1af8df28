import numpy as np
import pytest

import seqmill
from seqmill.errors import SeqmillError

SPEC = """
vocabularies: {bytes: {type: bytes, extra_ids: 100}}
tasks:
  text:
    source: {type: text, splits: {train: text.txt}}
    shuffle: false
    preprocessors: [rekey: {targets: text}]
    token_preprocessors: [STEP]
    output_features: {inputs: {vocabulary: bytes, required: false}, targets: bytes}
"""
LINES = [f"line number {number} of the text" for number in range(50)]
LENGTHS = {"inputs": 16, "targets": 16}
BYTES = seqmill.ByteVocabulary(extra_ids=100)
FIRST_SENTINEL = BYTES.vocab_size - 100


@pytest.fixture
def spec(tmp_path):
    def write(step):
        (tmp_path / "text.txt").write_text("\n".join(LINES))
        (tmp_path / "spec.yaml").write_text(SPEC.replace("STEP", step))
        return tmp_path / "spec.yaml"

    return write


def test_span_corruption_needs_only_the_cache_and_is_fresh_in_each_epoch(build, spec):
    cache = seqmill.open_cache(build(spec("span_corruption: {noise_density: 0.3}")))

    examples = list(
        cache.get_dataset("text", {"inputs": 64, "targets": 64}, shuffle=False, num_epochs=2)
    )

    restored, hidden = [], []
    for example in examples:
        assert example["inputs"][-1] == example["targets"][-1] == 1
        targets = example["targets"][:-1]
        spans = {
            s[0]: s[1:] for s in np.split(targets, np.flatnonzero(targets >= FIRST_SENTINEL)[1:])
        }
        for token in example["inputs"][:-1]:
            restored += list(spans.get(token, [token]))
            hidden += [token in spans] * len(spans.get(token, [token]))
    assert BYTES.decode(restored) == "".join(LINES) * 2
    assert hidden[: len(hidden) // 2] != hidden[len(hidden) // 2 :]


def test_concatenated_text_has_eos_only_between_documents(build, spec):
    cache = seqmill.open_cache(build(spec("concatenate_and_split")))

    rows = [
        each["targets"].tolist()
        for each in cache.get_dataset("text", {"targets": 16}, shuffle=False)
    ]

    stream = [token for line in LINES for token in [*BYTES.encode(line), 1]]
    assert rows == [stream[start : start + 16] for start in range(0, len(stream), 16)]


def test_a_users_function_runs_only_when_the_spec_is_given(build, spec, tmp_path):
    (tmp_path / "steps.py").write_text(
        "def first_word(example):\n    return {'inputs': example['targets'][:4]}\n"
    )
    path = spec("map_tokens: {function: 'steps.py:first_word', makes: inputs}")
    cache = build(path)

    examples = seqmill.open_cache(cache, spec=path).get_dataset("text")

    assert [BYTES.decode(example["inputs"]) for example in examples] == ["line"] * len(LINES)
    with pytest.raises(SeqmillError, match="first_word"):
        seqmill.open_cache(cache).get_dataset("text")


def test_a_feature_made_from_concatenated_text_gets_no_eos_of_its_own(build, spec, tmp_path):
    (tmp_path / "steps.py").write_text("def copy(example): return {'inputs': example['targets']}")
    path = spec("concatenate_and_split, map_tokens: {function: 'steps.py:copy', makes: inputs}")
    rows = list(seqmill.open_cache(build(path), path).get_dataset("text", LENGTHS))
    assert [each["inputs"].tolist() for each in rows] == [each["targets"].tolist() for each in rows]
    assert sum(len(each["inputs"]) for each in rows) == sum(len(line) + 1 for line in LINES)


def test_a_step_that_would_drop_stored_ids_is_refused(build, spec):
    path = spec("concatenate_and_split")
    path.write_text(path.read_text().replace("{targets: text}", "{targets: text, inputs: text}"))
    with pytest.raises(SeqmillError, match="would drop the stored ids of 'inputs'"):
        seqmill.open_cache(build(path)).get_dataset("text", LENGTHS)


def test_a_prefix_that_needs_columns_that_are_gone_is_refused(spec):
    path = spec("span_corruption")
    path.write_text(path.read_text().replace("required: false", "prefix_token: '{text}'"))
    with pytest.raises(SeqmillError, match="'inputs' is made at read time"):
        seqmill.load_spec(path)
