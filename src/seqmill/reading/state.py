"""Where an iterator is, as plain data. docs/architecture.md explains the terms."""

from typing import Annotated, Any, NamedTuple, TypeVar

import msgspec
from msgspec import Struct

from seqmill.errors import SpecError
from seqmill.reading.too_long import Losses

VERSION = 2  # of the order, as well as of this layout

T = TypeVar("T")
Count = Annotated[int, msgspec.Meta(ge=0)]
Positive = Annotated[int, msgspec.Meta(gt=0)]


class Recipe(NamedTuple):
    """All that decides which examples are made of a task's records, in words for an error."""

    steps: str
    features: str
    lengths: str


class Track(Struct, frozen=True, array_like=True):
    """One build of one task in a run, with the sizes that fix its order in every lane."""

    task: str
    build: str
    data: str  # a digest of the split's shards, which another build may share
    records: Positive
    pool_bytes: Positive
    window_records: Count  # 0 if each record gives one example, so that windows do not matter
    recipe: Recipe


class Cursor(Struct, frozen=True, array_like=True):
    """Where a lane is in one track. Positions count the lane's records over all epochs.

    The next example is number `given` of those made from the records `start` to `stop`. Until one
    is given, `stop` is open. `held` ids from the records since `held_from` wait to be joined to
    those that follow `start`.
    """

    start: Count = 0
    stop: Count = 0
    given: Count = 0
    held_from: Count = 0
    held: Count = 0
    losses: Losses = {}


class Mark(Struct, frozen=True, omit_defaults=True):
    """A point between two examples of a lane."""

    cursors: list[Cursor]  # one for each track
    tokens: Count = 0  # delivered since the run began
    phase: Count = 0
    # With shares of examples: the schedule's slots that are used, and the tracks that it omits.
    drawn: Count = 0
    omitted: list[Count] = []
    # Where tokens are shared out: what each track has delivered in this phase.
    served: list[Count] = []


class Part(NamedTuple):
    """Examples of one track that follow each other."""

    track: Count
    cursor: Cursor
    examples: Count
    end: Count | None  # of the track in this lane, when they were drawn


class Place(Struct, frozen=True, omit_defaults=True):
    """A lane before its row number `row`.

    The lane goes on from `mark`. With packing, the open window comes first: the rows made of these
    parts, of which `given` are used.
    """

    mark: Mark
    row: Count = 0
    parts: list[Part] = []
    given: Count = 0
    shift: Count = 0  # how far `continue_from` has raised the numbers of the lane's rows


class State(Struct, frozen=True, omit_defaults=True):
    version: int
    read: dict[str, Any]  # the settings and the rates
    lanes: Positive
    tracks: list[Track]  # also those that are no longer read; a task's last one counts
    position: Count  # the rows that all hosts together have been given
    places: list[tuple[Count, Place]]  # of the lanes that this host reads
    ended: bool = False
    passed: Count = 0  # steps in which this host gave nothing, since the last `continue_from`

    def __post_init__(self) -> None:
        for lane, place in self.places:
            named = [*place.mark.omitted, *(part.track for part in place.parts)]
            fits = len(place.mark.cursors) == len(self.tracks) > max(named, default=0)
            if lane >= self.lanes or not fits:
                raise ValueError(f"lane {lane} does not match the rest")


class _Versioned(Struct):
    version: int


def as_json(value: object) -> Any:
    return msgspec.json.decode(msgspec.json.encode(value))


def version_of(state: Any) -> int:
    version = parsed(state, _Versioned).version
    if not 1 <= version <= VERSION:
        raise SpecError(
            f"this state has version {version}, and this seqmill reads up to {VERSION}.\n"
            "Resume with the release that saved it."
        )
    return version


def parsed(state: Any, kind: type[T]) -> T:
    try:
        return msgspec.convert(state, kind)
    except msgspec.ValidationError as error:
        raise SpecError(f"this is not a state that get_state() gave: {error}") from None
