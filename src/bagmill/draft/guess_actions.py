"""Gives each joint one command, and writes the state and the action in one order."""

import re
from itertools import groupby
from typing import NamedTuple

import numpy as np

from bagmill.draft.evidence import Match
from bagmill.draft.guess import Guess, short_name
from bagmill.draft.guess_state import PLANAR_TWIST, Part
from bagmill.draft.roles import Roles
from bagmill.draft.streams import GRIPPER, ORDER, POSITIONS, Stream, side_of
from bagmill.project.mappings import NumberMapping

Joint = tuple[Stream, int]


class Drive(NamedTuple):
    """The column of a command that moves a joint, or with no `match`, a pose or a twist that moves it with others."""

    command: Stream
    column: int
    match: Match | None
    evidence: str


def guess_actions(guess: Guess, parts: list[Part], roles: Roles) -> None:
    """Add the state's parts and their commands."""
    drives, others = dict[Joint, Drive](), dict[Stream, list[int]]()
    for command in sorted(roles.commands, key=lambda command: _rank(command, parts, roles)):
        wanted = (
            _followers(command, parts, roles) or _namesakes(command, parts, drives) or _likely(command, parts, drives)
        )
        rival = next((drives[joint].command for joint in wanted if joint in drives), None)
        if rival:
            guess.left_out[command.topic] = f"the same joints are commanded by {rival.topic}"
            wanted = {joint: drive for joint, drive in wanted.items() if _is_its_own(joint, drive, drives)}
        elif not wanted and not _is_for_more(command, parts, drives, [*others, *(d.command for d in drives.values())]):
            guess.left_out[command.topic] = "it is named like a command, but no joint that lacks one follows it"
            continue
        if not all(command.captures):
            can_wait = command.form == "twist" or (wanted and all(_stands_in(drive) for drive in wanted.values()))
            if rival or not can_wait:
                guess.left_out[command.topic] = (
                    f"only {sum(map(bool, command.captures))} of {len(command.captures)} captures have it"
                )
                continue
        drives |= wanted
        if not rival and (command.form == "numbers" or not wanted):
            others[command] = sorted(set(range(command.size)) - {drive.column for drive in wanted.values()})
    for part in parts:
        _add_part(guess, part, drives)
    for command, columns in others.items():
        is_gripper = all(
            map(GRIPPER.search, [command.names[column] for column in columns] if command.names else [command.text])
        )
        name = (
            f"{side_of(command.text)}_gripper".lstrip("_") if is_gripper else short_name(command.topic, [], "command")
        )
        for run in _runs(
            [Drive(command, column, None, "by its name; no measured joint goes with it") for column in columns]
        ):
            _add_action(guess, name, run, [])


def _rank(command: Stream, parts: list[Part], roles: Roles) -> tuple[object, ...]:
    """A sort key. Where a command passes through several topics, the first by this key is taken."""
    links = [followed for (leader, _), followed in roles.links.items() if leader is command]
    units = [match.is_same_unit for followed in links for match in followed.matches.values()]
    # MoveIt sends its plans as goals, so those on a controller's topic are seldom all, while its report is.
    is_occasional = command.path.endswith("positions") and not command.info.is_regular
    return (
        -sum(map(bool, command.captures)),
        2 if is_occasional else int(_is_report(command)),
        command.form != "numbers",
        not links and not command.only_commands,
        2 * sum(units) < len(units),
        not re.search("command|cmd", command.text + command.info.kind.lower()),
        not command.sounds_like_command,
        command.speeds is not None,
        not any(part.stream.topic.split("/")[1] == command.topic.split("/")[1] for part in parts),
        not POSITIONS.fullmatch(command.path),
        -command.size,
        -command.info.count,
    )


def _is_report(command: Stream) -> bool:
    return bool(re.search(r"state_(broadcaster|controller)|feedback| (reference|desired)\.", command.text))


def _is_rate(command: Stream) -> bool:
    return NumberMapping.model_construct(topic=(command.topic,), field=command.path).is_rate


def _stands_in(drive: Drive) -> bool:
    """Whether a joint's measured position can stand in for this command."""
    return bool(drive.match and drive.match.is_same_unit and not _is_rate(drive.command))


