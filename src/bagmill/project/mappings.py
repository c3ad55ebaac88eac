"""A mapping: the profile's settings for one signal."""

import math
import re
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, FiniteFloat, model_validator

from bagmill.validation import Settings, Text, as_list, wrong

MAX_SIDE = 16_384
STATIC_TRANSFORMS = "/tf_static"

FIELD_STEP = re.compile(r"([A-Za-z_]\w*)(?:\[(-?\d+|-?\d*:-?\d*(?::[1-9]\d*)?)\])?")

OVER_THE_STEP = ("max", "min", "mean")

_SWITCH = ("when", "then", "otherwise")
_RATE_TOPIC = re.compile(r"velocit|(?<![a-z])q?vel(?![a-z])|effort|torque|twist|wrench")
_RATE_FIELD = re.compile(rf"{_RATE_TOPIC.pattern}|force|accel|linear|angular")


def _field_path(path: str) -> str:
    if path and not all(FIELD_STEP.fullmatch(step) for step in path.split(".")):
        raise wrong(f"{path!r} is not a field path. Write one like pose.position.x, data[0] or position[0:6].")
    return path


def _quarter_turns(value: Any) -> Any:
    return value % 360 if isinstance(value, int) else value


def _function(text: str) -> str:
    if not re.fullmatch(r".+\.py:[A-Za-z_]\w*", text):
        raise wrong(f"{text!r} does not name a function. Write its file and name, as in gripper.py:width.")
    return text


def _initial(value: Any) -> Any:
    if value == "measured" or all(isinstance(item, int | float) for item in as_list(value)):
        return value if value == "measured" else as_list(value)
    raise wrong(f"found {value!r}, but expected a number, a list of numbers or the word measured.")


def _default(value: Any) -> Any:
    values = as_list(value)
    if values and all(isinstance(item, int | float) and math.isfinite(item) for item in values):
        return values
    raise wrong(f"found {value!r:.80}, but expected a number, true, false, or a list with one for each value.")


def _no_camera(value: Any) -> Any:
    if value != "none":
        raise wrong(f"found {value!r:.80}, but no picture is made up. Write `default: none` for an optional camera.")
    return value


def part_of(signal: str) -> str:
    """A signal's name within its group: `arm` for `action.arm`, and for its branch `action.arm.then`."""
    return signal.split(".")[:2][-1]


def is_branch(signal: str) -> bool:
    return signal.startswith("action.") and signal.count(".") == 2


Topics = Annotated[tuple[Text, ...], BeforeValidator(as_list)]
FieldPath = Annotated[str, AfterValidator(_field_path)]
Side = Annotated[int, Field(gt=0, le=MAX_SIDE)]
Corner = Annotated[int, Field(ge=0, le=MAX_SIDE)]
Latency = Annotated[float, Field(ge=-60, le=60)]
CommandKind = Literal["position", "velocity", "delta", "tool_delta"]


class SignalMapping(Settings, frozen=True):
    """What every mapping has: where the signal's messages are, and how to read their time."""

    topic: Topics = ()
    clock: Literal["header", "log", "own", "recorder"] | None = None
    latency_s: Latency | None = None
    max_gap_s: Annotated[float, Field(gt=0)] | None = None

    @model_validator(mode="after")
    def _has_topic(self) -> Self:
        if not self.topic and not self._needs_no_topic:
            raise wrong("the key 'topic' is missing. Add it; `bagmill inspect CAPTURE` lists the topics.")
        return self

    @property
    def _needs_no_topic(self) -> bool:
        return bool(self.model_fields_set & {"next_state", "tf", "urdf", *_SWITCH})

    @property
    def topics(self) -> tuple[str, ...]:
        return self.topic

    @property
    def on_change(self) -> bool:
        return self.max_gap_s == math.inf


class TfFrames(Settings, frozen=True):
    parent: Text
    child: Text


class NumberMapping(SignalMapping, frozen=True):
    """Numbers from a topic (with no `field`, all in the message), or a pose from tf or a URDF."""

    field: FieldPath = ""
    names: Annotated[tuple[Text, ...] | None, BeforeValidator(as_list), Field(min_length=1)] = None
    resample: Literal["linear", "hold", "nearest", "max", "min", "mean"] | None = None
    default: Annotated[
        tuple[bool | float, ...] | None,
        BeforeValidator(_default, json_schema_input_type=bool | float | list[bool | float]),
    ] = None
    scale: Annotated[tuple[FiniteFloat, ...] | None, BeforeValidator(as_list)] = None
    offset: Annotated[tuple[FiniteFloat, ...] | None, BeforeValidator(as_list)] = None
    function: Annotated[str, AfterValidator(_function)] | None = None
    tf: TfFrames | None = None
    urdf: Text | None = None
    parent: Text | None = None
    child: Text | None = None

    @model_validator(mode="after")
    def _keys_go_together(self) -> Self:
        given = self.model_fields_set
        excluded = {
            "urdf": given - {"urdf", "parent", "child"},
            "tf": given & {"field", "names", "scale", "offset", "function", "initial", "timeout_s"},
            "function": given & {"field"},
        }
        for origin, others in excluded.items():
            if origin in given and others:
                raise wrong(f"a signal with `{origin}` takes no `{min(others)}`. Remove it.", min(others))
        if len(given & {"urdf", "parent", "child"}) in (1, 2):
            raise wrong("`urdf`, `parent` and `child` go together. For tf, write tf: {parent: ..., child: ...}.")
        if self.tf and self.resample in OVER_THE_STEP:
            raise wrong(f"a pose has no {self.resample}. Remove `resample`.", "resample")
        count = 7 if self.tf else len(self.names or ())
        if count and self.default and len(self.default) not in (1, count):
            raise wrong(f"it lists {len(self.default)} values for {count}. Give one, or one each.", "default")
        return self

    @property
    def topics(self) -> tuple[str, ...]:
        if not self.tf:
            return self.topic
        beside = (f"{topic}_static" for topic in self.topic if topic.endswith("/tf"))  # in a robot's namespace
        return tuple(dict.fromkeys((*(self.topic or ("/tf",)), STATIC_TRANSFORMS, *beside)))

    @model_validator(mode="after")
    def _names_differ(self) -> Self:
        if self.names and len(set(self.names)) < len(self.names):
            raise wrong("a name is listed twice. List each once.", "names")
        return self

    @property
    def is_by_place(self) -> bool:
        """Whether a list, such as `scale`, goes to values that no `names` puts in order."""
        lists = (getattr(self, key, None) for key in ("scale", "offset", "initial"))
        return not self.names and any(isinstance(values, tuple) and len(set(values)) > 1 for values in lists)

    @property
    def keeps_peaks(self) -> bool:
        return self.resample in ("max", "min")

    @property
    def is_rate(self) -> bool:
        """Whether these are velocities or forces, which take no joint offset and never wrap around."""
        if self.tf or self.urdf:
            return False
        # A bare array says what it is only through its topic, as in /velocity_controller/commands.
        by_topic = "position" not in self.field and _RATE_TOPIC.search(" ".join(self.topic).lower())
        return bool(by_topic or _RATE_FIELD.search(self.field.lower()))


