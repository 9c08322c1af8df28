"""Tokenizes chats as users of transformers do: MODEL CHATS OUTPUT."""

import sys

import datasets
from transformers import AutoTokenizer

model, chats, output = sys.argv[1:]
tokenizer = AutoTokenizer.from_pretrained(model)
dataset = datasets.Dataset.from_json(chats, cache_dir=output)
# Batched, and without a mask, which this model's template cannot give: the fastest way there is.
dataset.map(
    lambda batch: {"input_ids": tokenizer.apply_chat_template(batch["messages"])["input_ids"]},
    batched=True,
    remove_columns=["messages"],
)
