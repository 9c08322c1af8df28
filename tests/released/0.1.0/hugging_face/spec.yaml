vocabularies:
  own: {type: huggingface, path: model/tokenizer.json}
tasks:
  lines:
    source: {type: text, splits: {train: lines.txt}}
    shuffle: false
    output_features:
      text: {vocabulary: own, add_bos: false}
