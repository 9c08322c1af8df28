import numpy as np
import pytest

from seqmill.token_preprocessors import IidDenoising, SpanCorruption, StepContext
from tests.windows import VOCABULARY_SIZE, features, numbered_documents, window

pytestmark = pytest.mark.full

FIRST_SENTINEL = VOCABULARY_SIZE - 100


@pytest.fixture(scope="module")
def t5():
    return pytest.importorskip("t5.data.preprocessors")


@pytest.fixture(scope="module")
def t5_vocabulary():
    import seqio

    return seqio.PassThroughVocabulary(VOCABULARY_SIZE, eos_id=1)


def run(step, documents, lengths):
    context = StepContext(lengths, features())
    step.check(context)
    made = step.apply(window(targets=documents), context, np.random.default_rng(0))
    return list(zip(made["inputs"].to_lists(), made["targets"].to_lists(), strict=True))


def outline(ids):
    return len(ids), [each for each in ids if each >= FIRST_SENTINEL], ids[0] >= FIRST_SENTINEL


@pytest.mark.parametrize(
    ("length", "density", "span"), [(512, 0.15, 3), (1024, 0.15, 3), (64, 0.3, 2), (200, 0.5, 8)]
)
def test_span_corruption_has_the_lengths_and_sentinels_of_t5s(
    t5, t5_vocabulary, length, density, span
):
    import seqio
    import tensorflow as tf

    documents = numbered_documents(np.random.default_rng(0).integers(1, 200, 40))
    lengths = {"inputs": length, "targets": length}
    dataset = tf.data.Dataset.from_tensor_slices({"targets": tf.ragged.constant(documents)})
    t5_features = dict.fromkeys(lengths, seqio.Feature(t5_vocabulary))
    expected = t5.span_corruption(dataset, lengths, t5_features, span, density)

    examples = run(SpanCorruption(density, span), documents, lengths)

    assert [(outline(inputs), outline(targets)) for inputs, targets in examples] == [
        (outline(each["inputs"].tolist()), outline(each["targets"].tolist()))
        for each in expected.as_numpy_iterator()
    ]


def test_short_pieces_have_as_much_noise_and_as_many_spans_as_in_t5(t5):
    sizes = range(1, 120)
    step = SpanCorruption(merge_examples_to_reduce_padding=False)

    examples = run(step, numbered_documents(sizes), {"inputs": 512, "targets": 114})

    for size, (inputs, _) in zip(sizes, examples, strict=True):
        noise = t5.random_spans_noise_mask(size, 0.15, [(0, 1), (2, 3)]).numpy()
        spans = np.count_nonzero(noise[1:] & ~noise[:-1])
        assert (len(inputs), len(outline(inputs)[1])) == (size - noise.sum() + spans, spans)


@pytest.mark.parametrize("step", [SpanCorruption(), IidDenoising(0.4)])
def test_the_same_noise_gives_t5s_inputs_and_targets(t5, t5_vocabulary, step):
    import tensorflow as tf

    for inputs, targets in run(step, numbered_documents([600]), {"inputs": 32, "targets": 64}):
        piece = sorted(each for each in inputs + targets if each < FIRST_SENTINEL)
        arguments = tf.constant(piece), tf.constant(np.isin(piece, targets)), t5_vocabulary, None
        assert inputs == t5.noise_span_to_unique_sentinel(*arguments).numpy().tolist()
        assert targets == t5.nonnoise_span_to_unique_sentinel(*arguments).numpy().tolist()
