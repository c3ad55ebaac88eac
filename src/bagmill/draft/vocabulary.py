"""What names usually mean. The patterns are for a name's `words`, and count only where the values do not tell."""

import re

from bagmill.readers.datasets.array_names import usable

GRIPPER = re.compile(r"grip|finger|jaw|knuckle|claw|thumb|robotiq|^drive_joint$", re.IGNORECASE)
TOOL = re.compile(r"(?<![a-z])(eef?|tcp|tool0?|end(point)?)(?![a-z])|effector|cartesian|current_pose", re.IGNORECASE)
LIMBS = {
    "gripper": f"{GRIPPER.pattern}|hand(?!le)|inspire|allegro",
    "head": "head|neck",
    "torso": "torso|waist",
    "lift": "lift",
    "base": "(base|mobile|chassis|wheel|cmd_vel)(?!.*(eef?|tcp|arm|joint|pos))",
}
SENT = re.compile(
    r"command|(?<![a-z])cmd|target|goal|desired|setpoint|reference|requested|equilibrium|/in/|ctrl$|[/_]d$"
)
LEADER = re.compile(r"^(a|act)$|(?<![a-z])actions?(?![a-z])|leader|master|teleop|gello|policy")
MEASURED = re.compile("state|status|feedback|measured|actual|current|present|follower|puppet|slave|obs|odom")
DERIVED = re.compile("filter|smooth|throttle|delay|relay|rviz")
COPY = re.compile(f"broadcaster|controller|feedback|measured|actual|{DERIVED.pattern}")
_END = r"([/_]?(q?pos|positions?|angles?|states?|width|height|open\w*|joints?|left|right|[lr\d]|measured|rad|deg))*"
JOINTS = re.compile(rf"(.*[/_])?(joints?|[qj]?pos|positions?|q|angles?|actuations?|arms?|follower|puppet){_END}")
SMALL_LIMB = re.compile(
    rf".*(grip(per)?|finger|jaw|claw|hand|torso|lift(er)?|head)s?({_END}|.*(pos|position|g_?po|per))"
)
RELATIVE = re.compile(r"delta|(?<![a-z])rel(ative)?(?![a-z])")
RATE = re.compile(
    rf"(?<!le)vel|speed|twist|effort|torque|force|wrench|(?<![a-z])(q?acc|(d+q|tau|spd|currents?$)(?![a-z]))|{RELATIVE.pattern}"
)
NO_MOTION = re.compile(r"(action|trajectory)/(feedback|status)|result$|object|marker|aruco|detect|temper|battery")
HOUSEKEEPING = re.compile(
    r"temp|volt|batter|error|output|imu_|gain|stiff|damp|time|count|checksum|reserve|version|status$|response"
    r"|tolerance|epsilon|(?<![a-z])(k[pd]|vol|mode|seq|ticks?|crc|id)(?![a-z])"
)
_TOPIC_FILLER = re.compile(
    r"(joint_?|controller_)?states?|commands?|cmd|image\w*|compressed\w*|color|rgb|raw|rect|data|video|ffmpeg"
)
_ARRAY_FILLER = re.compile(
    "obs|observations?|actions?|(rgb_|depth_)?images|cameras|sensor_data|agent|extra|value|data|colors|depths|vision"
)


def words(name: str) -> str:
    """A topic or field in lower case with slashes, without an ending that says nothing."""
    return re.sub("(/(data|value|arr_0))+$", "", name.strip("/").lower().replace(".", "/"))


def side_of(text: str) -> str:
    """`left`, `right` or nothing, by the first such word."""
    word = re.search(r"(?<![a-z])(left|right|l|r)(?![a-z])", text.lower())
    return {"l": "left", "r": "right"}[word[0][0]] if word else ""


def are_opposite(first: str, second: str) -> bool:
    return {side_of(first), side_of(second)} == {"left", "right"}


def short_name(topic: str, others: list[str], default: str) -> str:
    """A name for a bag's signal, from what sets its topic apart."""
    parts = [part for part in topic.lower().split("/") if part and not _TOPIC_FILLER.fullmatch(part)]
    shared = set.intersection(*(set(other.lower().split("/")) for other in others)) if len(others) > 1 else set()
    own = [part for part in parts if part not in shared] or parts
    return re.sub(r"[^a-z0-9]+", "_", "_".join(dict.fromkeys(own))).strip("_")[:48] or default


def array_name(topic: str, default: str, *fillers: str) -> str:
    """A name for a set's signal, which stays as near to the array's as it can."""
    kept = [
        word for word in re.split(r"[/.]", topic) if word not in ("", *fillers) and not _ARRAY_FILLER.fullmatch(word)
    ]
    return usable("_".join(kept)) or default
