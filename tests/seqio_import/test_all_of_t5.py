"""Every task and mixture of the installed t5 package, against seqio, on generated data."""

import collections
import contextlib
import itertools
import shutil
import statistics

import numpy as np
import pytest

import seqmill
from seqmill import pipelines
from tests.seqio_import.test_against_seqio import bag

pytestmark = [
    pytest.mark.full,
    pytest.mark.filterwarnings("ignore::seqmill.TrimmingWarning", "ignore:gin binds no objective"),
]

LENGTHS = {"inputs": 64, "targets": 40}
SIZE = 260  # of the vocabulary, whose last 100 ids are sentinels
DRAWN = 1000  # from each mixture
OBJECTIVES = ["c4_v220_span_corruption", "c4_v220_iid_denoising", "c4_v220_prefix_lm"]
PACKED = [
    "c4_prefix_lm_objective_encoder_decoder_architecture",
    "c4_prefix_lm_objective_decoder_architecture",
]
COMPARED_APART = {*OBJECTIVES, *PACKED, "c4_v220_full_lm", "trivia_qa_v010"}

Project = collections.namedtuple("Project", "module cache data tasks mixtures")


@pytest.fixture(scope="module")
def t5(module, tmp_path_factory):
    import seqio

    from tests.seqio_import.tfds_data import write_t5_project

    folder = tmp_path_factory.mktemp("t5")
    path, registered = write_t5_project(folder, module.with_name("bpe.model"))
    tasks = {each.name: each for each in registered if isinstance(each, seqio.Task)}
    mixtures = {each.name: each for each in registered if isinstance(each, seqio.Mixture)}
    pipelines.build(path, folder / "cache", workers=1)
    seqio.set_global_cache_dirs([str(folder / "cache")])
    yield Project(path, folder / "cache", folder / "tfds", tasks, mixtures)
    seqio.set_global_cache_dirs([])
    seqio.set_tfds_data_dir_override(None)


@pytest.fixture(scope="module")
def opened(t5):
    return seqmill.open_cache(t5.cache, t5.module)


@pytest.fixture(scope="module")
def seqios(t5):
    """One split of each task without randomness, `train` if it has that, and its examples."""
    return {
        name: (split, bag(in_seqio(task, LENGTHS, split), LENGTHS))
        for name, task in t5.tasks.items()
        if name not in COMPARED_APART
        for split in ["train" if "train" in task.splits else min(task.splits)]
    }


def in_seqio(task, lengths, split="train", **options):
    """From the source, so that the build is compared too."""
    return list(task.get_dataset(lengths, split, shuffle=False, **options).as_numpy_iterator())


def scored_in_seqio(task, split="validation"):
    """Predictions that are right for two examples in three, and the task's metrics for them."""
    examples = in_seqio(task, None, split)
    right = [example["targets_pretokenized"].decode() for example in examples]
    predictions = [text if number % 3 else "a cat" for number, text in enumerate(right)]
    sides = [
        [
            task.postprocess_fn(text, example=example, is_target=texts is right)
            for text, example in zip(texts, examples, strict=True)
        ]
        for texts in (right, predictions)
    ]
    return predictions, {k: v for metric in task.metric_fns for k, v in metric(*sides).items()}


def measures(examples):
    """The mean length and number of sentinels of each side."""
    return [
        statistics.mean(measure(example[name]) for example in examples)
        for name in LENGTHS
        for measure in (len, lambda ids: int(np.sum(ids >= SIZE - 100)))
    ]


@contextlib.contextmanager
def gin_file(name):
    import gin
    import t5

    with gin.config.config_scope(None):
        gin.add_config_file_search_path(f"{t5.__path__[0]}/models/gin")
        gin.parse_config_file(f"objectives/{name}.gin", skip_unknown=True)
    try:
        yield gin
    finally:
        gin.clear_config()


def test_all_are_built(t5, opened):
    assert (len(t5.tasks), len(t5.mixtures)) == (60, 20)
    assert (opened.task_names(), opened.mixture_names()) == (sorted(t5.tasks), sorted(t5.mixtures))


def test_tasks_without_randomness_equal_seqios(opened, seqios):
    assert len(seqios) == 60 - len(COMPARED_APART)
    for name, (split, expected) in seqios.items():
        assert expected, name
        assert bag(opened.get_dataset(name, LENGTHS, split), LENGTHS) == expected, name


@pytest.mark.parametrize("name", OBJECTIVES)
def test_objectives_need_no_module_and_are_alike_in_lengths_and_noise(name, t5):
    lengths = {"inputs": 64, "targets": 64}
    expected = in_seqio(t5.tasks[name], lengths, num_epochs=10, seed=0)
    found = list(seqmill.open_cache(t5.cache).get_dataset(name, lengths, num_epochs=10))
    assert len(found) == pytest.approx(len(expected), rel=0.03)
    assert measures(found) == pytest.approx(measures(expected), rel=0.08)


@pytest.mark.parametrize(
    ("file", "step"),
    [
        ("span_3_15_u_u", "span_corruption"),
        ("span_10_15_u_u", "span_corruption"),
        ("iid_15_u_u", "iid_denoising"),
        ("prefix_lm", "prefix_lm"),
        ("iid_15_d_d", "unsupervised, append_eos_after_trim"),
    ],
)
def test_unsupervised_follows_the_readers_gin_bindings(file, step, t5, opened):
    name, lengths = "c4_v020_unsupervised", {"inputs": 128, "targets": 128}
    with gin_file(file) as gin:
        gin.parse_config("inputs_length = 128")
        assert [each.name for each in opened.manifest(name).token_preprocessors] == [step]
        expected = in_seqio(t5.tasks[name], lengths, num_epochs=20, seed=0)
        found = list(opened.get_dataset(name, lengths, num_epochs=20))
    assert len(found) == pytest.approx(len(expected), rel=0.03)
    assert measures(found) == pytest.approx(measures(expected), rel=0.08)


