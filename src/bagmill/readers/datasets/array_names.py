"""What the names of a set's arrays usually mean. The patterns apply to a topic's `words`."""

import re

DONE = ("dones", "done", "next/done")
# By a topic's words, the likeliest first.
OUTCOMES = {
    "reward": ("reward", "rewards", "next/reward"),
    "discount": ("discount", "next/discount"),
    "terminated": ("terminated", "next/terminated", "is_terminal", "terminals", "terminations", *DONE),
    "truncated": ("truncated", "next/truncated", "timeouts", "truncations"),
    "success": ("success", "next/success", "is_success"),
    "fail": ("fail", "next/fail"),
    "sim_state": ("sim_state", "next/sim_state", "source/sim_state", "env_states", "states"),
}
_END = r"([/_]?(q?pos|positions?|angles?|states?|width|open(ing)?|joints?|left|right|[lr\d]|measured|actual|rad|deg))*"
_TOOL = r"(?<![a-z])(eef?|tcp|tool|end)(?![a-z])|effector|cartesian"
STATES = (
    r"(obs|observations?)/state",
    r"(obs|observations?)/(agent/)?qpos",
    r"state|qpos|obs|observations?",
    rf"(.*[/_])?(joints?|[qj](pos)?|arms?|follower|puppet){_END}",
    r"(.*/)?(state|pos|positions?)",
    rf".*({_TOOL}).*",
    r"(obs|observations?)/.*",
    r"states|env_states",
)
GRIPPER = re.compile(rf".*(grip(per)?|finger|jaw|claw)s?{_END}")
COMMAND = re.compile(
    r"a|act|ctrl|(.*[^a-z])?(action|command(ed)?|cmd|leader|master|gello|target|desired|goal|setpoint)s?([^a-z].*)?"
)
SEEN = re.compile(r"obs|(.*[/_])?(last|prev)")  # begins the name of a command or goal that a policy is shown
POSE = re.compile(rf"(?!.*(joint|qpos)).*({_TOOL}|pose|quat).*")
RELATIVE = re.compile(r"delta|(?<![a-z])rel(ative)?(?![a-z])")
CHANGE = re.compile(
    rf"(?<!le)vel|speed|twist|effort|torque|force|wrench|(?<![a-z])(d+q|tau)(?![a-z])|{RELATIVE.pattern}"
)
LIMB = re.compile(r"grip|finger|hand|head|torso|waist|lift|(base|mobile|chassis|wheel|cmd_vel)(?!.*(eef?|tcp))")
_ROLE = re.compile("_?(leader|master|gello|follower|puppet|slave|cmd|command|target|desired|state|measured)_?")
LATER = re.compile(r"next[/_].*|(infos?|rewards?|processed_actions?)([/_].*)?")
NO_STATE = re.compile(r".*(?<![a-z])(temp(erature)?s?|crc|checksum|seq|ticks?|count(er)?|time(stamps?)?)(?![a-z]).*")
BOOKKEEPING = re.compile(
    r"t|time(_[mun]?s)?|(time)?stamps?|(frame_|episode_|task_)?index|episode(_id)?|is_first|is_last|step|frame|(step_)?idx"
    r"|source(_ns)?/(?!sim_state).*|env_states/.*|present/(state|action|(observations|cameras|depth)/.*)"
)
_FILLER = re.compile(
    "obs|observations?|actions?|(rgb_|depth_)?images|cameras|sensor_data|agent|extra|value|data|colors|depths|vision"
)


def words(topic: str) -> str:
    """A topic in lower case with slashes, without an ending that says nothing."""
    return re.sub("/(data|value|arr_0)$", "", topic.strip("/").lower().replace(".", "/"))


def part_name(topic: str, default: str, *fillers: str) -> str:
    """A short name for the signal that reads a topic."""
    kept = [word for word in re.split(r"[/.]", topic) if word and word not in fillers and not _FILLER.fullmatch(word)]
    return usable("_".join(kept)) or default


def without_role(topic: str) -> str:
    """What the names of a state and of its command have in common."""
    return _ROLE.sub("", part_name(topic, ""))


def usable(name: str) -> str:
    """A name as a profile allows it."""
    return re.sub(r"[^A-Za-z0-9_-]+", "_", name).strip("_-")[-56:].lstrip("_-")
