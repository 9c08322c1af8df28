"""Where a PyTorch dataset is, in the main process or in one of a DataLoader's workers."""

from collections.abc import Iterator, Mapping
from typing import Any

import msgspec

from seqmill.errors import SpecError


class Turn(msgspec.Struct):
    """Items are numbered from the start of a pass."""

    epoch: int
    workers: int = 1
    read: int = 0  # with those that were left to other workers
    next: int = 0  # the item that this worker hands on next
    ended: bool = False


class WorkerState(msgspec.Struct):
    seqmill_stream: dict[str, Any]
    turn: Turn


def parse_state(state: Any) -> WorkerState:
    try:
        return msgspec.convert(state, WorkerState)
    except msgspec.ValidationError as error:
        raise SpecError(f"this is not a state that state_dict() gave: {error}") from None


def furthest_state(state: Any) -> WorkerState:
    """A rank's place, from a dataset's state or from a loader's, which has one for each worker."""
    found = list(map(parse_state, _states_in(state))) or [parse_state(state)]
    turns = [each.turn for each in found]
    waiting = sorted(turn.next for turn in turns)
    has_no_gap = waiting == list(range(waiting[0], waiting[0] + turns[0].workers))
    if not has_no_gap or state.get("_steps_since_snapshot"):
        raise SpecError(
            "this loader's state is not one point in the stream.\nSave it from a loader with "
            "`batch_size=None` and `snapshot_every_n_steps=1`, or resume with `load_state_dict`."
        )
    return max(found, key=lambda each: each.turn.read)


def _states_in(state: Any) -> Iterator[Mapping[str, Any]]:
    if isinstance(state, Mapping):
        if "seqmill_stream" in state:
            yield state
        else:
            for value in state.values():
                yield from _states_in(value)
