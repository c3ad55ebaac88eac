"""Checks a finished choice of state and action against the recordings, however it was reached."""

import re

from bagmill.draft.drives import Assignment, assign
from bagmill.draft.guess_state import Part
from bagmill.draft.roles import Roles
from bagmill.draft.streams import MEASURED, TOOL, Stream, is_slope, side_of


def audited(parts: list[Part], roles: Roles, streams: list[Stream], *, other_way: bool) -> Assignment:
    """Assign the commands, mend what the recordings contradict, and record a doubt for what cannot be mended."""
    chosen, idle = assign(parts, roles), list[Stream]()
    while more := [command for command in chosen.commands if _is_idle(command, chosen)]:
        idle += more
        roles.commands = [command for command in roles.commands if command not in more]
        chosen = assign(parts, roles)
    undriven = _undriven(parts, chosen)
    strays = [s for s in streams if parts and _has_no_role(s, roles) and _may_command(s, undriven, chosen)]
    if other_way:
        roles.commands += strays
        chosen = assign(parts, roles)
    for stream in _devices(parts, chosen):
        chosen.doubts.append(f"whether {stream.topic} is of the robot or of its operator, as no command leads it")
        if other_way:
            parts[:] = [part for part in parts if part.stream is not stream]
    for command in chosen.commands:
        _drop_feed_forward(command, chosen, other_way=other_way)
    chosen.undriven = _undriven(parts, chosen)
    chosen.left_out |= dict.fromkeys(idle, "it rests while the joints that it would command move")
    chosen.doubts += [f"whether {stream.topic} is a command, as nothing is seen to follow it" for stream in strays]
    if idle and not strays:
        chosen.doubts += [f"what moves `{part.name}`, as {idle[0].topic} rests" for part in undriven]
    for command in [command for command in roles.commands if _is_lost(command, chosen, roles)]:
        chosen.doubts.append(f"whether {command.topic} belongs in the action, as no measured joint follows it")
        chosen.take_unmatched(command, range(command.size * other_way))
    return chosen


def _drop_feed_forward(command: Stream, chosen: Assignment, *, other_way: bool) -> None:
    """Keep only the positions of a bare array that goes on with each joint's speed, and perhaps its effort."""
    driven = sorted(drive.column for drive in chosen.drives.values() if drive.command is command)
    size, spare = len(driven), [drive for drive in chosen.unmatched if drive.command is command]
    if command.is_bare and size > 2 and driven[-1] < size and len(spare) in (size, 2 * size):
        speeds, rest = command.only([size + column for column in driven]), f"{command.topic} {command.path}[{size}:]"
        if is_known := speeds.moves.any() and is_slope(command.only(driven), speeds):
            chosen.notes.append(f"{rest} is left out of the action, since it begins with the joints' speeds.")
        elif not speeds.moves.any():
            chosen.doubts.append(f"whether {rest} holds speeds and efforts, or commands joints that are not measured")
        if is_known or not (speeds.moves.any() or other_way):
            chosen.unmatched = [drive for drive in chosen.unmatched if drive.command is not command]


def _is_idle(command: Stream, chosen: Assignment) -> bool:
    """Whether a command rests while its joints travel. A single goal may, unless it displaced a moving command."""
    travels = [state.travels[column] for (state, column), drive in chosen.drives.items() if drive.command is command]
    displaces = any(rival is command and loser.moves.any() for loser, rival in chosen.rivals.items())
    return not command.moves.any() and 2 * sum(travels) > len(travels) and (command.info.is_regular or displaces)


def _undriven(parts: list[Part], chosen: Assignment) -> list[Part]:
    """The arms and grippers whose motion nothing in the action explains."""
    loose = {"gripper" if d.command.is_gripper else "arm" for d in chosen.unmatched if not d.command.drives_base}
    return [
        part
        for part in parts
        if part.kind in {"arm", "gripper"} - loose
        if (part.stream.travels if part.kind == "arm" else part.stream.moves)[part.columns].any()
        if not any((part.stream, column) in chosen.drives for column in part.columns)
    ]


def _devices(parts: list[Part], chosen: Assignment) -> list[Stream]:
    """The arms that move by themselves and are named apart from the commanded ones, as a haptic stylus is."""
    driven = {state for state, _ in chosen.drives}
    roots = {part.stream.topic.split("/")[1] for part in parts if part.kind == "arm" and part.stream in driven}
    loose = dict.fromkeys(part.stream for part in _undriven(parts, chosen) if len(part.columns) > 2 and roots)
    apart = [s for s in loose if s not in driven and s.topic.split("/")[1] not in {*roots, "joint_states"}]
    return [s for s in apart if not (s.is_gripper or side_of(s.text) or re.search("head|neck|torso|waist", s.text))]


def _has_no_role(stream: Stream, roles: Roles) -> bool:
    """Whether a stream moves, though it is neither a command nor known to be measured."""
    has_role = stream in (*roles.states, *roles.commands, *roles.copies, *(state for _, state in roles.links))
    is_measured = MEASURED.search(stream.text) or TOOL.search(stream.text) or stream.info.kind == "Odometry"
    return bool(stream.moves.any() and not (has_role or is_measured))


def _may_command(stream: Stream, undriven: list[Part], chosen: Assignment) -> bool:
    """Whether a stream has the form of a command that the action lacks: a base's, a gripper's or an arm's."""
    if stream.drives_base and "Twist" in stream.info.kind:
        return not any(command.drives_base for command in chosen.commands)
    if stream.is_gripper and not (stream.info.is_regular or stream.is_event):
        return not any(command.is_gripper or command.size == 1 for command in chosen.commands)
    sizes = [part.stream.size for part in undriven if part.kind == "arm"]
    is_array = stream.path == "data" and any(0 <= size - stream.size <= 3 < stream.size for size in sizes)
    return is_array or bool(sizes and stream.form != "numbers")


def _is_lost(command: Stream, chosen: Assignment, roles: Roles) -> bool:
    """Whether a moving command is missing from the action, and is no other form of one that is in it."""
    if not (command.moves.any() and all(command.captures)) or command.topic in {c.topic for c in chosen.commands}:
        return False
    # Poses, twists and speeds become joint commands by kinematics, which no comparison of values shows.
    is_converted = command in chosen.rivals and (command.form != "numbers" or command.is_rate or command.names)
    is_followed = any(leader is command for leader, _ in roles.links)
    is_relayed = any((fit := command.followed_by(taken)) and fit.is_shown for taken in chosen.commands)
    return not (is_converted or is_followed or is_relayed or command.is_event or command.drives_base)
