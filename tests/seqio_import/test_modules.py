"""Loading, rebuilding and refusing seqio modules."""

import subprocess
import sys
from pathlib import Path

import pytest

import seqmill
from seqmill import pipelines
from seqmill.errors import JobError, SpecError
from tests.small_tasks import BYTES

pytestmark = pytest.mark.full

SHOUT = """
@seqio.map_over_dataset
def shout(example, suffix):
    if tf.strings.length(example["inputs"]) > 0:
        example["inputs"] += MARK + suffix
    return example

MARK = "!"
add([t5.preprocess_tsv, functools.partial(shout, suffix="?")])
"""
FUNCTION_SOURCE = """
def read(split, shuffle_files):
    return tf.data.Dataset.from_generator(
        lambda: (line.strip() for line in open(PATH)), output_signature=tf.TensorSpec([], tf.string)
    )

source = seqio.FunctionDataSource(read, ["train"])
add([t5.preprocess_tsv], source, "function", shuffle_buffer_size=None)
"""
GIN = """
import gin
gin.parse_config("reduce_concat_tokens.batch_size = 1")
steps = [t5.preprocess_tsv, seqio.preprocessors.tokenize, t5.reduce_concat_tokens]
source = seqio.TextLineDataSource(dict(train=PATH))
seqio.TaskRegistry.add("gin", source, dict(targets=FEATURES["targets"]), steps)
"""
GIN_FUNCTION = """
import gin

def mark(tokens, noise_mask, vocabulary, seeds):
    return tf.constant([7])

{binding}
gin.parse_config("denoise.noise_density = 0.0")
denoise = functools.partial(t5.denoise, noise_mask_fn=t5.iid_noise_mask)
steps = [t5.preprocess_tsv, seqio.preprocessors.tokenize, denoise]
seqio.TaskRegistry.add("task", seqio.TextLineDataSource(dict(train=PATH)), FEATURES, steps)
"""


def inputs(stored, cache, task="task"):
    return sorted(example["inputs_pretokenized"] for example in stored(cache, task))


def edit(module, old, new):
    module.write_text(module.read_text().replace(old, new))


def test_other_python_specs_import_neither_seqio_nor_tensorflow(tmp_path):
    (tmp_path / "spec.py").write_text(
        "import seqmill\n"
        "source = seqmill.TextLineDataSource({'train': __file__})\n"
        "features = {'text': seqmill.Feature(seqmill.ByteVocabulary())}\n"
        "seqmill.TaskRegistry.add('task', source, features, [lambda example: example])\n"
    )
    code = "import seqmill, sys; seqmill.load_spec('spec.py'); print(*sys.modules)"
    imported = subprocess.check_output([sys.executable, "-c", code], cwd=tmp_path, text=True)
    assert not {"seqio", "tensorflow"} & set(imported.split())


def test_the_example_builds(build, counts):
    cache = build(Path(__file__).parents[2] / "examples/seqio_module/tasks.py")
    assert counts(cache, "de_en") == (108, 0, {}, 108)
    assert [each.example_share for each in seqmill.open_cache(cache).shares("both")] == [0.5, 0.5]


def test_loading_leaves_seqios_registry_as_it_was(module, in_seqio, tmp_path):
    seqio = in_seqio(tmp_path)
    before = seqio.TaskRegistry.get("translation")
    names = [list(seqmill.load_spec(module).tasks) for _ in range(2)]
    assert names == [list(seqio.TaskRegistry.names())] * 2
    assert seqio.TaskRegistry.get("translation") is before


@pytest.mark.parametrize(
    ("old", "new", "first"),
    [("+= MARK +", "= MARK +", "!?"), ('MARK = "!"', 'MARK = "."', "a.?"), ('"?"', '";"', "a!;")],
)
def test_only_an_edit_rebuilds(old, new, first, write_module, stored, tmp_path):
    module, cache = write_module(SHOUT), tmp_path / "cache"
    assert [pipelines.build(module, cache).built for _ in range(2)] == [["task"], []]
    edit(module, old, new)
    assert pipelines.build(module, cache).built == ["task"]
    assert inputs(stored, cache)[0] == first


