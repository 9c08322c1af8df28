"""Training a vocabulary: quality, time and memory against SentencePiece on the raw text, and word
counting against tensorflow-transform fed one example at a time."""

import json
import os
import random
import sys
import zlib
from pathlib import Path

import sentencepiece
import yaml
from harness import SEQMILL, arguments, measure, print_table, repeat_to

SOURCES = {
    "lines.txt": ({"type": "text"}, ["text"]),
    "pairs.tsv": (
        {"type": "tsv", "columns": ["source", "target"], "quotes": "literal"},
        ["source", "target"],
    ),
    "docs.jsonl": ({"type": "jsonl"}, ["text"]),
}
GROUPS = 20  # of records; the first is held out
TOP_WORDS = 32_000

RAW_SENTENCEPIECE = """
import sys, sentencepiece
text, prefix, model_type, size, threads = sys.argv[1:]
sentencepiece.SentencePieceTrainer.train(
    input=text, model_prefix=prefix, model_type=model_type, vocab_size=int(size),
    num_threads=int(threads), pad_id=0, eos_id=1, unk_id=2, bos_id=-1, minloglevel=2,
)
"""

PLAIN_TFT = """
import sys
import apache_beam as beam, tensorflow as tf, tensorflow_transform as tft
import tensorflow_transform.beam as tft_beam
from apache_beam.runners.portability.fn_api_runner import FnApiRunner

def main(text, folder, top_k):
    def preprocessing_fn(inputs):
        words = tf.strings.split(inputs["text"]).flat_values
        tft.vocabulary(words, top_k=top_k, vocab_filename="words")
        return inputs

    metadata = tft.DatasetMetadata.from_feature_spec({"text": tf.io.FixedLenFeature([], tf.string)})
    with beam.Pipeline(FnApiRunner()) as pipeline, tft_beam.Context(folder):
        examples = pipeline | beam.io.ReadFromText(text) | beam.Map(lambda line: {"text": line})
        (examples, metadata) | tft_beam.AnalyzeDataset(preprocessing_fn)

main(sys.argv[1], sys.argv[2], int(sys.argv[3]))
"""


def texts_of(name: str, record: bytes) -> list[str]:
    text = record.decode().rstrip("\n")
    return json.loads(text)["text"].split("\n") if name == "docs.jsonl" else text.split("\t")


def divide(corpus: Path, folder: Path, groups: int) -> dict[str, list[str]]:
    """Writes that many groups of each input, and their text as raw.txt. Returns held-out text."""
    folder.mkdir()
    held_out, raw = {name: [] for name in SOURCES}, []
    for name in SOURCES:
        with open(corpus / name, "rb") as records, open(folder / name, "wb") as train:
            for record in records:
                # By the first column, so that no translation of a held-out text is learnt.
                group = zlib.crc32(record.partition(b"\t")[0]) % GROUPS
                if group == 0:
                    held_out[name] += texts_of(name, record)
                elif group <= groups:
                    train.write(record)
                    raw += filter(None, texts_of(name, record))
    # Runs of lines that recur in the same order would make the unigram baseline many times slower.
    random.Random(0).shuffle(raw)
    (folder / "raw.txt").write_text("\n".join(raw), encoding="utf-8")
    return held_out


def train(files: dict[str, Path], vocabulary: dict, folder: Path):
    """With one worker, so that the memory for different inputs can be compared."""
    tasks = {
        name: {
            "source": SOURCES[name][0] | {"splits": {"train": str(path)}},
            "output_features": dict.fromkeys(SOURCES[name][1], "own"),
        }
        for name, path in files.items()
    }
    vocabulary = vocabulary | {"train": vocabulary["train"] | {"tasks": list(files)}}
    spec = folder / "spec.yaml"
    spec.write_text(yaml.safe_dump({"vocabularies": {"own": vocabulary}, "tasks": tasks}))
    return measure([*SEQMILL, "vocab", spec, "--force", "--workers", 1])


def tokens(model: Path, texts: list[str]) -> int:
    return sum(map(len, sentencepiece.SentencePieceProcessor(str(model)).encode(texts)))


def compare(model_type: str, size: int, groups: int, corpus: Path, scratch: Path):
    folder = scratch / model_type
    held_out = divide(corpus, folder, groups)
    files = {name: folder / name for name in SOURCES}
    megabytes = sum(path.stat().st_size for path in files.values()) / 1e6
    training = {"size": size, "model_type": model_type}
    vocabulary = {"type": "sentencepiece", "path": "own.model", "train": training}

    def row(who: str, times: int, measured, model: str) -> list:
        more = [
            tokens(folder / model, texts) / tokens(folder / "raw.model", texts) - 1
            for texts in held_out.values()
        ]
        figures = round(megabytes * times), measured.wall, round(measured.peak_mb)
        return [model_type, who, *figures, *(f"{share:+.2%}" for share in more)]

    options = folder / "raw.txt", folder / "raw", model_type, size, os.cpu_count()
    raw = measure([sys.executable, "-c", RAW_SENTENCEPIECE, *options])
    yield row("sentencepiece on raw text", 1, raw, "raw.model")
    yield row("seqmill vocab", 1, train(files, vocabulary, folder), "own.model")
    tenfold = {name: repeat_to(p, p.stat().st_size / 1e5, folder) for name, p in files.items()}
    yield row("seqmill vocab", 10, train(tenfold, vocabulary, folder), "own.model")
    for path in tenfold.values():
        path.unlink()


def count_words(corpus: Path, scratch: Path, megabytes: float):
    """On one core. Both spend seconds on importing TensorFlow, which a tiny input measures."""
    tiny, text = (repeat_to(corpus / "lines.txt", size, scratch) for size in (0.001, megabytes))
    vocabulary = {"type": "token_list", "path": "words.txt", "train": {"top_k": TOP_WORDS}}
    runs = {
        "TFT, one example at a time": lambda path: measure(
            [sys.executable, "-c", PLAIN_TFT, path, scratch / "tft", TOP_WORDS]
        ),
        "seqmill vocab": lambda path: train({"lines.txt": path}, vocabulary, scratch),
    }
    for name, run in runs.items():
        start_up, wall = run(tiny).wall, run(text).wall
        yield [name, megabytes, wall, start_up, wall - start_up]


def main() -> None:
    args = arguments(__doc__)
    size = 4000 if args.quick else 8000
    # SentencePiece would take many minutes to train a unigram model on all of the raw text.
    groups = {"bpe": 1, "unigram": 1} if args.quick else {"bpe": GROUPS, "unigram": GROUPS // 2}
    print_table(
        ["model", "trainer", "input MB", "wall s", "peak MB", *(f"tokens, {n}" for n in SOURCES)],
        (
            row
            for model_type, count in groups.items()
            for row in compare(model_type, size, count, args.corpus, args.scratch)
        ),
    )
    print_table(
        ["word counts", "input MB", "wall s", "start-up s", "without start-up s"],
        count_words(args.corpus, args.scratch, 2 if args.quick else 34),
    )


if __name__ == "__main__":
    main()
