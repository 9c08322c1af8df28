"""Tasks of a seqio module with steps after the cache: seqmill's reader against seqio's."""

import itertools
import runpy
import subprocess
import time

import seqio
from harness import ENVIRONMENT, SEQMILL, arguments, print_table, repeat_to, t5_model

import seqmill

MODULE = """
import functools, seqio
from t5.data import preprocessors as t5

feature = seqio.Feature(seqio.SentencePieceVocabulary({model!r}, extra_ids=100))
eos = seqio.preprocessors.append_eos_after_trim

def add(name, path, parse, *later):
    steps = [parse, seqio.preprocessors.tokenize, seqio.CacheDatasetPlaceholder(), *later, eos]
    source = seqio.TextLineDataSource(dict(train=path))
    seqio.TaskRegistry.add(name, source, dict(inputs=feature, targets=feature), steps)

text = seqio.map_over_dataset(lambda line: dict(inputs="", targets=line))
drop_noise = functools.partial(
    t5.denoise, noise_density=0.15, noise_mask_fn=t5.iid_noise_mask,
    inputs_fn=t5.drop_noise_tokens, targets_fn=t5.drop_nonnoise_tokens,
)
add("built_in", {lines!r}, text, t5.span_corruption)
add("row_wise", {lines!r}, text, drop_noise)
rejoin = t5.reduce_concat_tokens, t5.split_tokens_to_inputs_length
add("across", {lines!r}, text, *rejoin, drop_noise)
"""
LENGTHS = {"inputs": 512, "targets": 114}
CASES = {
    "span_corruption, as the built-in step": ("built_in", 4_000),
    "a step on each example, in tf.data": ("row_wise", 30_000),
    "steps across examples, in tf.data": ("across", 4_000),
}

options = arguments(__doc__)
module, cache = options.scratch / "tasks.py", options.scratch / "cache"
lines = repeat_to(options.corpus / "lines.txt", 4, options.scratch)
module.write_text(MODULE.format(model=t5_model(), lines=str(lines)))
build = [*SEQMILL, "build", module, "--cache", cache, "--workers", "1"]
subprocess.run(build, env=ENVIRONMENT, check=True, capture_output=True)
opened = seqmill.open_cache(cache, module)
runpy.run_path(str(module))
seqio.set_global_cache_dirs([str(cache)])


def per_cpu_second(examples: object, count: int) -> float:
    """Start-up is included, since a reader works ahead of its first example."""
    started = time.process_time()
    for _ in itertools.islice(examples, count):
        pass
    return count / (time.process_time() - started)


rows = []
for title, (name, count) in CASES.items():
    count //= 4 if options.quick else 1
    ours = opened.get_dataset(name, LENGTHS, num_epochs=None, too_long="trim")
    theirs = seqio.TaskRegistry.get(name).get_dataset(LENGTHS, use_cached=True, num_epochs=None)
    rates = per_cpu_second(ours, count), per_cpu_second(theirs.as_numpy_iterator(), count)
    rows.append([title, *rates, rates[0] / rates[1]])
print_table(["examples per CPU-second", "seqmill", "seqio", "ratio"], rows)
