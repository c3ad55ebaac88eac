"""Sorts a bag's streams into states and commands. A command is what a state follows; names only break ties."""

import re
from dataclasses import dataclass, field
from itertools import combinations, permutations

from bagmill.draft.evidence import Following
from bagmill.draft.streams import GRIPPER, MEASURED, ORDER, POSITIONS, Stream, side_of

_DERIVED = re.compile("filter|smooth|throttle|delay|relay|rviz")
_COPY = re.compile(f"broadcaster|controller|feedback|measured|actual|{_DERIVED.pattern}")
_INSTANT_S = 0.012  # no arm follows sooner

Links = dict[tuple[Stream, Stream], Following]  # by command and state


@dataclass
class Roles:
    links: Links
    states: list[Stream] = field(default_factory=list)
    commands: list[Stream] = field(default_factory=list)
    copies: dict[Stream, Stream] = field(default_factory=dict)  # each one's original
    doubts: list[str] = field(default_factory=list)  # each completes "The recordings cannot tell"


def compared(streams: list[Stream]) -> Links:
    """Each pair of which the second moves with the first or after it, or of which both rest at the same values."""
    pairs = {}
    for first, second in permutations(streams, 2):
        is_still = all(_is_joints(one) and one.size > 1 and not one.moves.any() for one in (first, second))
        is_unlike = second.only_commands or second.is_load or first.form != second.form or _are_siblings(first, second)
        if not is_unlike and (is_still or (first.moves.any() and second.moves.any())):
            fit = first.followed_by(second)
            if fit and fit.lag_s >= 0 and (len(fit.matches) == first.size if is_still else fit.is_shown):
                pairs[first, second] = fit
    return pairs


def roles_of(streams: list[Stream], pairs: Links, *, other_way: bool = False) -> Roles:
    """Commands are what leads, and states are the joints that remain. `other_way` settles each doubt the other way."""
    roles = Roles(_links(pairs))
    leaders, followers = ({pair[side] for pair in roles.links} for side in (0, 1))
    roles.commands = [s for s in streams if s in leaders or (s.sounds_like_command and s not in followers)]
    rest = [stream for stream in streams if stream not in roles.commands and stream.info.count > 1]
    for stream in sorted(rest, key=lambda s: (not s.names, -s.size, s not in followers, "." in s.path, len(s.topic))):
        is_setting = roles.states and not stream.moves.any() and (stream.info.rate_hz or 0) < 5  # such as limits
        is_measured = stream in followers or _is_one_joint(stream)
        is_setting = is_setting or (stream not in followers and _is_spare(stream, rest))
        if is_setting or stream.form != "numbers" or not (is_measured or _is_joints(stream)):
            continue
        original = next((state for state in roles.states if _repeats(stream, state, pairs, roles.links)), None)
        is_known = is_measured or MEASURED.search(stream.text) or any(_are_siblings(stream, s) for s in roles.states)
        if original and _may_command(stream, original, roles, pairs):
            is_later = (original, stream) in pairs and pairs[original, stream].lag_s > 0
            state, command = (stream, original) if other_way != is_later else (original, stream)
            roles.states[roles.states.index(original)] = state
            roles.commands.append(command)
            roles.links[command, state] = command.followed_by(state) or Following(0, 0, {}, is_shown=False)
            roles.doubts.append(f"which of {state.topic} and {command.topic} is the state, as neither clearly leads")
        elif original and _may_be_twin(stream, original, roles):
            roles.doubts.append(
                f"whether {stream.topic} repeats {original.topic}, or is an arm that moves just like it"
            )
            roles.copies |= {stream: original} if other_way else {}
            roles.states += [stream] * (not other_way)
        elif original:
            roles.copies[stream] = original
        elif roles.states and not is_known:
            (roles.commands if other_way else roles.states).append(stream)
            roles.doubts.append(f"whether {stream.topic} is measured or commanded")
        else:
            roles.states.append(stream)
    for command in (command for command in roles.commands if command.size == 1):
        _keep_one_follower(command, roles, other_way=other_way)
    roles.commands = roles.commands[::-1] if other_way else roles.commands  # which settles a tie between two
    return roles


