import collections

import jsonschema
import pytest
import yaml

import seqmill
from seqmill.api.loading import load_spec
from seqmill.pipelines import build
from seqmill.spec.json_schema import spec_schema
from tests.small_tasks import numbered, write_lines

SPEC = """\
vocabularies:
  bytes: {type: bytes}
tasks:
  web:
    for_each: {month: "crawl/month=*"}
    source: {type: text, splits: {train: "crawl/month=${month}/*.txt"}}
    preprocessors: [{template: {targets: "${month}: {text}"}}]
    output_features: {targets: bytes}
mixtures:
  all: {tasks: [web]}
"""


@pytest.fixture
def spec(tmp_path):
    write_lines(tmp_path / "crawl/month=01/a.txt", ["a", "b", "c"])
    write_lines(tmp_path / "crawl/month=02/a.txt", ["d"])
    write_lines(tmp_path / "crawl/month=03/_temporary/a.txt", ["unfinished"])
    write_lines(tmp_path / "crawl/month=04", ["a file"])
    return lambda old="", new="": write_lines(tmp_path / "spec.yaml", [SPEC.replace(old, new)])


def test_a_new_folder_builds_only_its_own_task_and_joins_the_mixture(spec, tmp_path):
    cache = tmp_path / "cache"
    assert build(spec(), cache, workers=1).built == ["web_01", "web_02"]
    write_lines(tmp_path / "crawl/month=03/a.txt", ["e"])
    result = build(spec(), cache, workers=1, only=["web"])
    assert (result.built, result.up_to_date) == (["web_03"], ["web_01", "web_02"])

    stream = iter(seqmill.open_cache(cache).get_dataset("all", num_epochs=None, seed=0))
    texts = [seqmill.ByteVocabulary().decode(next(stream)["targets"]) for _ in range(1000)]
    shares = {month: n / 1000 for month, n in collections.Counter(t[:2] for t in texts).items()}
    assert shares == pytest.approx({"01": 0.6, "02": 0.2, "03": 0.2}, abs=0.05)


def test_a_list_gives_its_tasks_in_order_at_the_entrys_own_rate(spec):
    path = spec('"crawl/month=*"}', "[no, 7, de]}\n    default_rate: 2")
    assert load_spec(path).mixtures["web"].rates == {"web_no": 2, "web_7": 2, "web_de": 2}
    jsonschema.validate(yaml.safe_load(path.read_text().replace("[no,", "[nb,")), spec_schema())


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("{month: ", "{year: ", r"nothing uses \${year}"),
        ('"crawl/month=*"', '"other/*"', "no folder with files in it matches"),
        ('"crawl/month=*"', '"*/month=*"', "exactly one"),
        ('"crawl/month=*"', "[a, a]", "lists a value twice"),
        ('"crawl/month=*"', "[2024.10]", "Put it in quotes"),
        ('"crawl/month=*"', "[]", "needs a list"),
        ('"crawl/month=*"', '["../a"]', r"task web: web_\.\./a: "),
        ('"crawl/month=*"', "[a], day: [b]", "takes one variable"),
        ("for_each", "foreach", "Did you mean 'for_each'"),
    ],
)
def test_a_mistake_in_a_family_is_named(spec, old, new, message):
    with pytest.raises(seqmill.SpecError, match=message):
        load_spec(spec(old, new))


@pytest.mark.full
def test_a_running_read_takes_in_a_new_member(spec, tmp_path):
    def dataset():
        build(spec(), tmp_path / "cache", workers=1)
        return seqmill.open_cache(tmp_path / "cache").get_dataset("all", num_epochs=None, seed=0)

    def texts(stream, count):
        return [seqmill.ByteVocabulary().decode(next(stream)["targets"]) for _ in range(count)]

    write_lines(tmp_path / "crawl/month=01/a.txt", numbered(100))
    stream = iter(dataset())
    before = texts(stream, 50)
    write_lines(tmp_path / "crawl/month=03/a.txt", numbered(100))
    after = texts(dataset().continue_from([stream.get_state()]), 60)
    assert 20 < sum(text.startswith("03") for text in after) < 40
    january = [text for text in before + after if text.startswith("01")]
    assert len(set(january)) == len(january) > 60