def test_a_helper_may_be_a_tf_function(write_module, build, stored):
    helper = "@tf.function\ndef mark(line):\n    return 'old ' + line\n"
    module = write_module(f"{helper}add([lambda ds: ds.map(mark), t5.preprocess_tsv])")
    assert inputs(stored, build(module))[0] == "old a"
    edit(module, "old ", "new ")
    assert inputs(stored, build(module))[0] == "new a"


def test_an_edited_lambda_runs_as_it_now_reads(write_module, build, stored):
    module = write_module("add([lambda ds: ds.map(lambda x: 'old ' + x), t5.preprocess_tsv])")
    assert inputs(stored, build(module))[0] == "old a"
    edit(module, "old ", "new ")
    assert inputs(stored, build(module))[0] == "new a"


@pytest.mark.parametrize(
    ("binding", "workers"),
    [
        ("gin.bind_parameter('denoise.inputs_fn', mark)", 2),
        ("gin.external_configurable(mark); gin.parse_config('denoise.inputs_fn = @mark')", 1),
    ],
)
def test_a_function_bound_with_gin_runs_and_is_watched(
    binding, workers, write_module, build, stored
):
    import gin

    module = write_module(GIN_FUNCTION.format(binding=binding), "a\tb\n")
    try:
        with gin.config.interactive_mode():
            assert stored(build(module, workers=workers), "task")[0]["inputs"] == [7]
            edit(module, "[7]", "[8]")
            assert stored(build(module), "task")[0]["inputs"] == [8]
    finally:
        gin.clear_config()


def test_a_pattern_may_be_a_path_object(write_module, build, stored):
    source = "seqio.TextLineDataSource(dict(train=pathlib.Path(PATH)))"
    module = write_module(f"import pathlib\nadd([t5.preprocess_tsv], {source})")
    assert inputs(stored, build(module)) == ["a", "c", "e"]


def test_a_function_source_is_rebuilt_when_its_examples_change(write_module, stored, tmp_path):
    module, cache = write_module(FUNCTION_SOURCE), tmp_path / "cache"
    assert [pipelines.build(module, cache).built for _ in range(2)] == [["function"], []]
    (tmp_path / "in.tsv").write_text("a\tb\nx\td\ne\tf\n")
    assert pipelines.build(module, cache).built == ["function"]
    assert [each["inputs_pretokenized"] for each in stored(cache, "function")] == ["a", "x", "e"]


def test_a_new_process_rebuilds_nothing(module, cache):
    code = "import sys, seqmill.pipelines as p; print(p.build(*sys.argv[1:]).built)"
    assert subprocess.check_output([sys.executable, "-c", code, module, cache]) == b"[]\n"


def test_worker_processes_get_the_modules_source_and_gin_bindings(write_module, build, stored):
    import gin

    class RemoveModule(pipelines.building.BuildObserver):
        def planned(self, verdicts):
            module.unlink()

    step = "lambda ds: ds.map(lambda x: 'long\\t' if tf.strings.length(x) > 1 else x)"
    body = f"add([{step}, t5.preprocess_tsv], name='lambda')"
    module = write_module(SHOUT + GIN + body, "a\tb\nc\td\n")
    try:
        cache = build(module, workers=2, observer=RemoveModule())
    finally:
        gin.clear_config()
    assert inputs(stored, cache) == ["a!?", "c!?"]
    assert inputs(stored, cache, "lambda") == ["long", "long"]
    assert [len(each["targets"]) for each in stored(cache, "gin")] == [1, 1]