def _followers(command: Stream, parts: list[Part], roles: Roles) -> dict[Joint, Drive]:
    """The joints that are seen to follow a command. Of two arms that fit, the better one, and then the nearer name."""
    links = [(s, roles.links[command, s]) for s in _nearest(command, parts) if (command, s) in roles.links]
    offers = [
        (not match.votes, not match.is_same_unit, round(followed.misfit, 3), place, column, match)
        for place, (_, followed) in enumerate(links)
        for column, match in followed.matches.items()
    ]
    drives = dict[Joint, Drive]()
    for *_, place, column, match in sorted(offers):
        state, followed = links[place]
        if not match.votes and command.names and command.names[column] in state.names:
            match = match._replace(column=state.names.index(command.names[column]))  # noqa: PLW2901
        if all(drive.column != column for drive in drives.values()):
            lag = (
                f"follows it after about {followed.lag_s * 1000:.0f} ms"
                if followed.lag_s
                else "goes with it, with no lag that shows"
            )
            drives.setdefault((state, match.column), Drive(command, column, match, f"{state.topic} {lag}"))
    return drives if command.form == "numbers" else {}


def _nearest(command: Stream, parts: list[Part]) -> list[Stream]:
    """The state's streams, those whose names share most with the command's first."""
    words = set(re.split("[/_ ]", command.text))
    return sorted(
        dict.fromkeys(part.stream for part in parts), key=lambda s: -len(words & set(re.split("[/_]", s.topic)))
    )


def _namesakes(command: Stream, parts: list[Part], drives: dict[Joint, Drive]) -> dict[Joint, Drive]:
    """The joints that a command names, or that its topic does, as in /arm/elbow_position_controller/command."""
    joints = [(state, column, name) for state in _nearest(command, parts) for column, name in enumerate(state.names)]
    names, topic = command.names, f"_{command.topic.replace('/', '_')}_"
    if not names and command.size == 1 and not GRIPPER.search(topic):
        names = [name for *_, name in joints if f"_{name.removesuffix('_joint')}_" in topic][:1]
    first = {name: (state, column) for state, column, name in reversed(joints) if name in names}
    evidence = "by its name, and by the joints that it names"
    return {joint: Drive(command, names.index(name), Match(joint[1], False), evidence) for name, joint in first.items()}


def _likely(command: Stream, parts: list[Part], drives: dict[Joint, Drive]) -> dict[Joint, Drive]:
    """For a command that nothing is seen to follow: the joints that are near its values, or else a part of its kind."""
    is_base = command.form == "twist" and not re.search("servo|arm|twist_cmd", command.text)
    is_gripper = command.size == 1 or GRIPPER.search(command.text)
    kind = "base" if is_base and any(part.kind == "base" for part in parts) else "gripper" if is_gripper else "arm"
    order, side = _nearest(command, parts), side_of(command.text)
    fitting = [part for part in parts if part.kind == kind and side_of(part.name) in (side or side_of(part.name), "")]
    fitting.sort(key=lambda part: (_is_driven(part, drives), order.index(part.stream)))
    if command.form == "pose" and not command.info.is_regular:
        return {}
    for part in fitting[:1] if command.form != "numbers" and not (kind == "arm" and "cmd_vel" in command.text) else ():
        return {(part.stream, c): Drive(command, 0, None, "by its name and its type") for c in part.columns}
    for part in fitting[:1] if command.form == "numbers" and command.info.kind != "Bool" else ():
        own = [other for other in parts if other.stream is part.stream and side_of(other.name) == side_of(part.name)]
        columns = sorted(c for other in (own if command.size > len(part.columns) else [part]) for c in other.columns)
        followed = command.followed_by((_is_rate(command) and part.stream.speeds) or part.stream, columns)
        is_near = _reach(command) <= 2 * _reach(part.stream, columns) + 7 * (command.size > 1)
        if followed and len(followed.matches) == command.size and (is_near or followed.votes):
            evidence, is_told = (
                "by its name, and by the joints that are near its values",
                followed.is_shown or not is_near,
            )
            return {
                (part.stream, columns[m.column]): Drive(command, c, m if is_told else Match(m.column, False), evidence)
                for c, m in followed.matches.items()
            }
        if command.size == len(part.columns) and is_near:
            evidence = "by its name and its size only, so check its order and its unit"
            return {(part.stream, c): Drive(command, n, Match(c, False), evidence) for n, c in enumerate(part.columns)}
    return {}


def _reach(stream: Stream, columns: list[int] | None = None) -> float:
    return float(np.max(abs(stream.values[:, columns or slice(None)]), initial=0))


def _is_driven(part: Part, drives: dict[Joint, Drive]) -> bool:
    return (2 if part.kind == "arm" else 100) * sum((part.stream, c) in drives for c in part.columns) >= len(
        part.columns
    )


