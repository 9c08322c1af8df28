"""datatrove's MinHash stages, or its n-gram filter, in one process and with its defaults.

Writes the line numbers of the documents that stay to OUTPUT/kept.json.

Usage: datatrove_dedup.py DOCUMENTS_JSONL OUTPUT [EVALUATION_JSONL]
"""

import json
import sys
from pathlib import Path

import numpy as np
from datatrove.executor import LocalPipelineExecutor
from datatrove.pipeline.decont import NGramsDecontConfig, NGramsDecontFilter
from datatrove.pipeline.dedup import (
    MinhashConfig,
    MinhashDedupBuckets,
    MinhashDedupCluster,
    MinhashDedupFilter,
    MinhashDedupSignature,
)
from datatrove.pipeline.readers import JsonlReader
from datatrove.utils.text import ngrams, simplify_text

documents, output, *evaluation = map(Path, sys.argv[1:])


def read():
    # With no such key, a document's id ends with its line number.
    return JsonlReader(str(documents.parent), glob_pattern=documents.name, id_key="none")


def run(name, *steps, tasks=1):
    logs = str(output / f"{name}-logs")
    LocalPipelineExecutor(list(steps), tasks=tasks, workers=1, logging_dir=logs).run()


def note_kept(data, rank, world_size):
    kept = [int(document.id.rpartition("/")[2]) for document in data]
    (output / "kept.json").write_text(json.dumps(kept))
    yield from ()


def remove_near_duplicates():
    signatures, buckets, drops = (str(output / name) for name in ("signatures", "buckets", "drops"))
    run("sign", read(), MinhashDedupSignature(signatures))
    run("buckets", MinhashDedupBuckets(signatures, buckets), tasks=MinhashConfig().num_buckets)
    run("cluster", MinhashDedupCluster(buckets, drops))
    run("filter", read(), MinhashDedupFilter(drops), note_kept)


def remove_overlap(evaluation):
    """Its own indexer needs lighteval, so the index is written here, in its format."""
    config, index = NGramsDecontConfig(n_grams=13), output / "index"
    index.mkdir(parents=True)
    step, hashes = NGramsDecontFilter(str(index), config), set()
    for line in evaluation.open(encoding="utf-8"):
        text = simplify_text(json.loads(line)["text"], config.norm_config)
        runs = ngrams(step.tokenizer.word_tokenize(text), config.n_grams)
        hashes.update(step.hash_func(" ".join(each)) for each in runs)
    np.array(list(hashes), config.hash_config.np_descr).tofile(index / "test.index.hashes")
    run("filter", read(), step, note_kept)


if __name__ == "__main__":
    remove_overlap(*evaluation) if evaluation else remove_near_duplicates()
