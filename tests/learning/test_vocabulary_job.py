import subprocess
import sys
from pathlib import Path

import pytest
import yaml

from seqmill import pipelines
from seqmill.errors import SpecError
from seqmill.pipelines import train_vocabularies
from seqmill.vocabularies import ByteVocabulary, SentencePieceTraining, SentencePieceVocabulary

pytestmark = pytest.mark.full

GREEK = "αβγδεζηθικλμνξοπ"
DASK = ["--runner=DaskRunner", "--dask_client_address=tcp://127.0.0.1:1"]


@pytest.fixture
def spec(tmp_path, language):
    """Writes a spec with a task of pairs, and a vocabulary for each side that `changes` amend."""
    rows = zip(language(), language(GREEK), strict=True)
    (tmp_path / "pairs.tsv").write_text("".join(f"{a}\t{b}\n" for a, b in rows), encoding="utf-8")

    def write(split="train", **changes):
        vocabularies = {
            name: {
                "type": "sentencepiece",
                "path": f"{name}.model",
                "train": {"tasks": ["all"], "size": 60, "model_type": "bpe"}
                | changes.get(name, {}),
            }
            for name in ("latin", "greek", *changes)
        }
        task = {
            "source": {"type": "tsv", "columns": ["a", "b"], "splits": {split: "pairs.tsv"}},
            "output_features": {"a": "latin", "b": "greek"},
        }
        mixtures = {"all": {"tasks": ["pairs"], "default_rate": 1}}
        document = {"vocabularies": vocabularies, "tasks": {"pairs": task}, "mixtures": mixtures}
        (tmp_path / "spec.yaml").write_text(yaml.safe_dump(document))
        return tmp_path / "spec.yaml"

    return write


def letters(path):
    vocabulary = SentencePieceVocabulary(path)
    return set("".join(map(vocabulary.id_to_token, range(3, vocabulary.vocab_size)))) - {"▁"}


def models(folder):
    return sorted(path.name for path in folder.glob("*.model"))


def test_each_vocabulary_learns_from_the_features_that_use_it(spec, cli, tmp_path):
    result = cli("vocab", spec(unused={}, chosen={"features": "b"}))

    assert result.exit_code == 0
    assert f"{tmp_path}/latin.model is trained" in result.output
    assert letters(tmp_path / "latin.model") == set("abcdefghijklmnop")
    assert letters(tmp_path / "greek.model") == letters(tmp_path / "chosen.model") == set(GREEK)
    assert letters(tmp_path / "unused.model") == set("abcdefghijklmnop" + GREEK)
    assert len(list(tmp_path.iterdir())) == 6  # nothing of the job's own is left


def test_only_vocab_force_replaces_a_vocabulary(spec, cli, tmp_path):
    assert cli("vocab", spec(), "--only", "latin").exit_code == 0
    assert models(tmp_path) == ["latin.model"]
    first, changed = (tmp_path / "latin.model").read_bytes(), spec(latin={"size": 70})

    assert "latin.model exists and is kept" in cli("vocab", changed, "--only", "latin").output
    assert cli("build", changed, "--cache", tmp_path / "cache", "--force").exit_code == 0
    assert (tmp_path / "latin.model").read_bytes() == first
    assert cli("vocab", changed, "--only", "latin", "--force").exit_code == 0
    assert SentencePieceVocabulary(tmp_path / "latin.model").vocab_size == 70


def test_a_local_build_trains_what_it_needs_first(spec, build, stored, tmp_path):
    cache = build(spec(unused={}))

    assert models(tmp_path) == ["greek.model", "latin.model"]
    greek, examples = SentencePieceVocabulary(tmp_path / "greek.model"), stored(cache, "pairs")
    assert len(examples) == 300
    assert all(each["b"] == greek.encode(each["b_pretokenized"]) for each in examples)


