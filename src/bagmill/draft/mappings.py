"""Writes the state's parts and their commands into a draft, in one order."""

from itertools import groupby

import numpy as np

from bagmill.draft.drives import Action, Drive
from bagmill.draft.guess import Guess
from bagmill.draft.parts import Part
from bagmill.draft.streams import Stream
from bagmill.draft.vocabulary import GRIPPER, array_name, short_name, side_of

_PLANAR_TWIST = ["linear.x", "linear.y", "angular.z"]
_AT_GOAL = 0.15  # of its travel, how near a joint is to a command that it has reached


def map_parts(guess: Guess, parts: list[Part], action: Action) -> None:
    """For a bag: each part with its joints' names, and then the commands that go with none."""
    for part in parts:
        _add_part(
            guess, part, {c: action.drives[part.stream, c] for c in part.columns if (part.stream, c) in action.drives}
        )
        if part in action.undriven and guess.other_way:
            guess.add("action", part.name, "no command is seen to lead it", next_state=part.name)
        elif part in action.undriven and action.commands:
            remedy = f"To take its next state, add `{part.name}: {{next_state: {part.name}}}` under `action`."
            guess.notes.append(f"`{part.name}` moves, but no recorded command explains it. {remedy}")
    for run in _runs(action.unmatched):
        command = run[0].command
        is_gripper = (
            all(GRIPPER.search(command.names[d.column]) for d in run) if command.names else command.limb == "gripper"
        )
        gripper = f"{side_of(command.text)}_gripper".lstrip("_")
        _add_action(guess, gripper if is_gripper else short_name(command.topic, [], "command"), run, [])


def map_arrays(guess: Guess, parts: list[Part], action: Action, *, next_state: bool) -> None:
    """For a set, whose arrays stay whole. A side that its layout describes stays as described."""
    states = [] if guess.groups["state"] else list(dict.fromkeys(part.stream for part in parts))
    drives = [
        action.drives[state, column]
        for state in states
        for column in range(state.size)
        if (state, column) in action.drives
    ]
    for state in states:
        leaders = [drive.command.topic for (stream, _), drive in action.drives.items() if stream is state]
        name = array_name(state.topic, "state", "state") if states[1:] else "robot"
        guess.add(
            "state", name, f"commanded by {leaders[0]}" if leaders else "by its name", topic=state.topic, field="data"
        )
    for name in list(guess.groups["state"]) if next_state else ():
        guess.add("action", name, "" if guess.groups["action"] else "no command is recorded", next_state=name)
    commands = [] if guess.groups["action"] else list(dict.fromkeys([*(d.command for d in drives), *action.commands]))
    for command in sorted(commands, key=lambda command: not command.stated):
        name, own = (
            array_name(command.topic, "command") if commands[1:] else "command",
            [d for d in drives if d.command is command],
        )
        order = [drive.column for drive in own if drive.match and drive.match.votes]
        why = own[0].evidence if own else "by its name"
        alike = next((s.names for s in states if s.names != command.names and {*s.names} == {*command.names}), [])
        if not (alike or command.stated) and len(order) == command.size and order != sorted(order):
            for column in order:
                guess.add("action", f"{name}_{column}", why, topic=command.topic, field=f"data[{column}]")
        else:
            guess.add("action", name, why, topic=command.topic, field="data", names=alike)
        _note_unit(guess, name, own if len(order) == command.size and not command.stated else [])


def _runs(drives: list[Drive]) -> list[list[Drive]]:
    """Drives in the runs that one mapping can take: a command's named joints, or a slice of a bare array."""
    drives = list(dict.fromkeys(drives))
    keys = [(drive.command, 0 if drive.command.names else drive.column - place) for place, drive in enumerate(drives)]
    return [[drive for _, drive in run] for _, run in groupby(zip(keys, drives, strict=True), lambda pair: pair[0])]


