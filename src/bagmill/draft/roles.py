"""Sorts streams into states and commands. A command is what a state follows; names only break ties."""

import re
from dataclasses import dataclass, field
from itertools import combinations, permutations

from bagmill.draft.evidence import Following
from bagmill.draft.guess import Guess
from bagmill.draft.streams import Stream
from bagmill.draft.vocabulary import COPY, DERIVED, GRIPPER, MEASURED, SENT, are_opposite, side_of

_INSTANT_S = 0.012  # no servo follows sooner
_RELAY_S = 0.03  # the longest that a node takes to pass a message on
_QUICK_HZ, _SETTING_HZ = 20, 5  # a state is best taken from a quick topic, and what rests on a slow one is a setting
_LOOSE, _CLOSE = 0.1, 0.03  # misfits: the most for a lag to mean anything, and for one or two columns to

Links = dict[tuple[Stream, Stream], Following]  # by the stream that leads and the one that follows


@dataclass
class Roles:
    links: Links
    commands: list[Stream]
    states: dict[Stream, list[int]] = field(default_factory=dict)  # each with the columns that no other repeats
    left_out: dict[Stream, str] = field(default_factory=dict)

    def is_led(self, stream: Stream) -> bool:
        return any(state is stream for _, state in self.links)

    def is_leading(self, stream: Stream) -> bool:
        return any(command is stream for command, _ in self.links)


def roles_of(streams: list[Stream], guess: Guess) -> Roles:
    """Commands are what leads, or is named so and follows nothing. States are the joints that remain, each once."""
    links = _links(streams)
    leaders, followers = ({pair[side] for pair in links} for side in (0, 1))
    named = [s for s in streams if s.sounds_like_command and (s not in followers or s.form != "joints")]
    roles = Roles(links, [s for s in streams if s in leaders or s in named or _is_passed_on(s, links, guess)])
    # What has the type and the field of a follower is joints too. A bare array's type says nothing.
    types = {(s.info.type, s.path) for s in followers if s.path not in ("data", "")}
    alike = [s for s in streams if s in followers or ((s.info.type, s.path) in types and s.info.is_regular)]
    joints = [s for s in streams if s.sounds_like_joints or (s.form == "joints" and s in alike)]
    if not any(stream.limb == "arm" for stream in joints):  # then any bare array may be the arm
        joints += [s for s in streams if (s.form, s.limb, s.path) == ("joints", "arm", "data") and s.size > 3]

    def preference(s: Stream) -> tuple[object, ...]:
        is_slow = (s.info.rate_hz or 0) < _QUICK_HZ and s.size > 2
        return (
            not s.stated,
            not s.names,
            is_slow,
            -s.size,
            not s.moves.any(),
            s not in followers,
            s.text.count("/"),
            s.text.find("/"),
        )

    for stream in sorted((s for s in joints if s not in roles.commands and s.info.count > 1), key=preference):
        if original := next((state for state in roles.states if _repeats(stream, state, links)), None):
            _place_repeat(stream, original, roles, guess)
        elif not _is_spare(stream, roles) and _is_of_the_robot(stream, roles, guess):
            roles.states[stream] = list(range(stream.size))
    return roles


def _links(streams: list[Stream]) -> Links:
    """The pairs in which the first commands the second. A closer fit overrules a looser one."""
    fits = {pair: fit for pair in permutations(streams, 2) if (fit := _fit(*pair)) and _leads(*pair, fit)}
    links: Links = {}
    for pair in sorted(
        fits, key=lambda p: (fits[p].is_weak, fits[p].is_weak and p[0].size > p[1].size, fits[p].misfit)
    ):
        if not (fits[pair].is_weak and _is_chance(*pair, fits[pair], links)):
            links[pair] = fits[pair]
    links = {pair: fit for pair, fit in links.items() if not _is_measured(*pair, fit, links)}

    def is_followed(command: Stream) -> bool:
        votes = {column for pair, fit in links.items() if pair[0] is command for column in fit.votes}
        return command.sounds_like_command or 2 * len(votes) > int(command.moves.sum())

    return {pair: fit for pair, fit in links.items() if is_followed(pair[0])}


