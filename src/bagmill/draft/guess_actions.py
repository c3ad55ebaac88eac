"""Writes the state's parts and their commands into a draft, in one order."""

from itertools import groupby

from bagmill.draft.drives import Assignment, Drive, Joint
from bagmill.draft.guess import Guess, short_name
from bagmill.draft.guess_state import PLANAR_TWIST, Part, has_speeds
from bagmill.draft.streams import GRIPPER, side_of


def guess_actions(guess: Guess, parts: list[Part], chosen: Assignment, *, other_way: bool) -> None:
    guess.notes += chosen.notes
    for part in parts:
        _add_part(guess, part, chosen.drives)
        if part in chosen.undriven and other_way:
            guess.add("action", part.name, "no command is seen to lead it", next_state=part.name)
        elif part in chosen.undriven and chosen.commands:
            remedy = f"To take its next state, add `{part.name}: {{next_state: {part.name}}}` under `action`."
            guess.notes.append(f"`{part.name}` moves, but no recorded command explains it. {remedy}")
    for run in _runs(chosen.unmatched):
        command = run[0].command
        is_gripper = all(GRIPPER.search(command.names[d.column]) for d in run) if command.names else command.is_gripper
        gripper = f"{side_of(command.text)}_gripper".lstrip("_")
        _add_action(guess, gripper if is_gripper else short_name(command.topic, [], "command"), run, [])


def _runs(drives: list[Drive]) -> list[list[Drive]]:
    """Drives in the runs that one mapping can take: a command's named joints, or a slice of a bare array."""
    keys = [(d.command, d.column - n if d.command.is_bare else 0) for n, d in enumerate(drives)]
    return [[drive for _, drive in run] for _, run in groupby(zip(keys, drives, strict=True), lambda pair: pair[0])]


def _add_part(guess: Guess, part: Part, drives: dict[Joint, Drive]) -> None:
    state, own = part.stream, {c: drives[part.stream, c] for c in part.columns if (part.stream, c) in drives}
    firsts = {drive.command: part.columns.index(column) for column, drive in reversed(own.items())}

    def place(column: int) -> tuple[int, int]:
        # A bare array's order is fixed, and a controller's runs from base to tip, but a broadcaster's is any.
        if not (drive := own.get(column)):
            return len(part.columns), 0
        return firsts[drive.command], drive.column * (not drive.command.names or drive.command.is_report)

    columns = sorted(part.columns, key=place) if state.names else part.columns
    runs = _runs([own[column] for column in columns if column in own])
    labels = state.names or [f"{part.name}_{column}" if columns[1:] else part.name for column in range(state.size)]
    is_bare = not state.names and all(len(run) == run[0].command.size == state.size or not run[0].match for run in runs)
    path, names, comment = state.path, [] if is_bare else [labels[c] for c in columns], "no command is seen to lead it"
    if part.kind == "wheels" and state.speeds and state.speeds.info is state.info and has_speeds(state, names):
        path, comment = state.speeds.path, "their speed, since their angles only grow"
    elif part.kind == "base":
        names, comment = PLANAR_TWIST, "its velocity"
    elif part.kind == "other":
        comment = "a guess: no topic has joints"
    elif runs:
        comment = f"commanded by {runs[0][0].command.topic}"
    guess.add("state", part.name, comment, topic=state.topic, field=path, names=names)
    joints = {drive: labels[column] for column, drive in own.items()}
    for run in runs:
        name = joints[run[0]] if len(run) == 1 and not run[0].command.names else run[0].command.topic
        is_main = run is max(runs, key=len) and (len(run) > 1 or not runs[1:])
        name = part.name if is_main else short_name(name, [], "joint")
        is_implied = is_bare and all(drive.has_stand_in for drive in run)
        _add_action(guess, name, run, [] if is_implied or not run[0].match else [joints[drive] for drive in run])


def _add_action(guess: Guess, name: str, run: list[Drive], joints: list[str]) -> None:
    command, comment, path = run[0].command, run[0].evidence, run[0].command.path
    matches = [drive.match for drive in run if drive.match]
    if command.names:
        joints = [command.names[drive.column] for drive in run] if command.form == "numbers" else command.names
    elif command.form == "twist" and (name == "base" or command.drives_base):
        name, joints = "base", PLANAR_TWIST
    elif command.is_bare:
        path += f"[{run[0].column}:{run[-1].column + 1}]" * (len(run) < command.size)
        # A measured joint stands in for a command of its name, which must then be in its unit.
        joints = [joint + "_command" * (not match.is_same_unit) for joint, match in zip(joints, matches, strict=False)]
        joints = joints or [f"{name}_command"] * (not matches and len(run) == 1)
    if any(match.votes for match in matches) and (idle := sum(not match.votes for match in matches)):
        comment += f"; {idle} of its {len(run)} columns rest or fit badly, and are placed by name or value"
    if not all(match.is_same_unit for match in matches):
        scale, offset = (", ".join(f"{getattr(match, key):.3g}" for match in matches) for key in ("scale", "offset"))
        guess.notes.append(
            f"{command.topic} is in other units than the state, and the action `{name}` is kept as recorded. To have "
            f"it in the state's, add about `scale: [{scale}], offset: [{offset}]`."
        )
    if command.form == "twist":
        comment += "; add `timeout_s` if the robot stops when it falls silent"
    elif not command.info.is_regular and not all(drive.has_stand_in for drive in run):
        comment += "; episodes wait for its first command, unless you give it an `initial`"
    initial: object = None if all(command.captures) else 0 if command.form == "twist" else "measured"
    measured = {joint for part in guess.joints("state").values() for joint in part}
    if command.form == "numbers" and joints and {*joints} <= measured and not (matches or command.is_rate):
        initial = command.values[:1, [drive.column for drive in run]].round(4).ravel().tolist()
        comment += "; `initial` is its first command, since the state's joints of these names are others"
    topic = [command.topic, *command.more_topics] if command.more_topics else command.topic
    guess.add("action", name, comment, topic=topic, field=path, names=joints, initial=initial)
