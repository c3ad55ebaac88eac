"""Gives each measured joint at most one command, and doubts whatever moves and is then unexplained."""

import re
from typing import NamedTuple

import numpy as np

from bagmill.draft.evidence import Match
from bagmill.draft.guess import Guess
from bagmill.draft.parts import Part
from bagmill.draft.roles import Roles
from bagmill.draft.streams import Stream
from bagmill.draft.vocabulary import JOINTS, MEASURED, SENT, TOOL, are_opposite, side_of
from bagmill.model.episode import Array

_SAG = 0.1  # the furthest that a joint moves under a command that rests
_MIMICS = 0.98  # the least correlation of two joints that one motor moves
_REPORT = re.compile(r"state_(broadcaster|controller)|feedback|/(reference|desired)/")  # a controller's setpoint

Joint = tuple[Stream, int]


class Drive(NamedTuple):
    """The column of a command that moves a joint. It has no `match` if it goes with no single joint."""

    command: Stream
    column: int
    match: Match | None
    evidence: str
    is_whole: bool = False  # the whole command moves the joint with others, as a pose does

    @property
    def has_stand_in(self) -> bool:
        """Whether the joint's measured position can stand in for this command."""
        return bool(self.match and self.match.is_same_unit and self.command.form == "joints")


class Action:
    """Each command, the best first, takes the joints that follow it, or else that it names, or else its limb."""

    def __init__(self, parts: list[Part], roles: Roles, streams: list[Stream], guess: Guess) -> None:
        self._parts, self._roles, self._links, self._guess = parts, roles, roles.links, guess
        self.drives: dict[Joint, Drive] = {}
        self.unmatched: list[Drive] = []  # columns of the action that go with no measured joint
        self._limbs: dict[tuple[str, str], Stream] = {}  # the best command for each side and limb
        self._idle: list[Stream] = []
        for command in sorted(roles.commands, key=self._rank):
            self._offer(command)
        strays = [stream for stream in streams if parts and self._may_command(stream)]
        for stream in strays:
            if guess.doubt(f"whether {stream.topic} is a command, as nothing is seen to follow it"):
                self._offer(stream)
        for part in self.undriven if self._idle and not strays else ():
            guess.doubt(f"what moves `{part.name}`, as {self._idle[0].topic} rests")

    @property
    def commands(self) -> list[Stream]:
        return list(dict.fromkeys(drive.command for drive in (*self.drives.values(), *self.unmatched)))

    @property
    def undriven(self) -> list[Part]:
        """The arms and grippers whose motion nothing in the action explains."""
        loose = {drive.command.limb for drive in self.unmatched}
        free = [part for part in self._parts if part.limb in {"arm", "gripper"} - loose and not self._driven(part)]
        return [p for p in free if (_travels(p.stream) if p.limb == "arm" else p.stream.moves)[p.columns].any()]

    def _driven(self, part: Part) -> int:
        return sum((part.stream, column) in self.drives for column in part.columns)

    def _rank(self, command: Stream) -> tuple[object, ...]:
        """A sort key. Where a command passes through several topics, the first by this key is taken."""
        links = [fit for led, fit in self._links.followers(command).items() if led in self._roles.states]
        units = [match.is_same_unit for fit in links for match in fit.matches.values()]
        # MoveIt sends its plans as goals, so those on a controller's topic are seldom all, while its report is.
        is_occasional = command.path.endswith("positions") and not command.info.is_regular
        is_report = _REPORT.search(command.text) or any(state.info is command.info for state in self._roles.states)
        return (
            -sum(map(bool, command.captures)),
            2 if is_occasional else bool(is_report),
            not command.is_sets_action,
            (command.form != "joints") + (command.form == "rate"),
            not links and (command.form == "joints" or not command.stated),
            not command.moves.any(),
            2 * sum(units) < len(units),
            # Names break what ties remain: a robot's own command, before a leader's or its neighbour's.
            not SENT.search(command.text),
            not command.sounds_like_command,
            not any(part.stream.topic.split("/")[1] == command.topic.split("/")[1] for part in self._parts),
            not JOINTS.fullmatch(command.text),
            -command.info.count,
        )

    def _offer(self, command: Stream) -> None:
        """Take a command, or say why not."""
        left_out, having = self._roles.left_out, sum(map(bool, command.captures))
        if command.form == "pose" and not command.is_steady:
            left_out[command] = "it is a goal now and then, which no joint tracks"
            return
        wanted, rival = self._claim(command)
        travels = [_travels(state)[column] for state, column in wanted]
        can_wait = command.form == "twist" or (wanted and all(drive.has_stand_in for drive in wanted.values()))
        rests = command.is_steady and not command.moves.any() and not command.is_sets_action
        if rests and 2 * sum(travels) > len(travels):
            left_out[command] = "it rests while the joints that it would command move"
            self._idle.append(command)
        elif having < len(command.captures) and (rival or not can_wait):
            left_out[command] = f"only {having} of {len(command.captures)} captures have it"
        elif rival:
            left_out[command] = f"the same joints are commanded by {rival.topic}"
            self.drives |= {joint: drive for joint, drive in wanted.items() if self._needs(joint, drive)}
            if command.form == "joints" and not command.names:  # other forms become joints in ways that no fit shows
                self._doubt_if_lost(command)
        elif wanted or command.limb != "arm" or (command.size > 1 and all(c.limb != "arm" for c in self.commands)):
            self.drives |= wanted
            if all(drive.match for drive in wanted.values()):
                self._take_unmatched(command, {drive.column for drive in wanted.values()})
        else:
            left_out[command] = "it is named like a command, but no joint that lacks one follows it"
            self._doubt_if_lost(command)
        if rival or command in self.commands:
            self._limbs.setdefault((side_of(command.text), command.limb), rival or command)

    def _claim(self, command: Stream) -> tuple[dict[Joint, Drive], Stream | None]:
        """The joints that a command is for, and the better command that has them already."""
        wanted = self._followers(command) or self._namesakes(command) or self._speeded(command)
        rival = next((self.drives[joint].command for joint in wanted if joint in self.drives), None)
        is_of_another = rival and (rival.limb != command.limb or are_opposite(rival.text, command.text))
        if is_of_another and len(wanted) > 2 and not self._links.followers(command):
            return {}, None  # a hand or the other arm, which numbers its joints as this arm does
        if rival and command.size > 2 and command.is_like(rival) and (twin := self._twin_arm(command)):
            self._guess.doubt(f"which arm {command.topic} commands and which {rival.topic}, as they move alike")
            return twin, None
        if wanted:
            return wanted, rival
        wanted = self._own_limb(command)
        rival = next((self.drives[joint].command for joint in wanted if joint in self.drives), None)
        known = self._limbs.get((side_of(command.text), command.limb))
        return wanted, rival or (known if not wanted or any(d.command is known for d in self.unmatched) else None)

    def _nearest(self, command: Stream) -> list[Part]:
        return sorted(self._parts, key=lambda part: -command.shared_words(part.stream))

    def _followers(self, command: Stream) -> dict[Joint, Drive]:
        """The joints that are seen to follow a command. Of two that fit, the better one, and then the nearer name."""
        parts = [part for part in self._nearest(command) if (command, part.stream) in self._links]
        if command.form in ("pose", "twist"):
            return _whole(command, parts[0], f"{parts[0].stream.topic} follows it") if parts else {}
        states = [part.stream for part in parts]
        offers = [
            (not match.votes, not match.is_same_unit, round(fit.misfit, 3), place, column, match, fit.lag_s)
            for place, fit in enumerate(self._links[command, state] for state in states)
            for column, match in fit.matches.items()
        ]
        drives = dict[Joint, Drive]()
        for *_, place, column, match, lag_s in sorted(offers):
            state, name = states[place], command.names[column] if command.names else None
            match = match._replace(column=state.names.index(name)) if not match.votes and name in state.names else match
            is_kept = match.column in self._roles.states.get(state, ())
            if is_kept and all(drive.column != column for drive in drives.values()):
                lag = f"follows it after about {lag_s * 1000:.0f} ms" if lag_s else "agrees with it"
                drives.setdefault((state, match.column), Drive(command, column, match, f"{state.topic} {lag}"))
        return drives

    def _speeded(self, command: Stream) -> dict[Joint, Drive]:
        """The joints whose velocities follow a command, whatever limb its name suggests."""
        states = dict.fromkeys(part.stream for part in self._nearest(command) if command.form == "rate")
        fits = {state: fit for state in states if (fit := command.followed_by(state.slopes))}
        shown = [
            state
            for state, fit in fits.items()
            if fit.is_shown and fit.lag_s >= 0 and sum(fit.matches[c].is_same_unit for c in fit.votes) > 2
        ]
        if not (state := min(shown, key=lambda state: fits[state].misfit, default=None)):
            return {}
        why, matches = f"the velocities of {state.topic} follow it", fits[state].matches.items()
        return {(state, match.column): Drive(command, c, match, why) for c, match in matches}

    def _namesakes(self, command: Stream) -> dict[Joint, Drive]:
        """The joints that a command names, or that its topic does, as in /arm/elbow_position_controller/command."""
        named = [part for part in reversed(self._nearest(command)) if part.stream.names]
        joints = {part.stream.names[c]: (part.stream, c) for part in named for c in part.columns}
        names, topic = command.names, f"_{command.topic.replace('/', '_')}_"
        if not names and command.size == 1 and command.limb != "gripper":
            names = [name for name in joints if f"_{name.removesuffix('_joint')}_" in topic][:1]
        why, own = "by the joints that it names", {joints[name]: c for c, name in enumerate(names) if name in joints}
        return {joint: Drive(command, column, Match(joint[1], False), why) for joint, column in own.items()}

    def _own_limb(self, command: Stream) -> dict[Joint, Drive]:
        """For a command that nothing is seen to follow, a part of the limb and side that its names suggest."""
        limb = "gripper" if command.size == 1 and command.limb == "arm" else command.limb
        fitting = [p for p in self._nearest(command) if p.limb == limb and not are_opposite(p.name, command.text)]
        if not (part := min(fitting, key=lambda part: self._driven(part) / len(part.columns), default=None)):
            return {}
        beside = [p for p in self._parts if p.stream is part.stream and side_of(p.name) == side_of(part.name)]
        columns = sorted(c for own in (beside if command.size > len(part.columns) else [part]) for c in own.columns)
        if matches := _placed(command, part.stream, columns):
            why = "by its name and its values only, so check its order and its unit"
            return {(part.stream, columns[m.column]): Drive(command, c, m, why) for c, m in matches.items()}
        return _whole(command, part, "by its name or its type")

    def _twin_arm(self, command: Stream) -> dict[Joint, Drive]:
        """The joints without a command that follow this one as closely as those that have another."""
        for state in (part.stream for part in self._nearest(command) if (command, part.stream) in self._links):
            free = [column for column in range(state.size) if (state, column) not in self.drives]
            fit = command.followed_by(state.only(free)) if len(free) >= command.size else None
            if fit and fit.is_shown and fit.is_as_close_as(self._links[command, state].misfit):
                why = f"{state.topic} follows it"
                return {(state, free[match.column]): Drive(command, c, match, why) for c, match in fit.matches.items()}
        return {}

    def _needs(self, joint: Joint, drive: Drive) -> bool:
        """Whether a joint needs a command that is not taken otherwise: it has none, and mimics no joint that has."""
        if joint in self.drives or not drive.match or not (drive.match.votes or drive.command.stated):
            return False
        with np.errstate(all="ignore"):
            alike = np.atleast_2d(np.corrcoef(joint[0].values.T))[joint[1]]
        return not any(abs(alike[column]) > _MIMICS for state, column in self.drives if state is joint[0])

    def _take_unmatched(self, command: Stream, matched: set[int]) -> None:
        """Take the rest of a command, unless it goes on after the positions with their speeds, and perhaps efforts."""
        spare, size = sorted(set(range(command.size)) - matched), len(matched)
        if not command.names and size > 2 and spare[:1] == [size] and len(spare) in (size, 2 * size):
            speeds, rest = command.only(spare[:size]), f"{command.topic} {command.path}[{size}:]"
            if speeds.moves.any() and speeds.is_slope_of(command.only(sorted(matched))):
                self._guess.notes.append(f"{rest} is left out of the action, since it begins with the joints' speeds.")
                return
            question = f"whether {rest} holds speeds and efforts, or commands joints that are not measured"
            if not speeds.moves.any() and not self._guess.doubt(question):
                return
        self.unmatched += [Drive(command, column, None, "no measured joint goes with it") for column in spare]

    def _doubt_if_lost(self, command: Stream) -> None:
        """A command that moves is dropped in silence only if it is seen to be another form of one that is taken."""
        relays = (command.followed_by(taken) for taken in self.commands if self._links.followers(taken))
        is_beside = any(taken.topic == command.topic for taken in self.commands)
        is_known = is_beside or self._links.followers(command) or any(fit and fit.is_shown for fit in relays)
        # Two alike that nothing tells apart may be for two grippers that close together.
        twins = [taken for taken in self.commands if taken.is_like(command) and not taken.sounds_like_command]
        is_known = is_known and all((one, command) in self._links or (command, one) in self._links for one in twins)
        question = f"whether {command.topic} belongs in the action, as no joint is seen to follow it alone"
        if command.moves.any() and command.info.kind != "Bool" and not is_known and self._guess.doubt(question):
            self._take_unmatched(command, set())

    def _may_command(self, stream: Stream) -> bool:
        """Whether a stream with no role moves, and has the form of a command that the action lacks."""
        taken = (*self._roles.commands, *self._roles.left_out, *(part.stream for part in self._parts))
        is_measured = MEASURED.search(stream.text) or (stream.form == "pose" and TOOL.search(stream.text))
        if (
            stream in taken
            or is_measured
            or self._links.leaders(stream)
            or stream.info.is_array
            or not stream.moves.any()
        ):
            return False
        if stream.limb == "base" and "Twist" in stream.info.kind:
            return all(command.limb != "base" for command in self.commands)
        if stream.limb == "gripper" and not stream.info.is_regular and stream.info.kind != "Bool":
            return not any(command.limb == "gripper" or command.size == 1 for command in self.commands)
        sizes = [part.stream.size for part in self.undriven if part.limb == "arm"]
        is_array = stream.path == "data" and any(0 <= size - stream.size <= 3 < stream.size for size in sizes)
        return is_array or bool(sizes and stream.form in ("pose", "twist") and stream.info.kind != "Odometry")