def _fit(first: Stream, second: Stream) -> Following | None:
    """How the second moves with the first or after it, or rests at the same values."""
    if first.stated == "state" or second.stated == "command" or are_opposite(first.text, second.text):
        return None
    if first.form != second.form and not (first.stated or second.stated):
        return None
    if first.moves.any() and second.moves.any():
        fit = first.followed_by(second)
        return fit if fit and fit.is_shown and fit.lag_s >= 0 else None
    if all(one.sounds_like_joints and one.size > 1 and not one.moves.any() for one in (first, second)):
        fit, is_numbered = first.followed_by(second), len({re.sub(r"\d", "", one.text) for one in (first, second)}) == 1
        return fit if fit and len(fit.matches) == first.size and not is_numbered else None
    return None


def _leads(first: Stream, second: Stream, fit: Following) -> bool:
    """Whether the second lags by more than a copy would, or else whether the names say that it is commanded."""
    if SENT.search(second.text) and (first.sounds_like_command or (first.names and not second.names)):
        return False  # one command on its way through two topics
    # A copy waits for the first's next message, and may take longer to reach the recorder.
    waits = 0.75 / (first.info.rate_hz or 1) if first.info.is_regular else 0
    late = (second.info.lag_s or 0) - first.info.lag_s if first.info.lag_s is not None else 0
    is_copy = fit.lag_s <= max(_INSTANT_S, waits) + (late if 0 < late < 0.5 else 0) or DERIVED.search(second.text)
    is_later = not is_copy and (fit.misfit < _LOOSE or first.size == 1)
    return is_later or (first.sounds_like_command and not second.sounds_like_command)


def _is_chance(command: Stream, state: Stream, fit: Following, better: Links) -> bool:
    """Whether a weak fit contradicts a better one, or has too little to speak for it."""
    joints, is_named = set(fit.votes.values()), command.sounds_like_command
    for (leader, led), known in better.items():
        is_spent = leader is command and (led.size > 2 or state.size == 1) and fit.votes.keys() & known.votes.keys()
        is_driven = led is state and leader.size > 2 and joints & set(known.votes.values()) and not is_named
        if led is command or (leader is state and state.size < 3) or is_spent or is_driven:
            return True
    if not is_named and (MEASURED.search(command.text) or (command.sounds_like_joints and command.size < 3)):
        return True
    if all(GRIPPER.search(state.names[joint] if state.names else state.text) for joint in joints):
        return False
    is_for_another = command.limb == "gripper" and any(map(GRIPPER.search, state.names))
    return is_for_another or (fit.misfit > _CLOSE and not any(led is state for _, led in better))


def _is_measured(first: Stream, second: Stream, fit: Following, links: Links) -> bool:
    """Whether the first follows a command itself, and only seems to lead: the second is a late copy, or another arm."""
    if not (leading := [known for (_, led), known in links.items() if led is first]):
        return False
    is_servo = max(known.lag_s for known in leading) > _RELAY_S >= fit.lag_s
    # Two arms that work together move alike, but each fits its own command better.
    is_loose = not fit.is_as_close_as(min(known.misfit for pair, known in links.items() if second in pair))
    is_misnamed = second.sounds_like_command and fit.misfit >= min(known.misfit for known in leading)
    return is_loose or ((is_servo or is_misnamed) and not first.sounds_like_command)


def _is_passed_on(pose: Stream, links: Links, guess: Guess) -> bool:
    """A pose that follows another sooner than an arm could may be an operator's, converted into a command."""
    leaders = [first for (first, second), fit in links.items() if second is pose and fit.lag_s <= _RELAY_S]
    if pose.form != "pose" or not leaders or MEASURED.search(pose.text) or leaders[0].sounds_like_command:
        return False
    return guess.doubt(f"whether {pose.topic} is measured, or passes {leaders[0].topic} on as a command")


def _repeats(stream: Stream, state: Stream, links: Links) -> bool:
    """Whether two streams show the same joints: by their values, or else by their names on a related topic."""
    is_named = stream.names and state.names and ({*stream.names} <= {*state.names} or {*state.names} < {*stream.names})
    # A copy fits as well as the state fits its command.
    bound = max(min((f.misfit for (_, led), f in links.items() if led is one), default=1) for one in (stream, state))
    fit = _fit(state, stream) or _fit(stream, state)
    if fit and fit.is_as_close_as(bound) and not fit.is_weak and (is_named or len(fit.votes) > 2 or fit.misfit < 0.01):
        return True
    is_beside = "/joint_states" in (state.topic, stream.topic) or stream.topic.startswith(f"{state.topic}_")
    return bool(is_named and is_beside and not (bound < 1 and stream.size == state.size))


