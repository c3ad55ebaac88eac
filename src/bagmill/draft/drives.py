"""Gives each measured joint at most one command."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from bagmill.draft.evidence import Match
from bagmill.draft.guess_state import Part
from bagmill.draft.roles import Roles
from bagmill.draft.streams import GRIPPER, ORDER, POSITIONS, Stream, side_of

Joint = tuple[Stream, int]


class Drive(NamedTuple):
    """The column of a command that moves a joint, or with no `match`, a pose or a twist that moves it with others."""

    command: Stream
    column: int
    match: Match | None
    evidence: str

    @property
    def has_stand_in(self) -> bool:
        """Whether the joint's measured position can stand in for this command."""
        return bool(self.match and self.match.is_same_unit and not self.command.is_rate)


@dataclass
class Assignment:
    drives: dict[Joint, Drive] = field(default_factory=dict)
    unmatched: list[Drive] = field(default_factory=list)  # columns of the action that go with no measured joint
    rivals: dict[Stream, Stream] = field(default_factory=dict)  # by command, the one that was given its joints
    left_out: dict[Stream, str] = field(default_factory=dict)
    undriven: list[Part] = field(default_factory=list)  # parts that move without a command
    doubts: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)

    @property
    def commands(self) -> list[Stream]:
        return list(dict.fromkeys(drive.command for drive in (*self.drives.values(), *self.unmatched)))

    def take_unmatched(self, command: Stream, columns: Iterable[int]) -> None:
        self.unmatched += [Drive(command, column, None, "no measured joint goes with it") for column in columns]


def assign(parts: list[Part], roles: Roles) -> Assignment:
    """Let each command, the best first, take the joints that follow it, that it names, or that are likely its own."""
    chosen = Assignment()
    drives, left_out = chosen.drives, chosen.left_out
    for command in sorted(roles.commands, key=lambda command: _rank(command, parts, roles)):
        wanted = _followers(command, parts, roles) or _namesakes(command, parts) or _likely(command, parts, drives)
        rival = next((drives[joint].command for joint in wanted if joint in drives), None)
        if rival and _only_shares_names(command, rival, wanted):
            wanted, rival = {}, None
        if rival and command.size > 2 and command.is_like(rival) and (twin := _twin_arm(command, parts, roles, drives)):
            chosen.doubts.append(f"which arm {command.topic} commands and which {rival.topic}, as they move alike")
            wanted, rival = twin, None
        elif rival:
            chosen.rivals[command], left_out[command] = rival, f"the same joints are commanded by {rival.topic}"
            wanted = {joint: drive for joint, drive in wanted.items() if _is_its_own(joint, drive, drives)}
        elif not wanted and not _is_for_more(command, parts, chosen):
            left_out[command] = "it is named like a command, but no joint that lacks one follows it"
            continue
        can_wait = command.form == "twist" or (wanted and all(drive.has_stand_in for drive in wanted.values()))
        if (having := sum(map(bool, command.captures))) < len(command.captures) and (rival or not can_wait):
            left_out[command] = f"only {having} of {len(command.captures)} captures have it"
            continue
        drives |= wanted
        if not rival and (command.form == "numbers" or not wanted):
            chosen.take_unmatched(command, sorted(set(range(command.size)) - {d.column for d in wanted.values()}))
    return chosen


def _rank(command: Stream, parts: list[Part], roles: Roles) -> tuple[object, ...]:
    """A sort key. Where a command passes through several topics, the first by this key is taken."""
    links = [followed for (leader, _), followed in roles.links.items() if leader is command]
    units = [match.is_same_unit for followed in links for match in followed.matches.values()]
    # MoveIt sends its plans as goals, so those on a controller's topic are seldom all, while its report is.
    is_occasional = command.path.endswith("positions") and not command.info.is_regular
    return (
        -sum(map(bool, command.captures)),
        2 if is_occasional else int(command.is_report),
        command.form != "numbers",
        not links and (command.form == "numbers" or not command.only_commands),
        2 * sum(units) < len(units),
        not re.search("command|cmd", command.text + command.info.kind.lower()),
        not command.sounds_like_command,
        command.speeds is not None,
        not any(part.stream.topic.split("/")[1] == command.topic.split("/")[1] for part in parts),
        not POSITIONS.fullmatch(command.path),
        -command.size,
        -command.info.count,
    )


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
            match = match._replace(column=state.names.index(command.names[column]))
        if all(drive.column != column for drive in drives.values()):
            lag = f"follows it after about {followed.lag_s * 1000:.0f} ms" if followed.lag_s else "agrees with it"
            drives.setdefault((state, match.column), Drive(command, column, match, f"{state.topic} {lag}"))
    return drives if command.form == "numbers" else {}


