"""A profile: how one kind of robot's topics become steps."""

import math
import re
from collections.abc import Iterator
from fractions import Fraction
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, FiniteFloat, model_validator

from bagmill.errors import listed
from bagmill.project.validation import Settings, Text, as_list, wrong

MAX_SIDE = 16_384

FIELD_STEP = re.compile(r"([A-Za-z_]\w*)(?:\[(-?\d+|-?\d*:-?\d*(?::[1-9]\d*)?)\])?")

_RATE_WORDS = re.compile(r"velocit|(?<![a-z])q?vel(?![a-z])|effort|torque|force|accel|twist|wrench|linear|angular")

# Keys that a format already uses beside the observations and cameras.
_RESERVED = ("state", "qpos", "images", "depth")


def _key(name: str) -> str:
    if not re.fullmatch(r"[A-Za-z0-9][A-Za-z0-9_-]{0,63}", name):
        raise wrong(f"{name!r} becomes a key in every format, so it may hold only letters, digits, '_' and '-'.")
    return name


def _field_path(path: str) -> str:
    if path and not all(FIELD_STEP.fullmatch(step) for step in path.split(".")):
        raise wrong(f"{path!r} is not a field path. Write one like pose.position.x, data[0] or position[0:6].")
    return path


def _fraction(value: Any) -> Any:
    if isinstance(value, str) and (match := re.fullmatch(r"(\d+) */ *([1-9]\d*)", value)):
        return int(match[1]) / int(match[2])
    return value


def _quarter_turns(value: Any) -> Any:
    return value % 360 if isinstance(value, int) else value


def _initial(value: Any) -> Any:
    if value == "measured" or all(isinstance(item, int | float) for item in as_list(value)):
        return value if value == "measured" else as_list(value)
    raise wrong(f"found {value!r}, but expected a number, a list of numbers or the word measured.")


Key = Annotated[Text, AfterValidator(_key)]
Side = Annotated[int, Field(gt=0, le=MAX_SIDE)]
Corner = Annotated[int, Field(ge=0, le=MAX_SIDE)]
Latency = Annotated[float, Field(ge=-60, le=60)]


class Stamped(Settings, frozen=True):
    """What every source has: where its messages are, and how to read their time."""

    topic: Annotated[tuple[Text, ...], BeforeValidator(as_list)] = ()
    clock: Literal["header", "log", "own"] | None = None
    latency_s: Latency | None = None
    max_gap_s: Annotated[float, Field(gt=0)] | None = None

    @model_validator(mode="after")
    def _has_topic(self) -> Self:
        if not self.topic and not getattr(self, "next_state", None):
            raise wrong("the key 'topic' is missing. Add it; `bagmill inspect CAPTURE` lists the topics.")
        return self

    @property
    def on_change(self) -> bool:
        return self.max_gap_s == math.inf


class Source(Stamped, frozen=True):
    """Numbers from a topic. With no `field`, they are all the numbers in the message."""

    field: Annotated[str, AfterValidator(_field_path)] = ""
    names: Annotated[tuple[Text, ...] | None, BeforeValidator(as_list), Field(min_length=1)] = None
    resample: Literal["linear", "hold", "nearest"] | None = None
    scale: Annotated[tuple[FiniteFloat, ...] | None, BeforeValidator(as_list)] = None
    offset: Annotated[tuple[FiniteFloat, ...] | None, BeforeValidator(as_list)] = None

    @model_validator(mode="after")
    def _names_differ(self) -> Self:
        if self.names and len(set(self.names)) < len(self.names):
            raise wrong("a name is listed twice. List each once.", "names")
        return self

    @property
    def is_rate(self) -> bool:
        """Whether these are velocities or forces, which take no joint offset and never wrap around."""
        # A bare array says what it is only through its topic, as in /velocity_controller/commands.
        named_by = self.field if "position" in self.field else f"{self.field} {' '.join(self.topic)}"
        return bool(_RATE_WORDS.search(named_by.lower()))


class Command(Source, frozen=True):
    initial: Annotated[tuple[FiniteFloat, ...] | Literal["measured"] | None, BeforeValidator(_initial)] = None
    timeout_s: Annotated[float, Field(gt=0, le=86_400)] | None = None
    next_state: Text | None = None

    @model_validator(mode="after")
    def _one_origin(self) -> Self:
        if self.next_state and self.model_fields_set != {"next_state"}:
            raise wrong("next_state takes everything from the state part, so it allows no other key.", "next_state")
        return self

    @property
    def is_rate(self) -> bool:
        return self.timeout_s is not None or super().is_rate


class Camera(Stamped, frozen=True):
    """Pictures from a topic: colour under `cameras`, or distances under `depth`."""

    crop: tuple[Corner, Corner, Side, Side] | None = None
    rotate: Annotated[Literal[0, 90, 180, 270], BeforeValidator(_quarter_turns)] = 0
    size: tuple[Side, Side] | None = None
    fit: Literal["pad", "crop", "stretch"] = "pad"
    camera_info: Text | None = None


class Episodes(Settings, frozen=True):
    by: Literal["capture"] = "capture"


class Profile(Settings, frozen=True):
    version: Text = "1"
    fps: Annotated[float, BeforeValidator(_fraction), Field(ge=0.01, le=10_000)]
    state: Annotated[dict[Key, Source], Field(min_length=1)]
    action: dict[Key, Command] = Field(default_factory=dict)
    observations: dict[Key, Source] = Field(default_factory=dict)
    cameras: dict[Key, Camera] = Field(default_factory=dict)
    depth: dict[Key, Camera] = Field(default_factory=dict)
    episodes: Episodes = Episodes()

    @model_validator(mode="after")
    def _keys_fit_together(self) -> Self:
        for name, part in self.action.items():
            if part.next_state and part.next_state not in self.state:
                raise wrong(f"no state part is {part.next_state!r}. Choose from {listed(self.state)}.", "action", name)
        for group in ("observations", "cameras"):
            for name in getattr(self, group):
                if name in _RESERVED or name.endswith("_is_pad"):
                    raise wrong(f"the formats keep {name!r} for themselves. Choose another name.", group, name)
        for name in self.depth:
            if f"{name}_depth" in self.cameras or f"{name}_depth" in self.observations:
                raise wrong(f"it is exported as {name}_depth, which is taken. Rename one of them.", "depth", name)
        for name in self.observations:
            if name in self.cameras:
                raise wrong(f"{name!r} also names a camera. Rename one of them.", "observations", name)
            if "image" in name:
                raise wrong("LeRobot takes any name with 'image' in it for a picture. Rename it.", "observations", name)
        return self

    @property
    def rate(self) -> Fraction:
        """The exact rate: 29.97 stays 2997/100, and 29.97002997 is 30000/1001."""
        return Fraction(self.fps).limit_denominator(10_000)

    def sources(self) -> Iterator[tuple[str, Source | Camera]]:
        """Every source that reads a topic, by its full name, such as `state.arm`."""
        for group in ("state", "action", "observations", "cameras", "depth"):
            for name, source in getattr(self, group).items():
                if source.topic:
                    yield f"{group}.{name}", source
