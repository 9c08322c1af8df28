"""Takes a run up from saved states: exactly as it was, or with other hosts, rates and lengths."""

import dataclasses
import warnings
from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import Any

from msgspec.structs import replace

from seqmill.errors import CacheError, SeqmillError, SpecError, unknown
from seqmill.reading import migration
from seqmill.reading.cached_task import CachedTask
from seqmill.reading.differences import check_alike, differences, refusal
from seqmill.reading.host import Host, next_row
from seqmill.reading.plan import Plan, plan_read
from seqmill.reading.settings import ShardInfo
from seqmill.reading.state import Cursor, Mark, Place, State, Track, parsed, version_of
from seqmill.reading.stream import Stream
from seqmill.reading.task_read import TaskRead, data_digest

_ORDER = ("split", "shuffle", "seed")  # with other ones, a position means other records


def resume(plan: Plan, saved: Any) -> Host:
    if version_of(saved) == 1:
        (state,) = migration.migrate(plan, [saved], alone=True)
        return _continued(_on_builds(plan, state.tracks), [state])
    state = parsed(saved, State)
    plan = _on_builds(plan, state.tracks)
    _check_order(plan, state)
    if changes := differences(state, plan):
        raise refusal(changes)
    stream, places = Stream(plan, state.lanes, state.tracks), dict(state.places)
    leaving = {track: _reopened(stream, track) for track in _leaving(stream, places.values())}
    stream = dataclasses.replace(stream, leaving=leaving)
    return Host(stream, state.position, places, ended=state.ended, passed=state.passed)


def continue_from(plan: Plan, saved: Iterable[Any], newest: bool | Collection[str]) -> Host:
    if isinstance(saved, Mapping | str) or not (saved := list(saved)):
        raise SpecError("continue_from takes a list with the state of each earlier host.")
    if set(map(version_of, saved)) == {1}:
        states = migration.migrate(plan, saved, alone=False)
    else:
        states = [parsed(each, State) for each in saved]
    check_alike(states)
    named = {newest} if isinstance(newest, str) else newest
    moving = set(plan.task_names if named is True else named or ())
    for name in moving - set(plan.task_names):
        raise unknown("task in `newest`:", name, plan.task_names)
    for name in moving & plan.tasks.keys():
        plan.tasks[name].cached.check_is_newest()
    staying = [track for track in states[0].tracks if track.task not in moving]
    return _continued(_on_builds(plan, staying), states)


def _on_builds(plan: Plan, tracks: Sequence[Track]) -> Plan:
    """The same read of the builds that the run was reading, whose counts also give the rates."""
    latest = {track.task: track for track in tracks}
    tasks = {name: task for name, task in plan.tasks.items() if name in latest}
    behind = [name for name, task in tasks.items() if task.data != latest[name].data]
    if not behind:
        return plan
    selection = plan.origin.selection()
    split = plan.settings.split
    earlier = {name: _build_of(latest[name], selection.tasks[name], split) for name in behind}
    return plan_read(selection.with_tasks(earlier), plan.settings)


def _build_of(track: Track, task: CachedTask, split: str) -> CachedTask:
    """The track's build or, once that is pruned, another that differs only in other splits."""
    if data_digest(task, split) == track.data:
        return task
    try:
        return task.at_build(track.build)
    except CacheError:
        for other in map(task.at_build, task.earlier_builds()):
            if data_digest(other, split) == track.data:
                return other
        raise


def _check_order(plan: Plan, state: State) -> None:
    old = state.read | {"lanes": state.lanes}
    new = plan.description | {"lanes": plan.settings.lanes or state.lanes}
    for name in (*_ORDER, "lanes"):
        if old.get(name) != new[name]:
            raise SpecError(
                f"this state was saved with other {name}, {old.get(name)} then and {new[name]} "
                "now, so it marks no place in this read.\nThe split, the shuffling, the seed and "
                "the lanes stay the same for a whole run, also with continue_from."
            )


