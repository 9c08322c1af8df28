import pyarrow as pa
import pyarrow.parquet as pq

from seqmill.sources import ParquetDataSource
from seqmill.spec.task import Feature, Task
from seqmill.vocabularies import ByteVocabulary

ODD_NAME = 'größe "x"\\'


def test_tfx_tools_parse_the_records_with_the_schema(tmp_path, build, tft, tf):
    record = {"text": "hi", "score": 0.5, "ok": True, "tags": ["a", "b"], ODD_NAME: 7}
    pq.write_table(pa.Table.from_pylist([record]), tmp_path / "train.parquet")
    features = {
        "text": Feature(ByteVocabulary()),
        "absent": Feature(ByteVocabulary(), required=False),
    }
    passthrough = {"score": "float32", "ok": "bool", "tags": "list[string]", ODD_NAME: "int32"}
    source = ParquetDataSource({"train": tmp_path / "train.parquet"})
    folder = build(Task("a", source, features, passthrough=passthrough)) / "a"

    schema = tft.tf_metadata.metadata_io.read_metadata(str(folder)).schema
    specs = tft.tf_metadata.schema_utils.schema_as_feature_spec(schema).feature_spec
    (serialized,) = tf.data.TFRecordDataset(list(map(str, folder.glob("train.tfrecord-*"))))
    parsed = tf.io.parse_single_example(serialized, specs)
    values = {name: getattr(each, "values", each) for name, each in parsed.items()}
    assert {name: tf.constant(each)[None].numpy().tolist()[0] for name, each in values.items()} == {
        "text": ByteVocabulary().encode("hi"),
        "text_pretokenized": b"hi",
        "absent": [],
        "absent_pretokenized": b"",
        "score": 0.5,
        "ok": 1,
        "tags": [b"a", b"b"],
        ODD_NAME: 7,
    }