def test_a_dry_run_trains_nothing_and_says_what_it_would(spec, cli, tmp_path):
    result = cli("build", spec(), "--cache", tmp_path / "cache", "--dry-run")

    assert result.exit_code == 0
    assert f"vocabulary {tmp_path}/latin.model has to be trained" in result.output
    assert models(tmp_path) == []


def test_a_remote_build_names_the_command_to_run_first(spec, build):
    with pytest.raises(SpecError, match="Run `seqmill vocab SPEC"):
        build(spec(), beam_args=DASK)


def test_dask_is_refused(spec, tmp_path):
    with pytest.raises(SpecError, match="Dask would run only part"):
        train_vocabularies(spec(), beam_args=DASK)
    assert models(tmp_path) == []


def test_one_vocabulary_fails_alone(spec, cli, tmp_path):
    result = cli("vocab", spec(latin={"size": 99_999}))

    assert result.exit_code == 1
    assert "latin.model: the text supports at most" in result.output
    assert models(tmp_path) == ["greek.model"]


def test_a_failed_vocabulary_costs_a_build_only_the_tasks_that_use_it(text_task, stored, tmp_path):
    own = SentencePieceVocabulary(tmp_path / "own.model", train={"tasks": "a", "size": 999})
    vocabularies = {"a": own, "b": own, "c": ByteVocabulary()}
    tasks = [text_task(name, each, ["some text"]) for name, each in vocabularies.items()]
    with pytest.raises(pipelines.TasksFailed) as failure:
        pipelines.build(tasks, tmp_path / "cache")

    assert list(failure.value.result.failed) == ["a", "b"]
    assert str(failure.value).count("the text supports at most") == 1
    assert [each["text_pretokenized"] for each in stored(tmp_path / "cache", "c")] == ["some text"]


def test_a_bad_record_is_located_and_nothing_is_written(spec, cli, tmp_path):
    with open(tmp_path / "pairs.tsv", "a") as file:
        file.write("one column\n")
    result = cli("vocab", spec(greek={"model_type": "unigram"}))

    assert result.exit_code == 1
    assert result.output.count("pairs.tsv line 301: expected 2") == 1
    assert models(tmp_path) == []


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"latin": {"tasks": ["pears"]}}, "latin.model: unknown task or mixture 'pears'. Did you"),
        ({"latin": {"features": ["c"]}}, "unknown text feature in `features`: 'c'"),
        ({"split": "test"}, "task pairs: it has no train split"),
    ],
)
def test_mistakes_in_the_spec_are_explained(spec, changes, message):
    with pytest.raises(SpecError, match=message):
        train_vocabularies(spec(**changes))


@pytest.mark.parametrize("reserved", [["two words"], [""], ["<unk>"], ["x", "x"]])
def test_reserved_tokens_that_cannot_be_one_id_are_refused(reserved):
    with pytest.raises(SpecError, match="reserved"):
        SentencePieceTraining("a", reserved=reserved)


def test_a_size_with_no_room_past_the_special_ids_is_refused():
    with pytest.raises(SpecError, match=r"size.* greater than 3"):
        SentencePieceTraining("a", size=2)


def test_nothing_to_do_is_a_success(cli, tmp_path):
    demo = Path(__file__).parents[2] / "examples/demo/spec.yaml"
    for result in cli("vocab", demo), cli("analyze", demo, "--cache", tmp_path / "cache"):
        assert (result.exit_code, result.output[:11]) == (0, "There is no")
    assert not (tmp_path / "cache").exists()


def test_training_sentencepiece_and_building_import_no_tensorflow(spec, tmp_path):
    script = (
        "import sys; from seqmill import pipelines; pipelines.build(*sys.argv[1:]);"
        "assert not [name for name in sys.modules if name.startswith(('tensorflow', 'tfx'))]"
    )
    subprocess.run([sys.executable, "-c", script, spec(), tmp_path / "cache"], check=True)
    assert models(tmp_path) == ["greek.model", "latin.model"]