def test_shards_do_not_depend_on_the_size_of_units(module, cache, build):
    other = build(module, only=["record", "random", "translation"])
    shards = sorted(other.glob("*/*.tfrecord-*"))
    assert len(shards) == 3
    for shard in shards:
        assert shard.read_bytes() == (cache / shard.relative_to(other)).read_bytes()


def test_a_stateful_random_step_gives_the_same_examples_every_time(write_module, build, stored):
    step = "lambda ds: ds.map(lambda x: tf.as_string(tf.random.uniform([])) + x, 4).shuffle(9)"
    module = write_module(f"add([{step}, t5.preprocess_tsv])", "a\tb\n" * 200)
    first, second = (stored(build(module, force=True), "task") for _ in range(2))
    assert first == second
    assert len({example["inputs_pretokenized"] for example in first}) > 150


def test_two_stateful_random_steps_draw_independently(write_module, build, stored):
    step = "lambda ds: ds.map(lambda x: tf.as_string(tf.random.uniform([])) + ' ' + x)"
    module = write_module(f"draw = {step}\nadd([draw, draw, t5.preprocess_tsv])")
    drawn = [number for text in inputs(stored, build(module)) for number in text.split()[:2]]
    assert len(set(drawn)) == 6


@pytest.mark.parametrize(
    ("body", "lines", "message"),
    [
        (
            "add([lambda ds: ds.filter(lambda x: x != ''), t5.preprocess_tsv])",
            "a\tb\n\nc\ne\tf\ng\n",
            r"task task, \S*in.tsv line 3: preprocess_tsv raised InvalidArgumentError: Expect 2 f",
        ),
        ("add([t5.preprocess_tsv])", b"a\tb\nc\t\xe9\n", r"in.tsv line 2: .*not valid UTF-8"),
        (
            "read = lambda split, shuffle_files: tf.data.TextLineDataset(PATH + 'x')\n"
            "add([t5.preprocess_tsv], seqio.FunctionDataSource(read, ['train']))",
            "",
            r"record 1: raised NotFoundError: \S*in.tsvx; No such file or directory\n",
        ),
        (FUNCTION_SOURCE, "a\tb\nc\n", r"split train, shard 1, record 2: preprocess_tsv raised"),
        (
            "add([lambda ds: ds.take(9), t5.preprocess_tsv])",
            "a\tb\nc\td\ne\n",
            r"in.tsv example 3 after .*preprocess_tsv: raised InvalidArgumentError: Expect 2 f",
        ),
    ],
)
def test_a_bad_record_is_named_by_its_place(body, lines, message, write_module, build):
    with pytest.raises(JobError, match=message):
        build(write_module(body, lines))


@pytest.mark.parametrize(
    ("body", "message"),
    [
        (
            "add([t5.preprocess_tsv, lambda ds: ds.map(lambda x: x | {'grid': {'a': 1}})])",
            r"task task: feature 'grid' is a dict",
        ),
        (
            "def pick(ds):\n"
            "    words = lambda x: tf.data.Dataset.from_tensor_slices(tf.strings.split(x))\n"
            "    return ds.flat_map(lambda x: words(x).shuffle(9).take(1))\n"
            "add([pick, t5.preprocess_tsv])",
            "pick shuffles or draws a dataset inside `flat_map`",
        ),
        ("add([])", "examples are not dicts"),
        ("add([t5.squad])", "task task: squad raised TypeError"),
        ("add([seqio.map_over_dataset(lambda x: {'targets': x})])", "output feature 'inputs'"),
        (
            "class Own(seqio.Task):\n    def get_dataset(self): ...\nadd([], task_cls=Own)",
            "only seqio can run Own.get_dataset",
        ),
    ],
)
def test_what_cannot_be_cached_is_refused_by_name_and_can_be_left_out(body, message, write_module):
    good = "\nadd([t5.preprocess_tsv], name='good')\nseqio.MixtureRegistry.add('m', ['task'], 1)"
    module = write_module(body + good)
    with pytest.raises(SpecError, match=message):
        pipelines.build(module, module.parent / "cache")
    assert pipelines.build(module, module.parent / "cache", only=["good"], dry_run=True)