def without_slow_copies(streams: list[Stream], pairs: Links) -> list[Stream]:
    """Take from a slow topic that gathers others, as joint_state_publisher's does, the arms that those give faster."""
    copies, kept = roles_of(streams, pairs).copies, []
    for stream in streams:
        rate, own = stream.info.rate_hz or 0, [c for c in copies if copies[c] is stream and c.path == stream.path]
        faster = {name for copy in own if rate < 20 and (copy.info.rate_hz or 0) > 1.9 * rate for name in copy.names}
        rest = [column for column, name in enumerate(stream.names) if name not in faster]
        if len(rest) == len(stream.names) or not all(GRIPPER.search(stream.names[column]) for column in rest):
            kept.append(stream)
        elif rest:
            kept.append(stream.only(rest))
    return kept


def _keep_one_follower(command: Stream, roles: Roles, *, other_way: bool) -> None:
    """Where several states follow one number equally well, keep the one in its unit, or else the nearest by name."""
    fits = {state: roles.links[command, state] for state in roles.states if (command, state) in roles.links}
    close = [state for state in fits if fits[state].misfit < 2 * min(fit.misfit for fit in fits.values()) + 0.01]
    ranks = {state: (fits[state].is_weak, -command.shared_words(state)) for state in close}
    close.sort(key=lambda state: (ranks[state], fits[state].misfit))
    if close[1:] and ranks[close[0]] == ranks[close[1]]:
        roles.doubts.append(f"whether {command.topic} commands {close[0].topic} or {close[1].topic}")
        close = close[1::-1] if other_way else close
    for state in close[1:]:
        del roles.links[command, state]


def _links(pairs: Links) -> Links:
    """The pairs in which the first commands the second."""
    links: Links = {}
    ranks = {
        pair: (fit.is_weak, fit.is_weak and pair[0].size > pair[1].size, fit.misfit) for pair, fit in pairs.items()
    }
    for command, state in sorted(pairs, key=ranks.__getitem__):
        fit, is_named = pairs[command, state], command.sounds_like_command
        is_on_the_way = ORDER.search(state.text) and (is_named or (command.names and not state.names))
        leads = _is_later(command, state, fit) or (is_named and not state.sounds_like_command)
        if leads and not is_on_the_way and not (fit.is_weak and _is_chance(command, state, fit, links)):
            links[command, state] = fit

    # What follows a command, and is passed on under the same joints' names, is measured.
    led = {state for (command, state), fit in links.items() if command.sounds_like_command and fit.lag_s > 0.03}
    for (first, second), fit in list(links.items()):
        is_passed_on = first.names and {*first.names} == {*second.names} and fit.lag_s <= 0.03
        if is_passed_on and {first, second} <= led and MEASURED.search(first.text) and not first.sounds_like_command:
            del links[first, second]

    # Two arms that work together move alike, so a follower commands only what nothing else explains better.
    # What is named as a command follows it only by chance.
    links = {
        (command, state): fit
        for (command, state), fit in links.items()
        if _best(links, command, 1) == 1
        or fit.misfit - 0.002 <= min(2 * _best(links, state, 1), _best(links, state, 0))
        if command.sounds_like_command or not state.sounds_like_command or fit.misfit < _best(links, command, 1)
    }

    def is_followed(command: Stream) -> bool:
        votes = {column for pair, fit in links.items() if pair[0] is command for column in fit.votes}
        return command.sounds_like_command or 2 * len(votes) > int(command.moves.sum())

    return {pair: fit for pair, fit in links.items() if is_followed(pair[0])}


def _best(links: Links, stream: Stream, side: int) -> float:
    """The least misfit of a stream as a command (side 0) or as a state (side 1)."""
    return min((fit.misfit for pair, fit in links.items() if pair[side] is stream), default=1)


def _is_later(first: Stream, second: Stream, fit: Following) -> bool:
    """Whether the second lags by more than a copy, which waits for the first's next message and for transport."""
    waits = 0.75 / (first.info.rate_hz or 1) if first.info.is_regular else 0
    late = (second.info.lag_s or 0) - first.info.lag_s if first.info.lag_s is not None else 0
    is_copy = fit.lag_s <= max(_INSTANT_S, waits) + (late if 0 < late < 0.5 else 0) or _DERIVED.search(second.text)
    return not is_copy and (fit.misfit < 0.1 or first.size == 1)


