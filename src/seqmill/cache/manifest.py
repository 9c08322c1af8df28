"""The description of one cached task. docs/cache-format.md specifies it."""

from typing import Annotated, Any, Literal

import msgspec
from msgspec import Struct

from seqmill.cache import sealed_json
from seqmill.errors import CacheError
from seqmill.records.field import Field

# The newest that this release reads. Version 2 adds loss masks, and a field's `inner` and `splits`.
# A task without those is still written as version 1, which every release reads.
FORMAT_VERSION = 2
TEXT_SUFFIX = "_pretokenized"  # ends the name of the field that keeps a feature's text


# Everything in a manifest that becomes part of a path is constrained, so none leaves the cache.
SPLIT_NAME = r"^\w[\w.+-]*\Z"
SplitName = Annotated[str, msgspec.Meta(pattern=SPLIT_NAME)]
Digest = Annotated[str, msgspec.Meta(pattern=r"^[0-9a-f]{64}\Z")]
RelativePath = Annotated[str, msgspec.Meta(pattern=r"^\w[\w.+-]*(/\w[\w.+-]*)*\Z")]


class VocabularyInfo(Struct, frozen=True, omit_defaults=True):
    type: str
    sha256: Digest  # of the content, and the name of its copy in the cache
    settings: dict[str, Any]
    size: int
    pad_id: int | None
    eos_id: int | None
    bos_id: int | None
    unk_id: int | None
    sentinels: tuple[int, ...] = ()  # the ids of `<extra_id_0>` and so on, if its file has those


class FeatureInfo(Struct, frozen=True, omit_defaults=True):
    """An output feature. It is stored if `Manifest.fields` has it, or else made at read time."""

    vocabulary: VocabularyInfo
    add_eos: bool
    add_bos: bool  # a stored feature then starts with exactly one BOS
    store_eos: bool  # a stored feature then ends with exactly one EOS; otherwise the reader adds it
    required: bool
    # Set if the field `<feature>_loss_mask` is stored; "turns" marks a conversation. Such ids are
    # stored whole, with any EOS, so `add_eos` is false.
    loss_mask: Literal["tokens", "turns"] | None = None


class StepInfo(Struct, frozen=True):
    """A read-time step. A user's own is known by name only, and needs the spec."""

    name: str
    options: dict[str, Any] = {}
    built_in: bool = True


class FeatureCounts(Struct, frozen=True):
    """Lengths include BOS but not the final EOS, whether or not that is stored."""

    tokens: int = 0
    longest: int = 0
    unknown: int = 0
    # Length to examples. Exact up to 4,096; longer lengths are rounded up by less than 1/128.
    histogram: dict[int, int] = {}
    # As seqio counts: without any pad or EOS id.
    plain_tokens: int = 0
    plain_longest: int = 0
    untrained: int = 0  # the tokens that a loss mask leaves out


class Counts(Struct, frozen=True):
    """`read + added - sum(dropped.values()) == examples`."""

    read: int = 0
    added: int = 0  # by steps that make several examples of one
    dropped: dict[str, int] = {}
    bad: int = 0  # how many of the dropped were bad records
    examples: int = 0
    features: dict[str, FeatureCounts] = {}
    groups: dict[str, int] = {}  # examples by the values of the task's `count_by` columns


class SkippedRecord(Struct, frozen=True):
    place: str
    problem: str


class ShardEntry(Struct, frozen=True):
    examples: int
    size: int
    index_size: int
    index_sha256: Digest  # the index holds a checksum of every block, so this covers the shard


class SplitInfo(Struct, frozen=True):
    shuffled: bool
    counts: Counts
    shards: list[ShardEntry]
    first_skipped: list[SkippedRecord] = []


class InputFile(Struct, frozen=True):
    name: str
    size: int
    stamp: str
    content_hash: str | None = None  # of local files; a store's stamp is a checksum already


class UsedFile(Struct, frozen=True):
    stamp: str
    content: str | None  # a hash; None if the code looked for the file and it was not there


class Uses(Struct, frozen=True, omit_defaults=True):
    """What the user's code used beside the task's input files."""

    libraries: dict[str, str] = {}  # versions, by module
    variables: dict[str, str] = {}  # hashes of environment variables
    files: dict[str, UsedFile] = {}  # by path; a folder that was listed ends with a slash
    folder: str = ""  # where the code lay, so that its files are found after a move
    on_cluster: bool = False


class Inputs(Struct, frozen=True):
    files: dict[str, list[InputFile]]  # by split; under "" the files that steps open
    libraries: dict[str, str]
    uses: Uses | None = None  # 0.1.0 did not record them


class FileEntry(Struct, frozen=True):
    size: int
    sha256: Digest


class Manifest(Struct, frozen=True, kw_only=True):
    format_version: int = 1
    task: str
    build_id: str
    fingerprint: Digest  # of the definition and the content of the inputs
    definition: dict[str, Any]
    inputs: Inputs
    fields: dict[str, Field]  # everything in a record: ids, kept text and pass-through columns
    features: dict[str, FeatureInfo]
    token_preprocessors: list[StepInfo]
    splits: dict[SplitName, SplitInfo]
    files: dict[RelativePath, FileEntry] = {}  # the rest of the folder: metadata and artifacts

    def __post_init__(self) -> None:
        # A reader of version 1 would train on the tokens that a mask leaves out, and would take the
        # filler of a field that a split lacks for data.
        is_plain = all(each == Field(each.dtype, each.is_list) for each in self.fields.values())
        if not is_plain or any(feature.loss_mask for feature in self.features.values()):
            msgspec.structs.force_setattr(self, "format_version", max(self.format_version, 2))

    @property
    def from_seqio(self) -> bool:
        """Whether a seqio module defines the task. Only such a definition has this key."""
        return "stored" in self.definition

    def encode(self) -> bytes:
        return sealed_json.encode(self)


class _Versioned(Struct):
    format_version: int


def decode_manifest(content: bytes, path: str) -> Manifest:
    try:
        version = msgspec.json.decode(content, type=_Versioned).format_version
        if version > FORMAT_VERSION:
            raise NewerFormatError(
                f"{path} has format version {version}, and this seqmill reads up to "
                f"{FORMAT_VERSION}.\nUpgrade seqmill."
            )
        return sealed_json.decode(content, Manifest)
    except (msgspec.DecodeError, UnicodeDecodeError) as error:
        raise CacheError(f"{path} is damaged: {error}\nRun `seqmill build` again.") from None


class NewerFormatError(CacheError):
    """Unlike a damaged task, one that a later release wrote is never built over."""
