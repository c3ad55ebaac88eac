"""A profile as it is being drafted."""

import re
from dataclasses import dataclass, field
from typing import Any

from bagmill.draft.overview import TopicInfo

GROUPS = {
    "state": "achieved",
    "action": "commanded",
    "observations": "anything else",
    "cameras": "the first leads the grid",
    "depth": "kept exact, in millimetres",
    "annotations": "about each step; no input of a policy",
    "labels": "from topics",
}

_FILLER = re.compile(
    r"(joint_?|controller_)?states?|commands?|cmd|image\w*|compressed\w*|color|rgb|raw|rect|data|video|ffmpeg"
)


@dataclass
class Line:
    """One signal's mapping in the draft. Its comment gives the evidence, and is printed too."""

    settings: dict[str, Any]
    comment: str = ""

    @property
    def topics(self) -> list[str]:
        topic = self.settings.get("topic", "/tf")
        return topic if isinstance(topic, list) else [topic]


@dataclass
class Guess:
    fps: float = 30
    fps_comment: str = ""
    groups: dict[str, dict[str, Line]] = field(default_factory=lambda: {group: {} for group in GROUPS})
    others: dict[str, Line] = field(default_factory=dict)  # further keys of the profile, such as `episodes`
    left_out: dict[str, str] = field(default_factory=dict)  # by topic, the reason
    cameras: list[TopicInfo] = field(default_factory=list)  # depth too
    notes: list[str] = field(default_factory=list)
    allow: tuple[str, ...] = ()  # flags that are no fault in such data
    doubts: list[str] = field(default_factory=list)  # what the evidence cannot tell; `run` waits until that is settled
    other_choice: "Guess | None" = None  # with the doubts settled the other way

    def add(self, group: str, name: str, comment: str = "", **settings: Any) -> None:
        taken = set(self.groups[group])
        taken |= {"state", "qpos", "images", "depth", *self.groups["observations"]} if group == "cameras" else set()
        unique = next(free for free in (name, *(f"{name}_{number}" for number in range(2, 1000))) if free not in taken)
        self.groups[group][unique] = Line(
            {key: value for key, value in settings.items() if value not in (None, "", [])}, comment
        )

    def lines(self) -> list[Line]:
        return [line for group in (self.others, *self.groups.values()) for line in group.values()]

    def topics(self, group: str = "") -> set[str]:
        return {topic for line in (self.groups[group].values() if group else self.lines()) for topic in line.topics}

    def joints(self, group: str) -> dict[str, list[str]]:
        """By part, the names of its values."""
        return {name: line.settings.get("names", []) for name, line in self.groups[group].items()}


def short_name(topic: str, others: list[str], default: str) -> str:
    """A short name from what sets this topic apart."""
    parts = [part for part in topic.lower().split("/") if part and not _FILLER.fullmatch(part)]
    shared = set.intersection(*(set(other.lower().split("/")) for other in others)) if len(others) > 1 else set()
    words = [part for part in parts if part not in shared] or parts
    return re.sub(r"[^a-z0-9]+", "_", "_".join(dict.fromkeys(words))).strip("_")[:48] or default