def _continued(plan: Plan, states: Sequence[State]) -> Host:
    old = states[0]
    _check_order(plan, old)
    position = max(state.position for state in states)
    stream = Stream(plan, old.lanes, _tracks_after(old.tracks, plan, old.lanes))
    # The host that gave a lane's last row is the one that got furthest in it.
    furthest = sorted((each for state in states for each in state.places), key=lambda e: e[1].row)
    places = dict.fromkeys(range(old.lanes), Stream(plan, old.lanes, old.tracks).first_place())
    places |= dict(furthest)

    changed = {n for n, track in enumerate(old.tracks) if track.recipe != stream.tracks[n].recipe}
    same_rows = all(
        old.read.get(name) == plan.description[name]
        for name in ("sequence_length", "feature_converter")
    )
    leaving = _still_readable(stream, places.values()) if same_rows else {}
    finishable = ({*stream.track_of.values()} | leaving.keys()) - changed if same_rows else set()
    same_mixing = all(old.read.get(name) == plan.description[name] for name in ("rates", "epochs"))
    for lane, place in places.items():
        if not all(part.track in finishable for part in place.parts):
            place = _before_its_window(place)
        cursors = list(place.mark.cursors)
        for number in changed:
            cursors[number] = _remade(cursors[number], old.tracks[number], stream.tracks[number])
        mark = replace(place.mark, cursors=cursors)
        if not same_mixing or len(stream.tracks) > len(cursors):
            mark = Mark(cursors, mark.tokens)
        # A lane is behind if it had ended, or if another host passed over more empty turns than its
        # own. Its next row takes its next turn, and `shift` keeps its packing the same.
        row = next_row(lane, old.lanes, position)
        places[lane] = replace(place, mark=mark, row=row, shift=place.shift + row - place.row)
    for track in stream.tracks[len(old.tracks) :]:
        epoch = _epoch_reached(track.task, old, places)
        for lane, place in places.items():
            start = ShardInfo(lane, old.lanes).count_before(epoch * track.records)
            mark = replace(place.mark, cursors=[*place.mark.cursors, Cursor(start)])
            places[lane] = replace(place, mark=mark)
    return Host(dataclasses.replace(stream, leaving=leaving), position, places)


def _tracks_after(old: Sequence[Track], plan: Plan, lanes: int) -> list[Track]:
    """Every track keeps its number and its sizes. A new task or build gets a new track."""
    tracks, numbers = list(old), {track.task: number for number, track in enumerate(old)}
    for fresh in Stream.start(plan, lanes).tracks:
        number = numbers.get(fresh.task)
        if number is None or old[number].data != fresh.data:
            plan.tasks[fresh.task].cached.check_is_newest()
            tracks.append(fresh)
        else:
            window = fresh.window_records and (old[number].window_records or fresh.window_records)
            tracks[number] = replace(old[number], recipe=fresh.recipe, window_records=window)
    return tracks


def _epoch_reached(task: str, old: State, places: Mapping[int, Place]) -> int:
    """Another build has another order, so the task's epoch begins again: nothing is skipped."""
    for number, track in reversed(list(enumerate(old.tracks))):
        if track.task == task:
            starts = {lane: place.mark.cursors[number].start for lane, place in places.items()}
            return min(start * old.lanes + lane for lane, start in starts.items()) // track.records
    return 0


def _before_its_window(place: Place) -> Place:
    cursors = list(place.mark.cursors)
    for part in place.parts:
        cursors[part.track] = part.cursor
    return Place(Mark(cursors, place.mark.tokens), place.row)


def _remade(cursor: Cursor, old: Track, new: Track) -> Cursor:
    """The records of the open window will give other examples, so it is read from its start."""
    if cursor.held and old.recipe[:2] != new.recipe[:2]:  # only other lengths hold the same ids
        return Cursor(cursor.held_from, losses=cursor.losses)
    return replace(cursor, stop=0, given=0)


def _leaving(stream: Stream, places: Iterable[Place]) -> set[int]:
    return {part.track for place in places for part in place.parts} - {*stream.track_of.values()}


def _still_readable(stream: Stream, places: Iterable[Place]) -> dict[int, TaskRead]:
    found = {}
    for track in _leaving(stream, places):
        try:
            found[track] = _reopened(stream, track)
        except SeqmillError as error:
            warnings.warn(
                "the packed rows that were open cannot be finished, so the examples in them are "
                f"read again: {error}",
                stacklevel=5,
            )
    return found


def _reopened(stream: Stream, number: int) -> TaskRead:
    """A task that the run no longer reads, or its earlier build, as the run was reading it."""
    track, selection = stream.tracks[number], stream.plan.origin.selection()
    cached = selection.tasks.get(track.task)
    if cached is None and selection.catalog is not None:
        cached = selection.catalog.task(track.task, may_resume=True)
    if cached is not None:
        cached = _build_of(track, cached, stream.plan.settings.split)
        if (task := stream.plan.read_of(cached)).recipe == track.recipe:
            return task
    raise SpecError(
        f"task {track.task} has examples in the open window, and can no longer be read as it was."
    )
