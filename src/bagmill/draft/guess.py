"""A profile as it is being drafted."""

from dataclasses import dataclass, field
from typing import Any

GROUPS = {
    "state": "achieved",
    "action": "commanded",
    "observations": "anything else",
    "cameras": "the first leads the grid",
    "depth": "kept exact, in millimetres",
    "annotations": "about each step; no input of a policy",
    "labels": "from topics",
}
RESERVED = ("state", "qpos", "images", "depth")  # names that the formats use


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
    notes: list[str] = field(default_factory=list)
    allow: tuple[str, ...] = ()  # flags that are no fault in such data
    doubts: list[str] = field(default_factory=list)  # what the evidence cannot tell; `run` waits until that is settled
    other_way: bool = False  # whether this guess settles each doubt the other way
    other_choice: "Guess | None" = None  # the guess that does

    def doubt(self, question: str) -> bool:
        """Note what the evidence cannot tell. Returns whether to take the less likely answer."""
        self.doubts.append(f"The recordings cannot tell {question}.")
        return self.other_way

    def add(self, group: str, name: str, comment: str = "", **settings: Any) -> None:
        taken = set(self.groups[group])
        taken |= {*RESERVED, *self.groups["observations"]} if group == "cameras" else set()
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