def _is_chance(command: Stream, state: Stream, fit: Following, better: Links) -> bool:
    """Whether a weak fit is better explained otherwise, or has too little to speak for it."""
    joints, is_named = set(fit.votes.values()), command.sounds_like_command
    for (leader, led), known in better.items():
        is_spent = leader is command and (led.size > 2 or state.size == 1) and fit.votes.keys() & known.votes.keys()
        is_driven = led is state and leader.size > 2 and joints & set(known.votes.values()) and not is_named
        if led is command or (leader is state and state.size < 3) or is_spent or is_driven:
            return True
    if not is_named and (MEASURED.search(command.text) or _is_one_joint(command)):
        return True
    if all(GRIPPER.search(state.names[joint] if state.names else state.text) for joint in joints):
        return False
    is_for_another = GRIPPER.search(command.text) and any(map(GRIPPER.search, state.names))
    return bool(is_for_another) or (fit.misfit > 0.03 and not any(led is state for _, led in better))


def _is_joints(stream: Stream) -> bool:
    """Whether a stream has the form and the name of joint positions."""
    is_array = stream.form == "numbers" and (stream.names or (stream.info.is_regular and stream.size > 3))
    is_bare = stream.path in ("data", "") and re.search("joint|qpos|(arm|hand|gripper).*(state|pos)", stream.text)
    return bool(is_array and (POSITIONS.fullmatch(stream.path) or is_bare))


def _is_spare(stream: Stream, others: list[Stream]) -> bool:
    """Whether joints that move leave this no place in the state: it is their load, or a constant in their message."""
    moving = [other for other in others if other.moves.any() and _is_joints(other) and not other.is_load]
    is_constant = not (stream.moves.any() or stream.is_gripper or side_of(stream.path) or re.search(r"\d", stream.path))
    is_beside = any((other.topic, other.size) == (stream.topic, stream.size) for other in moving)
    return bool(moving and stream.is_load) or (is_constant and is_beside)


def _is_one_joint(stream: Stream) -> bool:
    """Whether this is a gripper or a torso that reports one number."""
    is_named = re.search(
        r"(grip|torso|lift).*(pos|position|width|height|state|open\w*|g_?po|per)( data)?$", stream.text
    )
    return bool(is_named and stream.size == 1 and stream.info.is_regular and stream.info.kind != "Bool")


def _are_siblings(first: Stream, second: Stream) -> bool:
    """Whether the names are those of two arms of one rig, which may well move alike."""
    is_numbered = first.topic != second.topic and re.sub(r"\d", "", first.topic) == re.sub(r"\d", "", second.topic)
    is_sided = {side_of(first.text), side_of(second.text)} == {"left", "right"}
    return is_sided or (is_numbered and first.size == second.size and not first.moves.any())


def _repeats(stream: Stream, state: Stream, pairs: Links, links: Links) -> bool:
    """Whether a stream is a copy of a state: by its values, or else by naming the same joints on a related topic."""
    is_within = set(stream.names) <= set(state.names)
    fit = pairs.get((state, stream)) or pairs.get((stream, state))
    misfit = max(_best(links, one, 1) for one in (stream, state))
    if fit and fit.misfit <= 2 * misfit + 0.002 and not fit.is_weak:
        is_chance = len(fit.votes) < 3 and fit.misfit > 0.01  # a gripper may roughly resemble one of many joints
        if (fit.is_shown and not is_chance) or is_within:
            return True
    is_beside = state.topic == "/joint_states" or stream.topic.startswith(f"{state.topic}_")
    is_own_arm = _are_siblings(stream, state) or (misfit < 1 and stream.size == state.size)
    return bool(is_within and stream.names and is_beside and not is_own_arm)


def _may_be_twin(stream: Stream, original: Stream, roles: Roles) -> bool:
    """Whether what seems a copy has a command of its own, and no name says that it is a copy."""
    commands = [command for command, state in roles.links if state is stream]
    is_named_so = _COPY.search(stream.text + original.text) or "/joint_states" in (stream.topic, original.topic)
    has_two = any(first.is_like(second) for first, second in combinations(commands, 2))
    return stream.is_like(original) and has_two and not is_named_so


def _may_command(stream: Stream, original: Stream, roles: Roles, pairs: Links) -> bool:
    """Whether of two streams that move together, one may be the command that the other lacks."""
    unlinked = set(roles.commands) - {command for command, _ in roles.links}
    is_commanded = any(state in (stream, original) for _, state in roles.links)
    is_commanded |= any(2 * command.size > original.size for command in unlinked)
    fit = pairs.get((stream, original)) or pairs.get((original, stream))
    is_gathered = original.topic == "/joint_states" and stream.size < original.size
    is_named_so = _COPY.search(stream.text + original.text) or stream.topic == original.topic
    is_copy = is_named_so and fit and fit.misfit < 0.02
    return not (is_commanded or is_gathered or is_copy) and 2 * stream.size > original.size
