"""Data sets that TensorFlow Datasets prepared. They are read from their files, without TFDS."""

import functools
import os
import re
from collections.abc import Iterator, Sequence
from typing import Any

from seqmill import storage
from seqmill.columns.batch import Batch
from seqmill.columns.ledger import Ledger
from seqmill.columns.nested import NestedFields, names_to_suggest
from seqmill.errors import DataError, SpecError, suggest
from seqmill.options import Location, options
from seqmill.sources.base import Piece, Split
from seqmill.sources.prepared import PreparedDataSource, StoredSplit, files_in, read_json
from seqmill.sources.record_files import RecordFiles
from seqmill.sources.slices import parse_slices
from seqmill.sources.tfds_features import Leaf, leaves_of, nested
from seqmill.sources.wire import ParsedExamples
from seqmill.storage import File

_INFO, _FEATURES = "dataset_info.json", "features.json"
_NAME = re.compile(r"(?P<folder>\w+(/[\w.+-]+)?)(:(?P<version>(\d+|\*)(\.(\d+|\*)){2}))?")
_SHARD_NAME = "{DATASET}-{SPLIT}.{FILEFORMAT}-{SHARD_X_OF_Y}"


@options
class TfdsDataSource(NestedFields, RecordFiles, PreparedDataSource):
    """A prepared data set such as `glue/cola:2.0.0`. Each of its features is a column."""

    name: str
    data_dir: Location | None = None  # by default, where TFDS looks

    def __post_init__(self) -> None:
        if not _NAME.fullmatch(self.name):
            raise SpecError(f"name: expected NAME/CONFIG:1.0.0 or a part of it, not {self.name!r}.")
        for expressions in self.selection.values():
            parse_slices("+".join(expressions))
        super().__post_init__()
        _ = self._root  # so that workers look where the launcher did

    @functools.cached_property
    def _root(self) -> str:
        default = os.environ.get("TFDS_DATA_DIR") or "~/tensorflow_datasets"
        return str(self.data_dir or storage.absolute(default))

    def _info_file(self) -> File:
        """That of the newest version which fits the name."""
        folder, _, version = self.name.partition(":")
        default = storage.stat(storage.join(self._root, folder, ".config", "metadata.json"))
        if default:
            folder = f"{folder}/{read_json(default)['default_config_name']}"
        by_version = {
            tuple(map(int, number.split("."))): file
            for file in storage.glob(f"{folder}/{version or '*'}/{_INFO}", self._root)
            if re.fullmatch(r"\d+\.\d+\.\d+", number := file.path.split("/")[-2])
        }
        if by_version:
            return by_version[max(by_version)]
        data_set = folder.partition("/")[0]
        prepared = [
            f"{data_set}/{file.name}".removesuffix(f"/{_INFO}")
            for folders in ("*", "*/*")
            for file in storage.glob(f"{data_set}/{folders}/{_INFO}", self._root)
        ]
        prepared = [":".join(each.rsplit("/", 1)) for each in prepared]
        raise SpecError(
            f"the TFDS data set {self.name} is not prepared in {self._root}. "
            f"{suggest(self.name, prepared) if prepared else ''}\nNothing is downloaded: run "
            f"`tfds build {self.name}` first, or correct `data_dir`."
        )

    def stored_names(self) -> Sequence[str]:
        return [split["name"] for split in read_json(self._info_file()).get("splits", ())]

    def stored_split(self, name: str) -> StoredSplit:
        info_file = self._info_file()
        info, folder = read_json(info_file), info_file.path.rpartition("/")[0]
        if (file_format := info.get("fileFormat", "tfrecord")) != "tfrecord":
            raise SpecError(
                f"{folder} was prepared as {file_format}, and only TFRecord files are read.\n"
                "Prepare it with `--file_format=tfrecord`, or use a `function` source."
            )
        (split,) = (each for each in info["splits"] if each["name"] == name)
        lengths = list(map(int, split.get("shardLengths", ())))
        names = [_shard_name(info["name"], split, n, len(lengths)) for n in range(len(lengths))]
        *shards, features = files_in(folder, [*names, _FEATURES])
        return StoredSplit(shards, lambda: lengths, [info_file, features])

    def records(
        self, split: Split, piece: Piece, columns: frozenset[str] | None, ledger: Ledger
    ) -> Iterator[Batch]:
        keys, every = self.top_level(columns), _leaves(split.files[-1])
        leaves = [leaf for leaf in every if leaf.dtype and (keys is None or leaf.path[0] in keys)]
        for leaf in every:
            if not leaf.dtype and (path := ".".join(leaf.path)) in {
                *(keys or ()),
                *(columns or ()),
            }:
                raise DataError(
                    f"only TFDS itself can decode the feature {path!r}.\n"
                    "Use a `function` source that returns `tfds.load(...)`."
                )
        stored = {key: each for leaf in leaves for key, each in leaf.stored.items()}
        types = {key: each.field.arrow_type for key, each in stored.items()}
        for frames in self._frames(split, piece):
            examples = ParsedExamples(frames.payloads())
            values, problems = {}, dict[int, str]()
            for key, feature in stored.items():
                values[key], misfits = feature.read(examples, key)
                problems |= misfits
            batch = Batch.at(piece.file, frames.offsets, values)
            batch = ledger.reject_rows(batch, problems | examples.problems(), "bad tf.Example")
            batch = ledger.require(batch, types, nullable=True)
            found = nested(leaves, batch.columns)
            unread = names_to_suggest((leaf.path[0] for leaf in every), keys, found, len(batch))
            yield batch.with_columns(unread | found)

    def check_total(self, split: Split, records: int) -> None:
        """Only the stated counts show a shard that is cut between two records."""
        if split.name in self.hold_out:
            return
        stated = 0
        for each in self._slices(split.name):
            stated += len(each.rows(self.stored_split(each.split).count_rows()))
        if records != stated:
            raise DataError(
                f"{_INFO} promises {stated:,} examples, but the files have {records:,}.\n"
                "Prepare or fetch the data set again."
            )


def _shard_name(data_set: str, split: dict[str, Any], number: int, count: int) -> str:
    index, total = (f"{each:0{max(len(str(count)), 5)}}" for each in (number, count))
    values = {"DATASET": data_set, "SPLIT": split["name"], "FILEFORMAT": "tfrecord"}
    values |= {"SHARD_INDEX": index, "NUM_SHARDS": total, "SHARD_X_OF_Y": f"{index}-of-{total}"}
    template = split.get("filepathTemplate") or _SHARD_NAME
    return re.sub(r"\{(\w+)\}", lambda found: values.get(found[1], found[0]), template)


@functools.lru_cache(64)
def _leaves(features: File) -> list[Leaf]:
    return list(leaves_of(read_json(features)))