def _whole(command: Stream, part: Part, evidence: str) -> dict[Joint, Drive]:
    return {(part.stream, column): Drive(command, 0, None, evidence, is_whole=True) for column in part.columns}


def _placed(command: Stream, state: Stream, columns: list[int]) -> dict[int, Match]:
    """Place a command's columns among these joints by their values, or else in order if they are of their size."""
    is_speed = command.form == "rate" and command.size == len(columns)
    if not (command.form == "joints" or is_speed) or command.info.kind == "Bool" or TOOL.search(command.text):
        return {}
    fit = command.followed_by(((is_speed and state.speeds) or state).only(columns))
    reaches = [np.max(abs(stream.values), initial=0) for stream in (command, state.only(columns))]
    is_near = reaches[0] <= 2 * reaches[1] + 2 * np.pi * (command.size > 1)
    if fit and len(fit.matches) == command.size and (is_near or fit.votes):
        return {
            c: Match(match.column, False) if is_near and not fit.is_shown else match for c, match in fit.matches.items()
        }
    return {column: Match(column, False) for column in range(command.size) if is_near and command.size == len(columns)}


def _travels(stream: Stream) -> Array:
    """For each column, whether it moves further than a joint sags or settles."""
    return np.asarray(stream.moves & (np.ptp(stream.values, axis=0) > _SAG) if stream.moves.any() else stream.moves)
