"""Divides the state into arms, grippers and a mobile base."""

import re
from collections import defaultdict
from dataclasses import dataclass, replace

from bagmill.draft.roles import Roles
from bagmill.draft.streams import Stream
from bagmill.draft.vocabulary import GRIPPER, TOOL, are_opposite, short_name, side_of
from bagmill.readers.names import natural_order

_WHEEL = re.compile(r"wheel|caster|steer", re.IGNORECASE)
_DIGIT = re.compile(r"index|middle|(?<![a-z])ring|pinky|little", re.IGNORECASE)
_WHEREABOUTS = ("joint|qpos", "odom", f"pos|{TOOL.pattern}", "^obs", "state", "imu", "")  # the likeliest first


@dataclass
class Part:
    name: str
    limb: str  # as a stream's, or body, wheels or other
    stream: Stream
    columns: list[int]


def parts_of(roles: Roles, streams: list[Stream]) -> list[Part]:
    grippers = [set(stream.names) for stream in streams if GRIPPER.search(stream.topic)]
    limbs = {stream: _limbs(stream, columns, grippers) for stream, columns in roles.states.items()}
    arms = [stream for stream in limbs if any("arm" in name for name in limbs[stream])]
    # Each arm comes before its gripper, and what belongs to neither side comes last.
    sides = {stream: side_of(stream.text) or "~" * (stream not in arms) for stream in limbs}
    parts = list[Part]()
    for stream in sorted(limbs, key=lambda s: (sides[s], s not in arms, s.size < 3, natural_order(s.topic))):
        prefix = short_name(stream.topic, [state.topic for state in limbs], "") if len(arms) > 1 else ""
        prefix = prefix or side_of(stream.text) * any(are_opposite(stream.text, other.text) for other in limbs)
        for limb, columns in limbs[stream].items():
            name = f"{prefix}_{limb}" if prefix and limb not in prefix else prefix or limb
            name += f"_{len(parts)}" * any(part.name == name for part in parts)
            parts.append(Part(name, limb.rpartition("_")[2], stream, columns))
    odometry = [s for s in streams if s.info.kind == "Odometry" and s.form == "twist" and s.info.is_regular]
    parts += [Part("base", "base", stream, [0, 1, 5]) for stream in sorted(odometry, key=lambda s: len(s.topic))[:1]]
    if odometry or any(part.limb == "arm" for part in parts):
        return parts
    rest = [stream for stream in streams if stream not in roles.commands and stream not in limbs]
    best = [s for s in rest if s.form == "pose" and roles.links.leaders(s)] or _likeliest(rest, is_alone=not parts)
    names = [
        short_name(f"{s.topic}/{s.path * (len(best) > len({*(b.topic for b in best)}))}", [], "robot") for s in best
    ]
    return [Part(name, "other", s, list(range(s.size))) for name, s in zip(names, best, strict=True)] + parts


def _limbs(stream: Stream, columns: list[int], grippers: list[set[str]]) -> dict[str, list[int]]:
    """A stream's columns, by what their names say that they are."""
    if not stream.names:
        return {"gripper" if stream.size == 1 and stream.limb == "arm" else stream.limb: columns}
    names = [stream.names[column] for column in columns]
    # A topic that names most of the joints is the whole arm's, whatever it is called.
    fingers = set(filter(GRIPPER.search, names)).union(*(few for few in grippers if 2 * len(few) <= len(names)))
    thumbs = [name for name in names if "thumb" in name.lower()]
    fingers |= set(filter(_DIGIT.search, names if thumbs else ()))
    limbs = {
        name: "wheels" if _WHEEL.search(name) else "gripper" if name in fingers or stream.limb == "gripper" else "arm"
        for name in names
    }
    # Fingers and a base's suspension have sides too, but only two arms give one to most joints.
    sides = [side_of(name) for name in names if limbs[name] == "arm" or name in thumbs]
    two_armed = {"left", "right"} <= set(sides) and 2 * sides.count("") <= len(sides)
    parts = defaultdict(list)
    for name in sorted(names, key=natural_order) if stream.info.order_varies else names:
        sided = f"{side_of(name)}_{limbs[name]}" if side_of(name) else "body"
        parts[sided if two_armed and limbs[name] != "wheels" else limbs[name]].append(stream.names.index(name))
    return dict(sorted(parts.items(), key=lambda pair: (pair[0] in ("wheels", "body"), pair[0])))


def _likeliest(streams: list[Stream], *, is_alone: bool) -> list[Stream]:
    """With no arm's joints, what best says where the robot is: one topic of a bag, or a set's arrays of one kind."""
    steady = [s for s in streams if s.info.is_array or (s.info.is_regular and s.info.duration_s >= 1)]
    steady = [s for s in steady if s.info.kind != "Bool" and (s.form == "pose" or is_alone)]
    ranks = {
        s: (
            s.form == "rate",
            next(n for n, word in enumerate(_WHEREABOUTS) if re.search(word, s.text + s.info.kind.lower())),
        )
        for s in steady
    }
    best = [stream for stream in steady if ranks[stream] == min(ranks.values())]
    if best and not best[0].info.is_array:
        best = [stream for stream in steady if stream.info is max(best, key=lambda s: s.info.count).info]
        if best[1:] and {stream.path for stream in best} == best[0].info.fields.keys():  # the whole message
            best = [
                replace(
                    best[0],
                    path="",
                    names=[],
                    size=sum(stream.size for stream in best),
                    captures=[None] * len(best[0].captures),
                )
            ]
    return best
