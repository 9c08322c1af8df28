"""Whole builds with each vocabulary, and SentencePiece BPE against the library on its own.

Inputs are not repeated, because that would flatter the vocabularies that remember words. The one
exception is the last table, which needs more documents than the corpus has.
"""

import collections
import itertools
from collections.abc import Iterator
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import sentencepiece
from harness import (
    GPT2,
    Measurement,
    arguments,
    corpus_spec,
    first_lines,
    measure_build,
    measure_peer,
    print_table,
    repeat_to,
    t5_model,
    texts_of,
)

SIZE = 32_000
READY_IDS = {"type": "passthrough", "size": SIZE, "eos_id": 1}


def megabytes(*paths: Path) -> float:
    return sum(path.stat().st_size for path in paths) / 1e6


def sample_of(paths: list[Path]) -> list[str]:
    texts = itertools.chain.from_iterable(map(texts_of, paths))
    return [line for text in itertools.islice(texts, 0, None, 5) for line in text.splitlines()]


def train_bpe(sample: list[str], folder: Path) -> dict:
    """With the options of Llama's model."""
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=iter(sample),
        model_prefix=folder / "bpe",
        model_type="bpe",
        vocab_size=SIZE,
        hard_vocab_limit=False,
        byte_fallback=True,
        split_digits=True,
        allow_whitespace_only_pieces=True,
        normalization_rule_name="identity",
        remove_extra_whitespaces=False,
        minloglevel=2,
    )
    return {"type": "sentencepiece", "path": str(folder / "bpe.model")}


def word_lists(sample: list[str], folder: Path) -> tuple[dict, dict]:
    """A token list and a subword file of the commonest words."""
    counts = collections.Counter(word for line in sample for word in line.split())
    words = [word for word, _ in counts.most_common(SIZE) if word not in ("<pad>", "<EOS>", "UNK")]
    (folder / "tokens.txt").write_text("\n".join(["UNK", *words]), "utf-8")
    whole = [f"{word}_" for word in ("<pad>", "<EOS>", *filter(str.isalnum, words))]
    characters = sorted({*"".join(words), *"<pad>EOS \\_u;0123456789"})
    (folder / "subwords").write_text("".join(f"'{each}'\n" for each in whole + characters), "utf-8")
    return (
        {"type": "token_list", "path": str(folder / "tokens.txt"), "unknown_token": "UNK"},
        {"type": "subwords", "path": str(folder / "subwords")},
    )


def ready_ids(paths: list[Path], target: Path) -> Path:
    processor = sentencepiece.SentencePieceProcessor(t5_model())
    rows = processor.encode(
        [text for path in paths for text in texts_of(path)], return_type="numpy"
    )
    pq.write_table(pa.table({"text": rows}), target, row_group_size=10_000)
    return target


def build(paths: list[Path], vocabulary: dict | None, folder: Path, workers: int) -> Measurement:
    """One task for each file. The default vocabulary is T5's."""
    specs = [corpus_spec(path, vocabulary) for path in paths]
    tasks = {f"task{number}": spec["tasks"]["task"] for number, spec in enumerate(specs)}
    if paths[0].suffix == ".parquet":
        tasks["task0"]["source"]["type"] = "parquet"
    return measure_build(specs[0] | {"tasks": tasks}, folder, "--workers", workers)


def each_vocabulary(inputs: list[Path], tiny: Path, vocabularies: dict, folder: Path) -> Iterator:
    for name, vocabulary in vocabularies.items():
        paths, start_up = inputs, [tiny]
        if vocabulary is READY_IDS:
            paths = [ready_ids(inputs, folder / "ids.parquet")]
            start_up = [ready_ids([tiny], folder / "tiny.parquet")]
        whole = build(paths, vocabulary, folder, workers=1)
        seconds = whole.cpu - build(start_up, vocabulary, folder, workers=1).cpu
        yield name, megabytes(*inputs) / seconds, round(whole.peak_mb)


def against_bare_loop(inputs: list[Path], tiny: Path, bpe: dict, folder: Path) -> Iterator:
    start_up = min(build([tiny], bpe, folder, workers=2).wall for _ in range(2))
    bare_start_up = measure_peer("bare_loop", bpe["path"], tiny).wall
    for path in inputs:
        seconds = build([path], bpe, folder, workers=2).wall - start_up
        bare = measure_peer("bare_loop", bpe["path"], path).wall - bare_start_up
        yield path.name, seconds, bare, seconds / bare


def on_documents(documents: Path, tiny: Path, folder: Path) -> Iterator:
    for name, vocabulary in {"T5's SentencePiece": None, "GPT-2's tokenizer.json": GPT2}.items():
        whole, start_up = (build([each], vocabulary, folder, 2).wall for each in (documents, tiny))
        yield name, megabytes(documents) / (whole - start_up)


def main() -> None:
    options = arguments(__doc__)
    folder = options.scratch
    inputs = [options.corpus / name for name in ("lines.txt", "pairs.tsv", "docs.jsonl")]
    if options.quick:
        inputs = [repeat_to(path, 5, folder) for path in inputs]
    tiny = first_lines(inputs[0], folder)
    sample = sample_of(inputs)
    bpe, (token_list, subwords) = train_bpe(sample, folder), word_lists(sample, folder)
    vocabularies = {
        "sentencepiece, T5's unigram": None,
        "sentencepiece, BPE": bpe,
        "huggingface, GPT-2": GPT2,
        "subwords": subwords,
        "token_list": token_list,
        "bytes": {"type": "bytes"},
        "passthrough, T5's ids in Parquet": READY_IDS,
    }
    print_table(
        ["All three inputs, one worker", "MB of text per CPU-second", "Peak MB"],
        each_vocabulary(inputs, tiny, vocabularies, folder),
    )
    print_table(
        ["BPE, two cores", "Whole build, s", "Bare loop, s", "Ratio"],
        against_bare_loop(inputs, tiny, bpe, folder),
    )
    documents = repeat_to(inputs[2], 20 if options.quick else 250, folder)
    print_table(["Documents, two workers", "MB/s"], on_documents(documents, tiny, folder))


if __name__ == "__main__":
    main()
