"""What the tests and the script that wrote the frozen files share."""

import base64
import hashlib
import itertools
import json
import zlib
from pathlib import Path

import numpy as np

import seqmill

FROZEN = Path(__file__).with_name("0.1.0")
MARKERS = slice(28, 7428)  # the ids that occur once in all the data
_ID_ARRAYS = ("inputs", "targets", "encoder_input_tokens", "decoder_target_tokens")


def load(name):
    return json.loads((FROZEN / name).read_text("utf-8"))


def dataset_of(settings, host, hosts, folder=FROZEN / "built_in/cache"):
    arguments = dict(settings)
    if options := arguments.pop("converter"):
        arguments["feature_converter"] = seqmill.EncDecFeatureConverter(**options)
    cache = seqmill.open_cache(folder)
    return cache.get_dataset(**arguments, shard_info=seqmill.ShardInfo(host, hosts))


def open_read(settings, host, hosts):
    return iter(dataset_of(settings, host, hosts))


def digest(batch):
    arrays = [[name, str(each.dtype), each.tolist()] for name, each in sorted(batch.items())]
    return hashlib.sha256(json.dumps(arrays).encode()).hexdigest()[:16]


def next_digests(batches, count):
    return list(map(digest, itertools.islice(batches, count)))


def count_markers(batches):
    """How often each marker occurs in these batches."""
    ids = [batch[name].ravel() for batch in batches for name in _ID_ARRAYS if name in batch]
    return np.bincount(np.concatenate([[0], *ids]), minlength=MARKERS.stop)[MARKERS]


def pack_counts(counts):
    return base64.b64encode(zlib.compress(counts.astype("<u2").tobytes(), 9)).decode()


def unpack_counts(text):
    return np.frombuffer(zlib.decompress(base64.b64decode(text)), "<u2").astype(np.int64)


def shard_hashes(cache):
    files = [*cache.glob("*/*.tfrecord-*"), *cache.glob("*/*.index-*")]
    return {
        file.relative_to(cache).as_posix(): hashlib.sha256(file.read_bytes()).hexdigest()
        for file in sorted(files)
    }


def examples_of(cache, task):
    return [each["targets"].tolist() for each in cache.get_dataset(task, shuffle=False)]