def _place_repeat(stream: Stream, original: Stream, roles: Roles, guess: Guess) -> None:
    """What moves with a state is a copy of it, unless it may be its command, or a second arm with a command."""
    is_named_so = COPY.search(stream.text + original.text) or stream.topic == original.topic
    is_gathered = "/joint_states" in (stream.topic, original.topic)
    # Any command of about its size may be the original's, though no joint is seen to follow it.
    is_commanded = any(2 * c.size > original.size and not roles.is_leading(c) for c in roles.commands)
    is_commanded |= roles.is_led(stream) or roles.is_led(original)
    fit, leaders = _fit(stream, original) or _fit(original, stream), [c for c, led in roles.links if led is stream]
    is_copy = (is_named_so and fit and fit.misfit < _CLOSE) or (is_gathered and stream.size != original.size)
    if not (is_commanded or is_copy) and 2 * stream.size > original.size:
        is_later = bool((late := _fit(original, stream)) and late.lag_s > 0)
        question = f"which of {original.topic} and {stream.topic} is the state, as neither clearly leads"
        state, command = (stream, original) if guess.doubt(question) != is_later else (original, stream)
        del roles.states[original]
        roles.states[state] = list(range(state.size))
        roles.commands.append(command)
        roles.links[command, state] = command.followed_by(state) or Following(0, 0, {}, is_shown=False)
        return
    is_twin = stream.is_like(original) and any(first.is_like(second) for first, second in combinations(leaders, 2))
    question = f"whether {stream.topic} repeats {original.topic}, or is an arm that moves just like it"
    if is_twin and not (is_named_so or is_gathered) and not guess.doubt(question):
        roles.states[stream] = list(range(stream.size))
        return
    roles.left_out[stream] = f"it repeats {original.topic}"
    known = {name for state in roles.states for name in state.names}
    if known & {*stream.names} and (rest := [column for column, name in enumerate(stream.names) if name not in known]):
        roles.states[stream] = rest


def _is_spare(stream: Stream, roles: Roles) -> bool:
    """Whether the state is complete without this: it is stated whole, or this is a constant, such as its limits."""
    if stream.limb == "arm" and any(state.stated for state in roles.states):
        return True
    is_beside = any((state.topic, state.size) == (stream.topic, stream.size) for state in roles.states)
    is_setting = (stream.info.rate_hz or 0) < _SETTING_HZ and not stream.info.is_array
    is_unplaced = stream.limb == "arm" and not (side_of(stream.path) or re.search(r"\d", stream.path))
    return bool(roles.states and not stream.moves.any() and (is_setting or (is_beside and is_unplaced)))


def _is_of_the_robot(stream: Stream, roles: Roles, guess: Guess) -> bool:
    """Further joints are the robot's if they follow a command or their names tie them to it. Else it is a doubt."""
    stems = {re.sub(r"(joints?|qpos)?\d*$", "", state.text): state for state in roles.states if state.size > 3}
    if stream.size > 3 and (twin := stems.get(re.sub(r"(joints?|qpos)?\d*$", "", stream.text))):
        return not guess.doubt(
            f"whether {twin.topic} and {stream.topic} are two arms, or two forms or `numbered` episodes"
        )
    if not roles.states or roles.is_led(stream) or stream.limb != "arm" or stream.size < 3 or side_of(stream.text):
        return True
    roots = {re.sub(r"\d", "", state.text.partition("/")[0]) for state in roles.states}
    is_near = re.sub(r"\d", "", stream.text.partition("/")[0]) in {*roots, "joint_states"} or "joint_states" in roots
    is_alone = stream.moves.any() and not is_near and any(roles.is_led(s) for s in roles.states if s.limb == "arm")
    if MEASURED.search(stream.text) and not is_alone:
        return True
    if guess.doubt(f"whether {stream.topic} is of the robot or of its operator, as no command leads it"):
        roles.commands += [stream] * any(stream.is_like(state) and not roles.is_led(state) for state in roles.states)
        return False
    return True
