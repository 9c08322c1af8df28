"""Functions on tf.data as steps of seqmill's own tasks."""

import functools
import json

import pytest

import seqmill
from seqmill.errors import JobError
from seqmill.preprocessors import TfData


@pytest.fixture
def tf():
    import tensorflow

    return tensorflow


@pytest.fixture
def t5():
    from t5.data import preprocessors

    return preprocessors


@pytest.fixture
def run(tmp_path, build, stored):
    """Builds a task of lines or of JSON records, and gives its texts and other fields in order."""

    def run(records, *steps, passthrough=None, **options):
        is_text = isinstance(records[0], str)
        path = tmp_path / "data"
        path.write_text("\n".join(records if is_text else map(json.dumps, records)))
        source = seqmill.TextLineDataSource if is_text else seqmill.JsonLinesDataSource
        features = {"targets": seqmill.Feature(seqmill.ByteVocabulary())}
        passthrough = passthrough or {}
        task = seqmill.Task(
            "task", source({"train": path}), features, steps, passthrough=passthrough, shuffle=False
        )
        return [
            (each["targets_pretokenized"], *map(each.get, passthrough))
            for each in stored(build(task, force=True, **options), "task")
        ]

    return run


def test_t5s_steps_are_recognized_and_take_the_bare_line(run, t5):
    steps = [
        functools.partial(t5.parse_tsv, field_names=["en", "de"]),
        functools.partial(t5.translate, source_language="en", target_language="de"),
    ]
    assert run(["house\tHaus"], *steps, passthrough={"inputs": "string"}) == [
        ("Haus", "translate English to German: house")
    ]


@pytest.mark.full
def test_a_list_of_objects_arrives_as_tfds_gives_it(run, t5):
    answers = [{"text": "here", "start": 0}, {"text": "there", "start": 5}]
    record = {"id": "q", "question": "where", "context": "here", "answers": answers}
    found = run([record], t5.squad, passthrough={"answers": "list[string]"})
    assert found == [("here", ["here", "there"])]


def test_filtering_and_multiplying_are_counted(run, tf, counts, tmp_path):
    def words(dataset):
        dataset = dataset.filter(lambda x: x["text"] != "skip").prefetch(2)
        dataset = dataset.map(lambda x: tf.strings.split(x["text"])).unbatch()
        twice = dataset.flat_map(
            lambda word: tf.data.Dataset.from_tensor_slices([word, word + "!"])
        )
        return twice.map(lambda word: {"targets": word})

    expected = [(each,) for each in ("a", "a!", "b", "b!", "c", "c!")]
    assert run(["a b", "skip", "c"], words, unit_bytes=4) == expected
    assert counts(tmp_path / "cache", "task") == (3, 4, {"dropped by words": 1}, 6)


@pytest.mark.full
def test_seeds_follow_the_record_and_the_builds_seed(run, tf):
    import seqio

    @seqio.map_over_dataset(num_seeds=1)
    def draw(line, seed):
        return {"targets": tf.as_string(tf.random.stateless_uniform([], seed), precision=9)}

    step = TfData(lambda ds: draw(ds.map(lambda line: tf.stack([line, line])).unbatch()))
    drawn = run(["same"] * 20, step)
    assert len(set(drawn)) == 40
    assert run(["same"] * 20, step, unit_bytes=16) == drawn
    assert not set(run(["same"] * 20, step, seed=1)) & set(drawn)


@pytest.mark.full
def test_each_record_keeps_its_own_types_and_fields(run, tf):
    def describe(ds):
        return ds.map(lambda x: {"targets": " ".join(f"{k}:{x[k].dtype.name}" for k in sorted(x))})

    records = [{"a": 1, "b": "x"}, {"a": 2.5, "b": None}, {"a": 3, "b": "y"}, {"a": [True]}]
    expected = ["a:int64 b:string", "a:float32", "a:int64 b:string", "a:bool"]
    assert run(records, describe) == [(each,) for each in expected]


@pytest.mark.full
def test_columns_hides_the_other_fields_and_keeps_them(run):
    step = TfData(lambda ds: ds.map(lambda x: {"targets": x["a"]}), columns=["a"])
    records = [{"a": "x", "id": 7, "odd": [1, None, "two"]}]
    assert run(records, step, passthrough={"id": "int64"}) == [("x", 7)]


@pytest.mark.parametrize(
    ("body", "reason"),
    [
        ("ds.take(1)", "uses `take`"),
        ("ds.shuffle(2)", "uses `shuffle`"),
        ("ds.padded_batch(2).unbatch()", "uses `padded_batch`"),
        ("ds.enumerate().map(lambda _, x: x)", "uses `zip` or `enumerate`"),
        ("ds.filter(lambda _: tf.random.uniform([]) < 0.5)", "draws random .* RandomUniform"),
        ("tf.data.Dataset.from_tensor_slices(list(ds))", "reads the dataset"),
    ],
)
def test_work_across_rows_is_refused_by_name(body, reason, run, tf):
    step = eval(f"lambda ds: {body}", {"tf": tf})
    step.__name__ = "mine"
    with pytest.raises(JobError, match=f"function mine {reason}"):
        run(["a", "b"], step)


@pytest.mark.full
def test_workers_get_gin_bindings(run, tf, t5):
    import gin

    def cut(dataset):
        pairs = dataset.map(lambda line: {"targets": tf.strings.split(line)})
        pieces = t5.split_tokens(pairs)
        return pieces.map(lambda x: {"targets": tf.strings.reduce_join(x["targets"])})

    gin.parse_config("split_tokens.max_tokens_per_segment = 2")
    try:
        assert run(["a b c"], cut, workers=2) == [("ab",), ("c",)]
        versions = TfData(cut).library_versions
        gin.parse_config("split_tokens.max_tokens_per_segment = 1")
        assert TfData(cut).library_versions != versions
    finally:
        gin.clear_config()


def test_an_error_names_the_line(run, t5):
    with pytest.raises(JobError, match=r"data line 3: preprocess_tsv raised .*Expect 2 fields"):
        run(["a\tb", "c\td", "e", "f\tg"], t5.preprocess_tsv)


def test_a_missing_field_names_the_line(run):
    step = TfData(lambda ds: ds.map(lambda x: {"targets": x["a"]}))
    with pytest.raises(JobError, match=r"data line 2: given the fields b, .*KeyError: 'a'"):
        run([{"a": "x"}, {"b": "y"}], step)


@pytest.mark.full
def test_python_calls_run_and_ignored_errors_are_counted(run, tf, counts, tmp_path):
    def doubled(dataset):
        numbers = dataset.map(tf.strings.to_number).ignore_errors()
        texts = numbers.map(lambda x: tf.py_function(lambda y: f"{2 * y:g}", [x], tf.string))
        return texts.map(lambda text: {"targets": tf.reshape(text, [])})

    assert run(["1", "two", "3"], doubled) == [("2",), ("6",)]
    assert counts(tmp_path / "cache", "task") == (3, 0, {"dropped by doubled": 1}, 2)
