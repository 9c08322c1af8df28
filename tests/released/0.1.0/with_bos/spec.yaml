vocabularies:
  ids: {type: passthrough, size: 70, eos_id: 2, bos_id: 1}
tasks:
  documents:
    source: {type: jsonl, splits: {train: ids.jsonl}}
    output_features: {targets: {vocabulary: ids, add_bos: true}}