def test_full_lm_gives_seqios_rows(t5):
    name, lengths = "c4_v220_full_lm", {"targets": 64}
    found = seqmill.open_cache(t5.cache).get_dataset(name, lengths, "validation", shuffle=False)
    expected = in_seqio(t5.tasks[name], lengths, "validation")
    assert bag(found, lengths) == bag(expected, lengths)


@pytest.mark.parametrize("name", PACKED)
@pytest.mark.parametrize("length", [62, 64])
def test_packed_prefix_lm_holds_every_token_once(name, length, t5, opened):
    lengths = dict.fromkeys(t5.tasks[name].output_features, length)
    expected = next(t5.tasks[name].get_dataset(lengths, shuffle=False).as_numpy_iterator())
    found = list(opened.get_dataset(name, lengths))
    assert {len(example[key]) for example in found for key in expected} == {length}
    sides = expected.keys() & {"encoder_input_tokens", "decoder_target_tokens"}
    tokens = np.concatenate([example[key] for example in found for key in sides])
    documents = in_seqio(t5.tasks["c4_v220_full_lm"], {"targets": 64})
    assert sorted(tokens[tokens > 0]) == sorted(np.concatenate([x["targets"] for x in documents]))


def test_trivia_qa_is_cut_around_its_answer(t5, opened):
    expected = in_seqio(t5.tasks["trivia_qa_v010"], LENGTHS)
    found = list(opened.get_dataset("trivia_qa_v010", LENGTHS))
    assert sorted(len(x["inputs"]) for x in found) == sorted(len(x["inputs"]) for x in expected)
    decode = opened.vocabulary("trivia_qa_v010").decode
    assert sum("zebra" in decode(example["inputs"]) for example in found) > 0.8 * len(found)


def test_mixtures_draw_their_tasks_examples_at_seqios_rates(t5, opened, seqios):
    for name, mixture in t5.mixtures.items():
        tasks = [task for task in mixture.tasks if "train" in task.splits]
        total = sum(mixture.get_rate(task) for task in tasks)
        expected = {task.name: mixture.get_rate(task) / total for task in tasks}
        shares = {each.task: each.example_share for each in opened.shares(name) if each.has_split}
        assert shares == pytest.approx(expected), name

        dataset, drawn = opened.get_dataset(name, LENGTHS, task_ids=True), collections.Counter()
        for example in itertools.islice(dataset, DRAWN):
            drawn[task := dataset.task_names[example["task_id"]]] += 1
            assert task in COMPARED_APART or bag([example], LENGTHS) <= seqios[task][1], name
        found = {task: drawn[task] / DRAWN for task in expected}
        assert found == pytest.approx(expected, abs=0.01), name


def test_en_mix_gives_batches_in_which_the_bound_objective_has_hidden_spans(opened):
    converter = seqmill.EncDecFeatureConverter(pack=False)
    with gin_file("span_3_15_u_u") as gin:
        gin.parse_config("inputs_length = 64")
        dataset = opened.get_dataset(
            "en_mix", LENGTHS, feature_converter=converter, batch_size=32, task_ids=True
        )
        batch = next(iter(dataset))
    has_objective = batch["task_id"].reshape(32, -1)[:, 0] == dataset.task_names.index(
        "c4_v020_unsupervised"
    )
    assert set(batch["decoder_target_tokens"][has_objective, 0]) == {SIZE - 1}


def test_a_mixture_is_scored_with_t5s_own_metrics(t5, opened):
    mixture = seqmill.load_spec(t5.module).get("super_glue_v102_proportional_sentinel")
    scored = [
        name
        for name in mixture.rates
        if "validation" in t5.tasks[name].splits and t5.tasks[name].metric_fns
    ]
    expected = {name: scored_in_seqio(t5.tasks[name]) for name in scored}
    metrics = mixture.evaluate({name: each[0] for name, each in expected.items()}, cache=opened)
    assert metrics == {name: pytest.approx(each[1]) for name, each in expected.items()}
    assert 0 < metrics["super_glue_boolq_v102_1_sentinel"]["accuracy"] < 100


def test_with_nothing_to_do_a_build_opens_no_source_and_changes_no_file(t5, monkeypatch):
    import seqio

    before = {path: path.read_bytes() for path in t5.cache.rglob("manifest.json")}
    monkeypatch.delattr(seqio.TfdsDataSource, "get_dataset")
    assert len(pipelines.build(t5.module, t5.cache).up_to_date) == 60
    assert {path: path.read_bytes() for path in before} == before


def test_missing_data_fails_only_the_build_of_its_own_tasks(t5, monkeypatch, tmp_path):
    import seqio

    monkeypatch.setattr(seqio.utils.LazyTfdsLoader, "_MEMOIZED_BUILDERS", {})
    shutil.move(t5.data / "squad", tmp_path)
    try:
        examples = seqmill.open_cache(t5.cache, t5.module).get_dataset("squad_v010", LENGTHS)
        assert (len(list(examples)), seqio.utils.LazyTfdsLoader._MEMOIZED_BUILDERS) == (12, {})
        with pytest.raises(pipelines.TasksFailed, match="task squad_v010: its source") as failure:
            pipelines.build(t5.module, tmp_path / "new", only=["squad_v010", "glue_cola_v002"])
    finally:
        shutil.move(tmp_path / "squad", t5.data)
    result = failure.value.result
    assert (result.built, list(result.failed)) == (["glue_cola_v002"], ["squad_v010"])
