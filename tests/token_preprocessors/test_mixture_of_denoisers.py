import collections
import random

import pytest

import seqmill
from seqmill import pipelines
from seqmill.errors import SpecError

SPEC = """
vocabularies: {bytes: {type: bytes, extra_ids: 100}}
tasks:
  ul2:
    source: {type: text, splits: {train: text.txt}}
    preprocessors: [{rekey: {targets: text}}]
    output_features: {inputs: bytes, targets: bytes}
    token_preprocessors:
      - mixture_of_denoisers:
          - {objective: span_corruption, rate: 2, mode: R}
          - {objective: span_corruption, mode: XX, noise_density: 0.5, mean_noise_span_length: 8}
          - {objective: prefix_lm, rate: 5, mode: S}
"""
LENGTHS = {"inputs": 64, "targets": 80}
BYTES = seqmill.ByteVocabulary(100)
FIRST_SENTINEL = BYTES.vocab_size - 100


@pytest.fixture(scope="module")
def cache(tmp_path_factory):
    folder, rng = tmp_path_factory.mktemp("ul2"), random.Random(0)
    lines = ["".join(rng.choices("abcdefgh", k=rng.randint(20, 900))) + "." for _ in range(300)]
    (folder / "text.txt").write_text("\n".join(lines))
    (folder / "spec.yaml").write_text(SPEC)
    pipelines.build(folder / "spec.yaml", folder / "cache")
    return folder / "cache"


@pytest.fixture(scope="module")
def by_mode(cache):
    """The text of each example's two sides, without its mode, and then their lengths."""
    found = collections.defaultdict(list)
    for example in seqmill.open_cache(cache).get_dataset("ul2", LENGTHS):
        inputs, targets = (BYTES.decode(example[n][example[n] < FIRST_SENTINEL]) for n in LENGTHS)
        text = inputs.lstrip("RXS")
        found[inputs.removesuffix(text)].append(
            (text, targets, *(len(example[n]) for n in LENGTHS))
        )
    return found


def test_objectives_deliver_examples_at_their_rates(by_mode):
    total = sum(map(len, by_mode.values()))
    shares = {mode: len(examples) / total for mode, examples in by_mode.items()}
    assert shares == pytest.approx({"R": 2 / 8, "XX": 1 / 8, "S": 5 / 8}, abs=0.03)


def test_every_token_of_the_one_copy_comes_once(by_mode, cache):
    text = "".join(each[0] + each[1] for examples in by_mode.values() for each in examples)
    assert sorted(text) == sorted(cache.with_name("text.txt").read_text().replace("\n", ""))


@pytest.mark.parametrize(("mode", "noise"), [("R", 0.15), ("XX", 0.5)])
def test_each_objective_has_its_own_noise_and_fills_the_inputs(mode, noise, by_mode):
    kept, hidden = (sum(len(each[side]) for each in by_mode[mode]) for side in (0, 1))
    assert hidden / (kept + hidden) == pytest.approx(noise, abs=0.02)
    assert collections.Counter(each[2] for each in by_mode[mode]).most_common(1)[0][0] == 64


def test_a_prefix_is_continued_from_its_own_document(by_mode):
    assert not [each for each in by_mode["S"] if "." in (each[0] + each[1])[:-1]]


def test_targets_that_one_objective_would_overflow_are_refused(cache):
    with pytest.raises(SpecError, match=r"denoiser 2.* Ask for longer targets"):
        seqmill.open_cache(cache).get_dataset("ul2", {"inputs": 64, "targets": 30})


def test_a_mode_is_a_token_or_else_text_and_never_unknown():
    tokens = ["<pad>", "</s>", "<unk>", "[NLU]", "a", "b"]
    vocabulary = seqmill.TokenListVocabulary(tokens=tokens, unknown_token="<unk>")

    def first_ids(mode):
        step = seqmill.MixtureOfDenoisers([seqmill.Denoiser("prefix_lm", mode=mode)])
        source = seqmill.FunctionDataSource(
            lambda split: [{"targets": "b b"}], ["train"], version="1"
        )
        features = dict.fromkeys(LENGTHS, seqmill.Feature(vocabulary))
        task = seqmill.Task("t", source, features, token_preprocessors=[step])
        (example,) = task.get_dataset(LENGTHS)
        return example["inputs"][:-2].tolist()

    assert [first_ids(mode) for mode in ("[NLU]", "a a", [4, 3], ())] == [[3], [4, 4], [4, 3], []]
    with pytest.raises(SpecError, match=r"cannot spell the mode '\[S2S\]'"):
        first_ids("[S2S]")
