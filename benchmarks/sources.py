"""Builds the same text from every type of source, and compares each with TSV.

The `tfds` and `huggingface` sources are compared with Parquet.

Also builds examples/many_to_many on the corpus's line-aligned files.
"""

import csv
import gzip
import itertools
import json
from collections.abc import Iterable, Iterator
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import yaml
from harness import Measurement, arguments, measure_build, print_table, repeat_to, t5_model
from sentencepiece import sentencepiece_model_pb2

from seqmill.cache.layout import Layout
from seqmill.records.encoding import encode_records
from seqmill.records.field import Field

TARGET = 1.3
EXAMPLE = Path(__file__).parents[1] / "examples/many_to_many/spec.yaml"

_FUNCTION = """
def rows(split, shard):
    with open(shard, encoding="utf-8", newline="\\n") as file:
        for line in file:
            yield dict(zip({columns!r}, line[:-1].split("\\t")))
"""


def source(kind: str, files: object, **options: object) -> dict:
    return {"type": kind, "splits": {"train": files}, **options}


def table_of(tsv: Path, columns: list[str]) -> pa.Table:
    rows = [line.split("\t") for line in tsv.read_text("utf-8").split("\n") if line]
    return pa.table(dict(zip(columns, zip(*rows, strict=True), strict=True)))


def write_examples(table: pa.Table, path: Path) -> None:
    arrays = {name: table[name].combine_chunks() for name in table.column_names}
    encode_records(arrays, dict.fromkeys(arrays, Field("string"))).values.tofile(path)


def sources_of(tsv: Path, columns: list[str], folder: Path) -> Iterator[tuple[str, dict]]:
    """The rows of a TSV file as each source that can hold them, TSV first."""
    table = table_of(tsv, columns)
    rows = [list(row.values()) for row in table.to_pylist()]
    yield "tsv", source("tsv", str(tsv), columns=columns, quotes="literal")

    with open(folder / "rows.csv", "w", encoding="utf-8", newline="") as file:
        csv.writer(file).writerows([columns, *rows])
    yield "csv", source("csv", "rows.csv")

    lines = (json.dumps(row, ensure_ascii=False) + "\n" for row in table.to_pylist())
    (folder / "rows.jsonl").write_text("".join(lines), "utf-8")
    yield "jsonl", source("jsonl", "rows.jsonl")

    pq.write_table(table, folder / "rows.parquet")
    yield "parquet", source("parquet", "rows.parquet")

    write_examples(table, folder / "rows.tfrecord")
    description = dict.fromkeys(columns, "string")
    yield "tfexample", source("tfexample", "rows.tfrecord", feature_description=description)

    (folder / "rows.py").write_text(_FUNCTION.format(columns=columns))
    shards = [str(folder / f"shard-{number}") for number in range(4)]
    for number, shard in enumerate(shards):
        Path(shard).write_text("".join("\t".join(row) + "\n" for row in rows[number::4]), "utf-8")
    function = {"dataset_fn": "rows.py:rows", "splits": ["train"], "shards": {"train": shards}}
    yield "function, 4 shards", {"type": "function", "depends_on": shards, **function}

    if len(columns) == 1:
        yield "text", source("text", str(tsv))
        return
    for name in columns:
        (folder / name).write_text("\n".join(table[name].to_pylist()), "utf-8")
    yield "parallel", source("parallel", {name: name for name in columns})

    (folder / "rows.tsv.gz").write_bytes(gzip.compress(tsv.read_bytes(), 3))
    yield "tsv, one gzip file", source("tsv", "rows.tsv.gz", columns=columns, quotes="literal")
    shares = {"train": 9, "validation": 1}
    yield (
        "tsv, hold-out",
        source("tsv", str(tsv), columns=columns, quotes="literal", hold_out=shares),
    )


def document_sources(jsonl: Path, folder: Path) -> Iterator[tuple[str, dict]]:
    """Each document on one line, since TSV can hold no other."""
    lines = jsonl.read_bytes().splitlines()
    documents = [" ".join(json.loads(line)["text"].split()) for line in lines]
    (folder / "documents.tsv").write_text("\n".join(documents), "utf-8")
    yield "tsv", source("tsv", "documents.tsv", columns=["text"], quotes="literal")
    (folder / "documents").mkdir()
    for number, document in enumerate(documents):
        (folder / "documents" / str(number)).write_text(document, "utf-8")
    yield "files", source("files", "documents/*")