class ObservationMapping(NumberMapping, frozen=True):
    plugin: Text | None = None  # a column plug-in, which computes the values

    @model_validator(mode="after")
    def _plugin_stands_alone(self) -> Self:
        if self.plugin and (others := self.model_fields_set - {"plugin", "names"}):
            raise wrong(f"a signal with `plugin` takes no `{min(others)}`. Remove it.", min(others))
        return self

    @property
    def _needs_no_topic(self) -> bool:
        return bool(self.plugin) or super()._needs_no_topic


class CommandMapping(NumberMapping, frozen=True, serialize_by_alias=True):
    initial: Annotated[
        tuple[FiniteFloat, ...] | Literal["measured"] | None,
        BeforeValidator(_initial, json_schema_input_type=float | list[float] | Literal["measured"]),
    ] = None
    timeout_s: Annotated[float, Field(gt=0, le=86_400)] | None = None
    # What its values are, for `fps` and for joining: one word, or one for each value.
    kind: Annotated[tuple[CommandKind, ...] | None, BeforeValidator(as_list), Field(min_length=1)] = None
    next_state: Text | None = None
    when: Text | None = None  # the annotation that chooses between the two branches
    then: "CommandMapping | None" = None
    otherwise: "CommandMapping | None" = Field(None, alias="else")

    @model_validator(mode="before")
    @classmethod
    def _share_with_branches(cls, data: Any) -> Any:
        """Keys beside `when` hold for both branches, unless a branch has its own."""
        keys = ("when", "then", "else")
        if not isinstance(data, dict) or not all(isinstance(data.get(key), dict) for key in keys[1:]):
            return data
        shared = {key: value for key, value in data.items() if key in cls.model_fields and key not in _SWITCH}
        rest = {key: value for key, value in data.items() if key not in shared}
        return rest | {key: shared | data[key] for key in keys[1:]}

    @model_validator(mode="after")
    def _has_two_plain_branches(self) -> Self:
        if len(self.model_fields_set & set(_SWITCH)) in (1, 2):
            raise wrong("`when`, `then` and `else` go together. Give all three.")
        for key, branch in self.branches.items():
            if others := branch.model_fields_set & {"when", "next_state", "tf", "urdf"}:
                raise wrong(f"a branch reads commands from a topic, so it takes no `{min(others)}`.", key, min(others))
            if branch.resample not in (None, "hold"):
                raise wrong("a branch is always held, so that no step blends two drivers. Remove it.", key, "resample")
        return self

    @property
    def branches(self) -> dict[str, "CommandMapping"]:
        return {"then": self.then, "else": self.otherwise} if self.then and self.otherwise else {}

    @model_validator(mode="after")
    def _one_origin(self) -> Self:
        if self.next_state and self.model_fields_set != {"next_state"}:
            raise wrong("next_state takes everything from the state part, so it allows no other key.", "next_state")
        return self

    @property
    def is_rate(self) -> bool:
        return self.timeout_s is not None or super().is_rate or any(way.is_rate for way in self.branches.values())


class CameraMapping(SignalMapping, frozen=True):
    """Pictures from a topic: colour under `cameras`, or distances under `depth`."""

    flip: Literal["vertical", "horizontal"] | None = None  # undoes a recorder's mirroring, before all else
    crop: tuple[Corner, Corner, Side, Side] | None = None
    rotate: (
        Annotated[
            Literal[0, 90, 180, 270],
            BeforeValidator(_quarter_turns, json_schema_input_type=Annotated[int, Field(multiple_of=90)]),
        ]
        | None
    ) = None  # by default as a video file says
    size: tuple[Side, Side] | None = None
    fit: Literal["pad", "crop", "stretch"] = "pad"
    camera_info: Text | None = None
    default: Annotated[Literal["none"] | None, BeforeValidator(_no_camera)] = None  # a capture may lack this camera
    plugin: Annotated[Text, Field(min_length=1)] | None = None  # a picture plug-in, which changes every picture
    scale: Annotated[FiniteFloat, Field(gt=0)] | None = None  # of depth: millimetres for each recorded unit
    channels: Literal["rgb", "bgr"] | None = None  # the order of colours, where a dataset's pictures do not state it
    extra_frames: Literal["first", "last"] | None = None  # which to drop, of a dataset's video that outlasts its rows
