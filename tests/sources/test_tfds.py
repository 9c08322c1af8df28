import json

import pyarrow as pa
import pytest

import seqmill
from seqmill import TfdsDataSource
from seqmill.errors import DataError, SpecError
from seqmill.pipelines import build
from seqmill.records.encoding import encode_records
from seqmill.records.field import Field
from tests.small_tasks import BYTES, texts

# In the form of TFDS before 4.5, which many prepared data sets still have.
FEATURES = {
    "type": "tensorflow_datasets.core.features.features_dict.FeaturesDict",
    "content": {
        "text": {"type": "tensorflow_datasets.core.features.text_feature.Text", "content": {}},
        "sound": {"type": "tensorflow_datasets.core.features.audio_feature.Audio", "content": {}},
    },
}


def records(values):
    return encode_records({"text": pa.array(values)}, {"text": Field("string")}).values.tobytes()


@pytest.fixture
def prepare(write):
    """Writes a data set's files. The last test of this module uses TFDS itself."""

    def prepare(version="1.0.0", shards=(["a", "b", "c"], ["d", "e"]), **info):
        folder = f"tfds/demo/plain/{version}"
        splits = [{"name": "train", "shardLengths": [str(len(each)) for each in shards]}]
        write("tfds/demo/.config/metadata.json", '{"default_config_name": "plain"}')
        write(f"{folder}/dataset_info.json", json.dumps({"name": "demo", "splits": splits} | info))
        write(f"{folder}/features.json", json.dumps(FEATURES))
        for number, shard in enumerate(shards):
            write(f"{folder}/demo-train.tfrecord-{number:05}-of-{len(shards):05}", records(shard))

    prepare()
    return prepare


def test_a_name_without_a_version_or_config_takes_the_newest_and_the_default(read, prepare):
    for version in ("1.9.0", "1.10.0", "2.0.0", "3.0.0.incompleteX"):
        prepare(version, [[version]])
    assert read(TfdsDataSource("demo", "tfds")).column("text") == ["2.0.0"]
    assert read(TfdsDataSource("demo/plain:1.*.*", "tfds")).column("text") == ["1.10.0"]


def test_the_folder_comes_from_the_environment_as_in_tfds(read, prepare, monkeypatch):
    monkeypatch.setenv("TFDS_DATA_DIR", "tfds")
    source = TfdsDataSource("demo", splits={"train": "train[2:4]"})
    assert read(source).column("text") == ["c", "d"]


def test_a_change_to_the_files_or_the_slice_rebuilds_the_task(prepare, tmp_path):
    def built(train="train"):
        source = TfdsDataSource("demo", "tfds", splits={"train": train})
        steps = [seqmill.Rekey({"targets": "text"})]
        task = seqmill.Task("t", source, {"targets": seqmill.Feature(BYTES)}, steps)
        return build([task], "cache", workers=1).built and "".join(sorted(texts("cache", "t")))

    assert (built(), built()) == ("abcde", [])
    prepare(shards=[["a", "b", "c"], ["d", "x"]])
    assert (built(), built("train[1:]")) == ("abcdx", "bcdx")


def test_what_cannot_be_read_is_named(read, prepare, write):
    with pytest.raises(SpecError, match=r"not prepared in .*Did you mean 'demo/plain:1\.0\.0'"):
        TfdsDataSource("demo/plain:2.0.0", "tfds")
    with pytest.raises(DataError, match="only TFDS itself can decode the feature 'sound'"):
        read(TfdsDataSource("demo", "tfds"), columns=["sound"])
    write("tfds/demo/plain/1.0.0/demo-train.tfrecord-00001-of-00002", records(["d"]))
    with pytest.raises(DataError, match="promises 5 examples, but the files have 4"):
        read(TfdsDataSource("demo", "tfds"))
    prepare(fileFormat="array_record")
    with pytest.raises(SpecError, match="prepared as array_record"):
        read(TfdsDataSource("demo", "tfds"))


def plain(value):
    if isinstance(value, dict):
        return {key: plain(each) for key, each in value.items()}
    if not isinstance(value, list | bytes | int | float):
        value = value.to_list() if hasattr(value, "to_list") else value.numpy()
        return plain(value.tolist() if hasattr(value, "tolist") else value)
    if isinstance(value, list):
        return list(map(plain, value))
    return value.decode() if isinstance(value, bytes) else value


@pytest.mark.full
def test_features_and_slices_equal_those_of_tfds(read, tmp_path, monkeypatch):
    import numpy as np
    import tensorflow_datasets as tfds

    monkeypatch.setattr(tfds.core.utils.gcs_utils, "_is_gcs_disabled", True)
    kinds = tfds.features
    features = {
        "text": kinds.Text(),
        "label": kinds.ClassLabel(names=["no", "yes"]),
        "idx": {"row": np.int32, "is_odd": np.bool_, "score": kinds.Scalar(np.float32)},
        "pair": kinds.Translation(["en", "de"]),
        "several": kinds.TranslationVariableLanguages(["en", "de"]),
        "answers": kinds.Sequence({"text": kinds.Text(), "span": kinds.Sequence(np.int32)}),
        "deep": kinds.Sequence(kinds.Sequence(kinds.Sequence(kinds.Text()))),
        "boxes": kinds.Tensor(shape=(None, 2), dtype=np.int64),
    }

    def example(n):
        return {
            "text": f"é {n}",
            "label": n % 3 - 1,
            "idx": {"row": n, "is_odd": n % 2 == 1, "score": n / 4},
            "pair": {"en": f"e{n}", "de": ""},
            "several": {"en": ["a", "b"], "de": f"d{n}"},
            "answers": [{"text": f"t{k}", "span": list(range(k))} for k in range(n % 4)],
            "deep": [[["x"] * k for k in range(j)] for j in range(n % 4)],
            "boxes": np.arange(2 * (n % 3)).reshape(-1, 2),
        }

    class Demo(tfds.core.GeneratorBasedBuilder):
        VERSION = tfds.core.Version("1.0.0")

        def _info(self):
            return tfds.core.DatasetInfo(builder=self, features=kinds.FeaturesDict(features))

        def _split_generators(self, manager):
            return {"train": self._generate_examples(53), "test": self._generate_examples(4)}

        def _generate_examples(self, count):
            return ((n, example(n)) for n in range(count))

    Demo.code_path = tfds.core.Path(__file__)
    builder = Demo(data_dir=tmp_path)
    config = tfds.download.DownloadConfig(try_download_gcs=False, num_shards=3)
    builder.download_and_prepare(download_config=config)

    assert TfdsDataSource("demo", tmp_path).splits == ("train", "test")
    in_order = tfds.ReadConfig(interleave_cycle_length=1)
    for split in ("all", "train[10%:-33%]", "train[-5:]+test[:1]", "train[1shard:]", "train[:50%]"):
        expected = list(map(plain, builder.as_dataset(split, read_config=in_order)))
        source = TfdsDataSource("demo:1.0.0", tmp_path, splits={"train": split})
        assert read(source, piece_bytes=1000).rows == expected != []