def prepared_sources(tsv: Path, columns: list[str], folder: Path) -> Iterator[tuple[str, dict]]:
    """Parquet first, then the files that `datasets` and TFDS would write for the same rows."""
    table = table_of(tsv, columns)
    pq.write_table(table, folder / "rows.parquet")
    yield "parquet", source("parquet", "rows.parquet")

    (saved := folder / "saved").mkdir(exist_ok=True)
    (saved / "state.json").write_text(json.dumps({"_data_files": [{"filename": "data.arrow"}]}))
    with pa.ipc.new_stream(str(saved / "data.arrow"), table.schema) as writer:
        writer.write_table(table, max_chunksize=1000)
    yield "huggingface", {"type": "huggingface", "path": "saved"}

    (prepared := folder / "tfds/rows/1.0.0").mkdir(parents=True, exist_ok=True)
    write_examples(table, prepared / "rows-train.tfrecord-00000-of-00001")
    info = {"name": "rows", "splits": [{"name": "train", "shardLengths": [len(table)]}]}
    (prepared / "dataset_info.json").write_text(json.dumps(info))
    features = {"featuresDict": {"features": {name: {"text": {}} for name in columns}}}
    (prepared / "features.json").write_text(json.dumps(features))
    yield "tfds", {"type": "tfds", "name": "rows", "data_dir": "tfds"}


def build(options: dict, columns: list[str], folder: Path) -> Measurement:
    vocabularies = {"t5": {"type": "sentencepiece", "path": t5_model()}}
    task = {"source": options, "output_features": dict.fromkeys(columns, "t5")}
    spec = {"vocabularies": vocabularies, "tasks": {"task": task}}
    return measure_build(spec, folder, "--workers", 2)


def compare(
    name: str, sources: Iterable[tuple[str, dict]], columns: list[str], folder: Path
) -> Iterator[list[object]]:
    """Start-up is subtracted, or it would hide the differences."""
    (folder / "tiny.tsv").write_text("\t".join("word" for _ in columns))
    start_up = build(source("tsv", "tiny.tsv", columns=columns, quotes="literal"), columns, folder)
    baseline = None
    for label, options in sources:
        result = build(options, columns, folder)
        wall, cpu = result.wall - start_up.wall, result.cpu - start_up.cpu
        baseline = baseline or (wall, cpu)
        ratio = wall / baseline[0]
        yield [name, label, wall, ratio, cpu / baseline[1], "yes" if ratio <= TARGET else "NO"]


def many_to_many(corpus: Path, folder: Path) -> list[object]:
    """The example's first task, with T5's vocabulary and a tag for each of the languages."""
    files = sorted(corpus.glob("parallel/*.txt"))
    languages = [file.name.split(".")[1] for file in files]
    model = sentencepiece_model_pb2.ModelProto.FromString(Path(t5_model()).read_bytes())
    for language in languages:
        model.pieces.add(piece=f"2<{language}>", type="USER_DEFINED")
    (folder / "tagged.model").write_bytes(model.SerializeToString())

    task = yaml.safe_load(EXAMPLE.read_text())["tasks"]["english_centric"]
    pairs = {"inputs": f"{corpus}/parallel/hb.en-US.txt", "targets": f"{corpus}/parallel/*.txt"}
    task["source"] |= {"splits": {"train": pairs}, "languages": languages}
    vocabularies = {"shared": {"type": "sentencepiece", "path": "tagged.model"}}
    result = measure_build({"vocabularies": vocabularies, "tasks": {"task": task}}, folder)

    splits = Layout(str(folder / "cache")).read_manifest("task").splits
    train, validation = splits["train"].counts, splits["validation"].counts
    return [len(files), len(train.groups), train.examples, validation.examples, result.wall]


def main() -> None:
    options = arguments(__doc__, ["prepared", "formats"])
    corpus, folder = options.corpus, options.scratch
    pairs, lines, documents = (
        repeat_to(corpus / name, 4 if options.quick else 60, folder)
        for name in ("pairs.tsv", "lines.txt", "docs.jsonl")
    )
    both = ["inputs", "targets"]
    if "prepared" in options.tables:
        against = [f"{each} against Parquet" for each in ("Wall", "CPU")]
        print_table(
            ["Text", "Source", "Wall s", *against, f"Within {TARGET}×"],
            itertools.chain(
                compare("pairs", prepared_sources(pairs, both, folder), both, folder),
                compare("lines", prepared_sources(lines, ["text"], folder), ["text"], folder),
            ),
        )
    if "formats" not in options.tables:
        return
    print_table(
        ["Text", "Source", "Wall s", "Wall against TSV", "CPU against TSV", f"Within {TARGET}×"],
        itertools.chain(
            compare("pairs", sources_of(pairs, both, folder), both, folder),
            compare("lines", sources_of(lines, ["text"], folder), ["text"], folder),
            compare("documents", document_sources(documents, folder), ["text"], folder),
        ),
    )
    print_table(
        ["Many-to-many: files", "Directions", "Train examples", "Validation examples", "Wall s"],
        [many_to_many(corpus, folder)],
    )


if __name__ == "__main__":
    main()