def _add_part(guess: Guess, part: Part, drives: dict[int, Drive]) -> None:
    state, firsts = (
        part.stream,
        {drive.command: part.columns.index(column) for column, drive in reversed(drives.items())},
    )

    def place(column: int) -> tuple[int, int]:
        # A bare array's order is fixed, and a controller's runs from base to tip, but a broadcaster's is any.
        if not (drive := drives.get(column)):
            return len(part.columns), 0
        return firsts[drive.command], drive.column * (not drive.command.names or "." in drive.command.path)

    columns = sorted(part.columns, key=place) if state.names else part.columns
    runs = _runs([drives[column] for column in columns if column in drives])
    labels = state.names or [f"{part.name}_{column}" if columns[1:] else part.name for column in range(state.size)]
    is_bare = not state.names and all(len(run) == run[0].command.size == state.size or not run[0].match for run in runs)
    path, names, comment = state.path, [] if is_bare else [labels[c] for c in columns], "no command is seen to lead it"
    if part.limb == "wheels" and state.speeds and state.speeds.info is state.info and has_speeds(state, names):
        path, comment = state.speeds.path, "their speed, since their angles only grow"
    elif part.limb == "base" and state.form == "twist":
        names, comment = _PLANAR_TWIST, "its velocity"
    elif part.limb == "other":
        comment = "a guess: no topic has joints"
    elif runs:
        comment = f"commanded by {runs[0][0].command.topic}"
    guess.add("state", part.name, comment, topic=state.topic, field=path, names=names)
    joints = {drive: labels[column] for column, drive in drives.items()}
    for run in runs:
        name = joints[run[0]] if len(run) == 1 and run[0].match and not run[0].command.names else run[0].command.topic
        is_main = part.limb != "other" and (not runs[1:] or (run is max(runs, key=len) and len(run) > 1))
        is_implied = not run[0].match or (is_bare and all(drive.has_stand_in for drive in run))
        _add_action(
            guess,
            part.name if is_main else short_name(name, [], "joint"),
            run,
            [] if is_implied else [joints[d] for d in run],
            _opening_command(state, run),
        )


def _add_action(
    guess: Guess, name: str, run: list[Drive], joints: list[str], opening: list[float] | None = None
) -> None:
    command, comment, path = run[0].command, run[0].evidence, run[0].command.path
    matches = [drive.match for drive in run if drive.match]
    is_whole = command.form in ("pose", "twist") or run[0].is_whole
    if command.names:
        joints = command.names if is_whole else [command.names[drive.column] for drive in run]
    elif command.form == "twist" and command.limb == "base":
        name, joints = "base", _PLANAR_TWIST
    else:
        path += f"[{run[0].column}:{run[-1].column + 1}]" * (len(run) < command.size and not is_whole)
        # A measured joint stands in for a command of its name, which must then be in its unit.
        joints = [joint + "_command" * (not match.is_same_unit) for joint, match in zip(joints, matches, strict=False)]
        joints = joints or [f"{name}_command"] * (not matches and len(run) == 1 and (command.size == 1 or not is_whole))
    if any(match.votes for match in matches) and (idle := sum(not match.votes for match in matches)):
        comment += f"; {idle} of its {len(run)} columns rest or fit badly, and are placed by name or value"
    initial: object = None if all(command.captures) else 0 if command.form == "twist" else "measured"
    if command.form == "twist":
        comment += "; add `timeout_s` if the robot stops when it falls silent"
    elif not command.info.is_regular and not all(drive.has_stand_in for drive in run):
        waits = "episodes wait for its first command, unless you give it an `initial`"
        comment += "; `initial` is the command that fits where each capture begins" if opening else f"; {waits}"
        initial = opening or initial
    measured = {joint for part in guess.joints("state").values() for joint in part}
    if command.form == "joints" and joints and {*joints} <= measured and not matches:
        initial = command.values[:1, [drive.column for drive in run]].round(4).ravel().tolist()
        comment += "; `initial` is its first command, since the state's joints of these names are others"
    topic = [command.topic, *command.more_topics] if command.more_topics else command.topic
    guess.add("action", name, comment, topic=topic, field=path, names=joints, initial=initial)
    _note_unit(guess, name, run)


def _opening_command(state: Stream, run: list[Drive]) -> list[float] | None:
    """The recorded command that would leave the joints where every capture finds them, if there is one."""
    matches = [drive.match for drive in run if drive.match and drive.match.votes]
    if len(matches) < len(run) or run[0].command.form != "joints" or not all(state.captures):
        return None
    columns, _, scale, offset = map(list, zip(*matches, strict=True))
    sent = run[0].command.values[:, [drive.column for drive in run]]
    starts = np.array([timed.values[0, columns] for timed in state.captures if timed])
    misses = abs((sent * scale + offset)[:, None] - starts) / np.ptp(state.values[:, columns], axis=0)
    worst = misses.max(axis=(1, 2))
    return sent[worst.argmin()].round(4).tolist() if worst.min() < _AT_GOAL else None


def _note_unit(guess: Guess, name: str, run: list[Drive]) -> None:
    matches = [drive.match for drive in run if drive.match]
    if not all(match.is_same_unit for match in matches):
        scale, offset = (", ".join(f"{getattr(match, key):.3g}" for match in matches) for key in ("scale", "offset"))
        guess.notes.append(
            f"{run[0].command.topic} is in other units than the state, and the action `{name}` is kept as recorded. "
            f"To have it in the state's, add about `scale: [{scale}], offset: [{offset}]`."
        )


def has_speeds(state: Stream, names: list[str]) -> bool:
    """Whether the speeds of these joints are recorded. Nameless speeds must be taken whole."""
    if not state.speeds or not (recorded := state.speeds.info.fields[state.speeds.path].names):
        return bool(state.speeds and state.speeds.moves.any())
    return set(names) <= set(recorded)
