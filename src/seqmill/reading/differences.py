"""Says how saved states differ from a read, and from each other."""

from collections.abc import Mapping, Sequence
from typing import Any

from seqmill.errors import SpecError
from seqmill.reading.plan import Plan
from seqmill.reading.state import State

_MOST_SHOWN = 4


def differences(state: State, plan: Plan) -> str:
    """Each thing that differs, with its old and new value. Empty if the read is the state's."""
    old, new = _by_name(state.read), _by_name(plan.description)
    if old.get("sequence_length") == new["sequence_length"]:
        recipes = {track.task: track.recipe for track in state.tracks}
        for name in plan.tasks.keys() & recipes.keys():
            for values, recipe in ((old, recipes[name]), (new, plan.tasks[name].recipe)):
                values[f"read-time steps of {name}"] = recipe.steps
                values[f"features of {name}"] = recipe.features
                values[f"too_long of {name}"] = recipe.lengths
    return described(old, new)


def described(old: Mapping[str, Any], new: Mapping[str, Any]) -> str:
    changed = [name for name in new if old.get(name) != new[name]]
    shown = [f"{name}, {_contrast(old.get(name), new[name])}" for name in changed[:_MOST_SHOWN]]
    more = f", and {len(changed) - _MOST_SHOWN} more" * (len(changed) > _MOST_SHOWN)
    return "; and other ".join(shown) + more


def refusal(changes: str) -> SpecError:
    return SpecError(
        f"this state was saved with other {changes}.\nRead with the same settings, or pass "
        "the states of all hosts to dataset.continue_from(states), which takes other ones."
    )


def check_alike(states: Sequence[State]) -> None:
    """Refuses states unless they are those of all the hosts of one run, at one step."""
    first, hosts = states[0], list(map(_host_of, states))
    for state in states:
        old, new = (
            _by_name(each.read)
            | {"shard_info": None, "hosts": _host_of(each)[1], "lanes": each.lanes}
            | {"builds": {track.task: track.build for track in each.tracks}}
            for each in (first, state)
        )
        if (changes := described(old, new)) or len(state.tracks) != len(first.tracks):
            raise SpecError(
                f"these states are not of one run: they have other {changes or 'tasks'}."
            )
    indexes, count = [index for index, _ in hosts], hosts[0][1]
    if sorted(indexes) != list(range(count)):
        missing = sorted(set(range(count)) - set(indexes))
        problem = f"that of host {missing[0]} is missing" if missing else "one is given twice"
        raise SpecError(
            f"continue_from needs the states of all {count} earlier hosts, and {problem}.\n"
            "Pass one state of each, saved at the same step."
        )
    _check_same_step(states)


def _check_same_step(states: Sequence[State]) -> None:
    step = len(states) * (states[0].read.get("batch_size") or 1)

    def given(state: State) -> int:
        return state.position - state.passed * step

    ahead, running = max(states, key=given), [state for state in states if not state.ended]
    for state in running:
        if behind := given(ahead) - given(state):
            raise SpecError(
                f"these states are from different steps: host {_host_of(state)[0]} is "
                f"{behind // step} behind host {_host_of(ahead)[0]}.\n"
                "Pass states that were saved with the same checkpoint."
            )
    # A lane has one place, which cannot say that later rows were given and earlier ones were not.
    furthest = max(state.position for state in states)
    if ahead.lanes % len(states) and any(state.position < furthest for state in running):
        raise SpecError(
            f"these {len(states)} hosts share {ahead.lanes} lanes without `batch_size`, and have "
            "drifted apart since a lane ended.\nFinish the read on the same hosts with set_state, "
            "or pass states from before the first lane ended."
        )


def _host_of(state: State) -> tuple[int, int]:
    match state.read.get("shard_info"):
        case [int(index), int(count)]:
            return index, count
    raise SpecError("this is not a state that get_state() gave: it names no host.")


def _by_name(read: Mapping[str, Any]) -> dict[str, Any]:
    """A description with the rates and limits by task, so that only those that differ are shown."""
    named = dict(read)
    named["rates"] = {
        f"{task}{f' after {after:,} tokens' if after else ''}": f"{share} of {unit}"
        for after, unit, shares in read.get("rates", ())
        for task, share in shares
    }
    named["tasks"] = [task for _, _, shares in read.get("rates", ()) for task, _ in shares]
    limits = named.pop("epochs", None) or [None, {}]
    return named | {"num_epochs": limits[0], "max_epochs": limits[1]}


def _contrast(old: Any, new: Any) -> str:
    if isinstance(old, dict) and isinstance(new, dict):
        keys = [key for key in {**old, **new} if old.get(key) != new.get(key)][:_MOST_SHOWN]
        old, new = ({key: each[key] for key in keys if key in each} for each in (old, new))
    elif isinstance(old, list) and isinstance(new, list) and len(old + new) > 4 * _MOST_SHOWN:
        if set(old) == set(new):
            return "in another order then than now"
        old, new = [each for each in old if each not in new], [e for e in new if e not in old]
        return f"with {old[:_MOST_SHOWN]} only then and {new[:_MOST_SHOWN]} only now"
    return f"{old} then and {new} now"
