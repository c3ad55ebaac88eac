"""Sorts streams into commands, states and copies, by their links. Names only break ties."""

import re
from dataclasses import dataclass, field
from itertools import combinations

from bagmill.draft.guess import Guess
from bagmill.draft.links import CLOSE, RELAY_S, Links, fit_of, links_of
from bagmill.draft.streams import Stream
from bagmill.draft.vocabulary import COPY, MEASURED, side_of

_QUICK_HZ, _SETTING_HZ = 20, 5  # an arm is best taken from a quick topic, and what rests on a slow one is a setting
_GATHERED = "/joint_states"  # where ROS has all of a robot's joints


@dataclass
class Roles:
    links: Links
    commands: list[Stream]
    states: dict[Stream, list[int]] = field(default_factory=dict)  # each with the columns that no other repeats
    left_out: dict[Stream, str] = field(default_factory=dict)


def roles_of(streams: list[Stream], guess: Guess) -> Roles:
    """States are the joints that are no commands, each from its best stream."""
    links = links_of(streams)
    roles = Roles(links, [stream for stream in streams if _is_command(stream, links, guess)])
    for stream in sorted(_joints([s for s in streams if s not in roles.commands], links), key=_preference):
        if original := next((state for state in roles.states if _repeats(stream, state, links)), None):
            _place_repeat(stream, original, roles, guess)
        elif not roles.states or (not _is_spare(stream, roles) and _is_of_the_robot(stream, roles, guess)):
            roles.states[stream] = list(range(stream.size))
    return roles


def _is_command(stream: Stream, links: Links, guess: Guess) -> bool:
    """A command leads. Or it is named so, unless it is joints that follow."""
    leaders = links.leaders(stream)
    if links.followers(stream) or (stream.sounds_like_command and not (leaders and stream.form == "joints")):
        return True
    # A pose that follows sooner than an arm could may be the operator's, converted.
    sooner = [first.topic for first, fit in leaders.items() if fit.lag_s <= RELAY_S and not first.sounds_like_command]
    is_unclear = bool(sooner and stream.form == "pose" and not MEASURED.search(stream.text))
    return is_unclear and guess.doubt(f"whether {stream.topic} is measured, or passes {sooner[0]} on as a command")


def _joints(streams: list[Stream], links: Links) -> list[Stream]:
    """What follows a command, has the type and field of something that does, or is named as joints."""
    types = {(led.info.type, led.path) for _, led in links if led.path not in ("data", "")}
    alike = [s for s in streams if links.leaders(s) or ((s.info.type, s.path) in types and s.info.is_regular)]
    joints = [s for s in streams if s.info.count > 1 and (s.sounds_like_joints or (s.form == "joints" and s in alike))]
    if any(stream.limb == "arm" for stream in joints):
        return joints
    return joints + [s for s in streams if (s.form, s.limb, s.path) == ("joints", "arm", "data") and s.size > 3]


def _preference(stream: Stream) -> tuple[bool, bool, bool, int, bool, int]:
    is_slow = (stream.info.rate_hz or 0) < _QUICK_HZ and stream.size > 2
    return not stream.stated, not stream.names, is_slow, -stream.size, not stream.moves.any(), stream.text.find("/")


def _repeats(stream: Stream, state: Stream, links: Links) -> bool:
    """Whether two streams show the same joints: by their values, or else by names that /joint_states has too."""
    # A copy fits as well as the state fits its command.
    bound = max(min((fit.misfit for fit in links.leaders(one).values()), default=1) for one in (stream, state))
    fit = fit_of(state, stream) or fit_of(stream, state)
    if fit and fit.is_as_close_as(bound) and not fit.is_weak and (len(fit.votes) > 2 or fit.misfit < CLOSE):
        return True
    fewer, more = sorted(({*stream.names}, {*state.names}), key=len)
    is_gathered = _GATHERED in (stream.topic, state.topic) or stream.topic.startswith(f"{state.topic}_")
    return bool(is_gathered and fewer and (fewer < more or (fewer == more and bound == 1)))


def _place_repeat(stream: Stream, original: Stream, roles: Roles, guess: Guess) -> None:
    """What moves with a state is a copy of it, unless it may be its missing command, or a second arm."""
    is_gathered = _GATHERED in (stream.topic, original.topic) and stream.size != original.size
    is_copy = is_gathered or stream.topic == original.topic or COPY.search(stream.text + original.text)
    is_commanded = any(2 * c.size > original.size and not roles.links.followers(c) for c in roles.commands)
    is_commanded |= bool((leaders := roles.links.leaders(stream)) or roles.links.leaders(original))
    fit = fit_of(original, stream) or fit_of(stream, original)
    is_close = fit.misfit < CLOSE if fit else not stream.moves.any()
    if not (is_commanded or (is_copy and is_close)) and 2 * stream.size > original.size:
        is_later = bool(fit and fit is fit_of(original, stream) and fit.lag_s > 0)
        question = f"which of {original.topic} and {stream.topic} is the state, as neither clearly leads"
        state, command = (stream, original) if guess.doubt(question) != is_later else (original, stream)
        del roles.states[original]
        roles.states[state] = list(range(state.size))
        roles.commands.append(command)
        return
    has_two_commands = stream.is_like(original) and any(one.is_like(other) for one, other in combinations(leaders, 2))
    question = f"whether {stream.topic} repeats {original.topic}, or is an arm that moves just like it"
    if has_two_commands and not (is_copy or _GATHERED in (stream.topic, original.topic) or guess.doubt(question)):
        roles.states[stream] = list(range(stream.size))
        return
    roles.left_out[stream], known = f"it repeats {original.topic}", {name for s in roles.states for name in s.names}
    if known & {*stream.names} and (rest := [column for column, name in enumerate(stream.names) if name not in known]):
        roles.states[stream] = rest


def _is_spare(stream: Stream, roles: Roles) -> bool:
    """Whether the state is complete without this: it is stated whole, or this is a constant, such as its limits."""
    is_whole = stream.limb == "arm" and any(state.stated for state in roles.states)
    is_beside = any((s.topic, s.size) == (stream.topic, stream.size) for s in (*roles.states, *roles.left_out))
    is_of_its_own = stream.limb != "arm" or side_of(stream.path) or re.search(r"\d", stream.path)
    is_setting = (stream.info.rate_hz or _SETTING_HZ) < _SETTING_HZ or (is_beside and not is_of_its_own)
    return is_whole or (is_setting and not stream.moves.any())


def _is_of_the_robot(stream: Stream, roles: Roles, guess: Guess) -> bool:
    """A further arm is the robot's if it follows a command or its name ties it to the others. Else it is a doubt."""
    stem, root = (re.compile(ending) for ending in (r"(joints?|qpos)?\d*$", r"\d|/.*"))
    for twin in (s for s in roles.states if stream.size > 3 and stem.sub("", s.text) == stem.sub("", stream.text)):
        return not guess.doubt(f"whether {twin.topic} and {stream.topic} are two arms, forms or `numbered` episodes")
    if roles.links.leaders(stream) or stream.limb != "arm" or stream.size < 3 or side_of(stream.text):
        return True
    led = [root.sub("", state.text) for state in roles.states if state.limb == "arm" and roles.links.leaders(state)]
    is_apart = led and stream.moves.any() and root.sub("", stream.text) not in (*led, _GATHERED[1:])
    question = f"whether {stream.topic} is of the robot or of its operator, as no command leads it"
    if (MEASURED.search(stream.text) and not is_apart) or not guess.doubt(question):
        return True
    roles.commands += [stream] * any(stream.is_like(s) and not roles.links.leaders(s) for s in roles.states)
    return False