def test_a_step_that_reads_the_dataset_sees_the_whole_shard(write_module, build, stored):
    module = write_module(
        "def numbered(ds):\n"
        "    total = str(sum(1 for _ in ds))\n"
        "    return ds.map(lambda line: total + line)\n"
        "add([numbered, t5.preprocess_tsv])"
    )
    assert inputs(stored, build(module, unit_bytes=4)) == ["3a", "3c", "3e"]


def test_a_mixture_with_its_own_sampling_is_refused_when_it_is_read(write_module, build):
    module = write_module(
        "add([t5.preprocess_tsv])\n"
        "def in_turn(datasets, rates, seed): ...\n"
        "seqio.MixtureRegistry.add('mix', ['task'], 1, sample_fn=in_turn)"
    )
    with pytest.raises(SpecError, match="draws its examples with in_turn"):
        seqmill.open_cache(build(module), module).get_dataset("mix", None)


def test_mixtures_that_a_cache_cannot_name_do_not_stop_a_build(write_module, build):
    module = write_module(
        "add([t5.preprocess_tsv])\n"
        "rate = functools.partial(seqio.mixing_rate_num_examples, maximum=float('inf'))\n"
        "for name in ('flan/all', 'good'):\n"
        "    seqio.MixtureRegistry.add(name, [seqio.TaskRegistry.get('task')], rate)\n"
    )
    cache = seqmill.open_cache(build(module))
    assert (cache.task_names(), cache.mixture_names()) == (["task"], ["good"])
    with pytest.raises(SpecError, match="'flan/all' cannot name a folder"):
        seqmill.load_spec(module).get("flan/all")


def test_a_postprocessor_gets_text_as_bytes(write_module, build):
    module = write_module(
        "def post(output, example, is_target): return example['inputs_pretokenized'].decode()\n"
        "def metric(targets, predictions): return {'seen': targets}\n"
        "add([t5.preprocess_tsv], postprocess_fn=post, metric_fns=[metric])",
        "a\tb\n",
    )
    task = seqmill.load_spec(module).get("task")
    assert task.evaluate(["b"], "train", cache=build(module)) == {"seen": ["a"]}


def test_seqios_parts_and_habits_in_a_task_of_seqmills_are_explained():
    import seqio

    source, features = seqmill.TextLineDataSource({"train": "a"}), {"text": seqmill.Feature(BYTES)}
    assert seqmill.Task("t", source, features, None).preprocessors == ()
    for step in (seqio.preprocessors.tokenize, seqio.CacheDatasetPlaceholder()):
        with pytest.raises(SpecError, match="by itself"):
            seqmill.Task("t", source, features, [step])
    with pytest.raises(SpecError, match=r"vocabulary: .* is seqio's"):
        seqmill.Feature(seqio.ByteVocabulary())
    with pytest.raises(SpecError, match="takes only split_to_filepattern by position"):
        seqmill.TextLineDataSource({"train": "a"}, 1)
    with pytest.raises(SpecError, match=r"^split_to_filepattern: "):
        seqmill.TextLineDataSource(3)


def test_a_module_reads_its_cache_from_any_program_but_not_with_another_input(write_module, cli):
    module = write_module("add([t5.preprocess_tsv])")
    cache = module.with_name("cache")
    assert cli("build", module, "--cache", cache, "--workers", 1).exit_code == 0
    beside = {
        "__file__": str(module.with_name("train.py")),
        "opened": seqmill.open_cache(cache, module),
    }
    assert eval("len(list(opened.get_dataset('task')))", beside) == 3
    edit(module, "in.tsv", "other/in.tsv")
    with pytest.raises(seqmill.CacheError, match="another definition"):
        seqmill.open_cache(cache, module).get_dataset("task")
