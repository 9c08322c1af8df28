"""Tokenizes a file on two threads and writes nothing. Usage: bare_loop.py MODEL FILE"""

import functools
import sys

import msgspec

model, path = sys.argv[1:]
is_hugging_face = model.endswith(".json")
if is_hugging_face:
    import tokenizers

    tokenizers.set_max_threads(2)
    tokenizer = tokenizers.Tokenizer.from_file(model).compile()
    encode = functools.partial(tokenizer.encode_batch, add_special_tokens=False)
else:
    import sentencepiece

    processor = sentencepiece.SentencePieceProcessor(model_file=model)
    encode = functools.partial(processor.encode, num_threads=2, return_type="numpy")
with open(path, "rb") as file:
    while texts := file.readlines(4 << 20):
        if path.endswith(".jsonl"):
            texts = [msgspec.json.decode(line)["text"] for line in texts]
        elif path.endswith(".tsv"):
            texts = [side for line in texts for side in line.split(b"\t")]
        if is_hugging_face and not path.endswith(".jsonl"):
            texts = list(map(bytes.decode, texts))
        encode(texts)
