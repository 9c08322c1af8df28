"""Tasks of built-in parts. Each token that ends in a number occurs once in all the data."""

import string
from pathlib import Path

import seqmill

DATA = Path(__file__).parent / "data"
MARKERS = {"p": 1300, "f": 100, "d": 4000, "s": 2000}
SENTINELS = 30

vocabulary = seqmill.TokenListVocabulary(
    tokens=[
        *string.ascii_lowercase,
        *(f"{letter}{n}" for letter, count in MARKERS.items() for n in range(count)),
        *(f"<{n}>" for n in reversed(range(SENTINELS))),
    ]
)
feature = seqmill.Feature(vocabulary)

for name, shards in {"pairs": 3, "few": 2}.items():
    seqmill.TaskRegistry.add(
        name,
        seqmill.TsvDataSource({"train": DATA / f"{name}.tsv"}, columns=["inputs", "targets"]),
        output_features={"inputs": feature, "targets": feature},
        keep_text=False,
        shards={"train": shards},
    )
seqmill.TaskRegistry.add(
    "documents",
    seqmill.TextLineDataSource({"train": DATA / "documents.txt"}),
    preprocessors=[seqmill.Rekey({"targets": "text"})],
    token_preprocessors=[seqmill.SpanCorruption(sentinels=SENTINELS)],
    output_features={"inputs": feature, "targets": feature},
    keep_text=False,
    shards={"train": 3},
)
seqmill.TaskRegistry.add(
    "stream",
    seqmill.TextLineDataSource({"train": DATA / "stream.txt"}),
    preprocessors=[seqmill.Rekey({"targets": "text"})],
    token_preprocessors=[seqmill.ConcatenateAndSplit()],
    output_features={"targets": feature},
    shards={"train": 2},
)
seqmill.MixtureRegistry.add("supervised", ["pairs", "few"], default_rate=seqmill.rate_num_examples)
seqmill.MixtureRegistry.add("with_spans", [("pairs", 20), ("documents", 1)])