def _is_for_more(command: Stream, parts: list[Part], drives: dict[Joint, Drive], taken: list[Stream]) -> bool:
    """Whether a command that goes with no joint may move what is not measured, or what has no command yet."""
    beside = [other for other in taken if side_of(other.text) == side_of(command.text)]
    if GRIPPER.search(command.text):
        grippers = [p for p in parts if p.kind == "gripper" and side_of(p.name) == side_of(command.text)]
        return not any(_is_driven(p, drives) for p in grippers) and not any(GRIPPER.search(o.text) for o in beside)
    is_goal = command.form == "pose" and not command.info.is_regular
    if command.info.kind == "Bool" or is_goal or any(other.topic == command.topic for other in taken):
        return False
    if word := ORDER.search(command.text) and re.search("hand|head|lift|torso|cmd_vel|base|drive", command.text):
        return not any(word[0] in other.text for other in beside)
    is_needed = not taken or (command.size > 1 and not all(_is_driven(p, drives) for p in parts if p.kind == "arm"))
    return is_needed and (command.size > 1 or bool(command.moves.any()))


def _is_its_own(joint: Joint, drive: Drive, drives: dict[Joint, Drive]) -> bool:
    """Whether a joint needs a command that is not taken otherwise: it has none, and mimics no joint that has."""
    if joint in drives or not drive.match or not (drive.match.votes or drive.command.only_commands):
        return False
    with np.errstate(all="ignore"):
        alike = np.atleast_2d(np.corrcoef(joint[0].values.T))[joint[1]]
    return not any(abs(alike[column]) > 0.98 for state, column in drives if state is joint[0])


def _runs(drives: list[Drive]) -> list[list[Drive]]:
    """Drives in the runs that one mapping can take: a command's named joints, or a slice of a bare array."""
    keys = [
        (d.command, 0 if d.command.names or d.command.form != "numbers" else d.column - n) for n, d in enumerate(drives)
    ]
    return [[drive for _, drive in run] for _, run in groupby(zip(keys, drives, strict=True), lambda pair: pair[0])]


def _add_part(guess: Guess, part: Part, drives: dict[Joint, Drive]) -> None:
    state, own = part.stream, {c: drives[part.stream, c] for c in part.columns if (part.stream, c) in drives}
    firsts = {drive.command: part.columns.index(column) for column, drive in reversed(own.items())}

    def place(column: int) -> tuple[int, int]:
        # A bare array's order is fixed, and a controller's runs from base to tip, but a broadcaster's is any.
        if not (drive := own.get(column)):
            return len(part.columns), 0
        return firsts[drive.command], drive.column * (not drive.command.names or _is_report(drive.command))

    columns = sorted(part.columns, key=place) if state.names else part.columns
    runs = _runs([own[column] for column in columns if column in own])
    labels = {
        c: state.names[c] if state.names else f"{part.name}_{c}" if state.size > 1 else part.name for c in columns
    }
    is_bare = not state.names and all(len(run) == run[0].command.size == state.size or not run[0].match for run in runs)
    path, names, comment = state.path, [] if is_bare else list(labels.values()), "no command is seen to lead it"
    if part.kind == "wheels" and state.speeds and set(names) <= set(state.info.fields[state.speeds.path].names):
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
        name = (
            part.name if run is max(runs, key=len) and (len(run) > 1 or not runs[1:]) else short_name(name, [], "joint")
        )
        is_implied = is_bare and all(map(_stands_in, run))
        _add_action(guess, name, run, [] if is_implied or not run[0].match else [joints[drive] for drive in run])


def _add_action(guess: Guess, name: str, run: list[Drive], joints: list[str]) -> None:
    command, comment, path = run[0].command, run[0].evidence, run[0].command.path
    matches = [drive.match for drive in run if drive.match]
    if command.names:
        joints = [command.names[drive.column] for drive in run] if command.form == "numbers" else command.names
    elif command.form == "twist" and (name == "base" or "cmd_vel" in command.text):
        name, joints = "base", PLANAR_TWIST
    elif command.form == "numbers":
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
    elif not command.info.is_regular and not all(map(_stands_in, run)):
        comment += "; episodes wait for its first command, unless you give it an `initial`"
    initial = None if all(command.captures) else 0 if command.form == "twist" else "measured"
    guess.add("action", name, comment, topic=command.topic, field=path, names=joints, initial=initial)