def _only_shares_names(command: Stream, rival: Stream, wanted: dict[Joint, Drive]) -> bool:
    """Whether this is for a hand or the other arm, which numbers its joints as the commanded arm does."""
    is_other_side = {side_of(command.text), side_of(rival.text)} == {"left", "right"}
    is_hand = command.is_gripper and not (rival.is_gripper or any(map(GRIPPER.search, command.names)))
    is_followed = any(drive.match and drive.match.votes for drive in wanted.values())
    return bool((is_hand or is_other_side) and command.names and len(wanted) > 2 and not is_followed)


def _twin_arm(command: Stream, parts: list[Part], roles: Roles, drives: dict[Joint, Drive]) -> dict[Joint, Drive]:
    """The joints without a command that follow this one as closely as those that have another."""
    for state in (state for state in _nearest(command, parts) if (command, state) in roles.links):
        free = [column for column in range(state.size) if (state, column) not in drives]
        fit = command.followed_by(state, free) if len(free) >= command.size else None
        if fit and fit.is_shown and fit.misfit <= 2 * roles.links[command, state].misfit + 0.002:
            evidence = f"{state.topic} follows it"
            return {(state, free[m.column]): Drive(command, c, m, evidence) for c, m in fit.matches.items()}
    return {}


def _nearest(command: Stream, parts: list[Part]) -> list[Stream]:
    """The state's streams, those whose names share most with the command's first."""
    return sorted(dict.fromkeys(part.stream for part in parts), key=lambda state: -command.shared_words(state))


def _namesakes(command: Stream, parts: list[Part]) -> dict[Joint, Drive]:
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
    kind = "base" if command.drives_base else "gripper" if command.size == 1 or command.is_gripper else "arm"
    order, side = _nearest(command, parts), side_of(command.text)
    fitting = [part for part in parts if part.kind == kind and side_of(part.name) in (side or side_of(part.name), "")]
    if not fitting or command.is_event:
        return {}
    part = min(fitting, key=lambda part: (_is_driven(part, drives), order.index(part.stream)))
    if command.form != "numbers":
        return {(part.stream, c): Drive(command, 0, None, "by its name or its type") for c in part.columns}
    own = [other for other in parts if other.stream is part.stream and side_of(other.name) == side_of(part.name)]
    columns = sorted(c for other in (own if command.size > len(part.columns) else [part]) for c in other.columns)
    fit = command.followed_by((command.is_rate and part.stream.speeds) or part.stream, columns)
    is_near = _reach(command) <= 2 * _reach(part.stream, columns) + 2 * np.pi * (command.size > 1)
    if fit and len(fit.matches) == command.size and (is_near or fit.votes):
        matches = {c: Match(m.column, False) if is_near and not fit.is_shown else m for c, m in fit.matches.items()}
        evidence = "by its name, and by the joints that are near its values"
    else:
        matches = {c: Match(c, False) for c in range(command.size) if is_near and command.size == len(columns)}
        evidence = "by its name and its size only, so check its order and its unit"
    return {(part.stream, columns[match.column]): Drive(command, c, match, evidence) for c, match in matches.items()}


def _reach(stream: Stream, columns: list[int] | None = None) -> float:
    return float(np.max(abs(stream.values[:, columns or slice(None)]), initial=0))


def _is_driven(part: Part, drives: dict[Joint, Drive]) -> bool:
    driven = sum((part.stream, column) in drives for column in part.columns)
    return 2 * driven >= len(part.columns) if part.kind == "arm" else driven > 0


def _is_for_more(command: Stream, parts: list[Part], chosen: Assignment) -> bool:
    """Whether a command that goes with no joint may move what is not measured, or what has no command yet."""
    taken = chosen.commands
    beside = [other for other in taken if side_of(other.text) == side_of(command.text)]
    if command.is_gripper:
        grippers = [p for p in parts if p.kind == "gripper" and side_of(p.name) == side_of(command.text)]
        return not any(_is_driven(p, chosen.drives) for p in grippers) and not any(o.is_gripper for o in beside)
    if command.is_event or any(other.topic == command.topic for other in taken):
        return False
    if command.drives_base:
        return not any(other.drives_base for other in taken)
    if word := ORDER.search(command.text) and re.search("head|lift|torso|base|drive", command.text):
        return not any(word[0] in other.text for other in beside)
    lacks_command = not all(_is_driven(part, chosen.drives) for part in parts if part.kind == "arm")
    return (lacks_command or not taken) if command.size > 1 else (not taken and bool(command.moves.any()))


def _is_its_own(joint: Joint, drive: Drive, drives: dict[Joint, Drive]) -> bool:
    """Whether a joint needs a command that is not taken otherwise: it has none, and mimics no joint that has."""
    if joint in drives or not drive.match or not (drive.match.votes or drive.command.only_commands):
        return False
    with np.errstate(all="ignore"):
        alike = np.atleast_2d(np.corrcoef(joint[0].values.T))[joint[1]]
    return not any(abs(alike[column]) > 0.98 for state, column in drives if state is joint[0])
