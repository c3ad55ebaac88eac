"""A profile: how one kind of robot's topics become steps."""

import re
from collections.abc import Collection, Iterator
from fractions import Fraction
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from bagmill.errors import did_you_mean, listed
from bagmill.plugins.declarations import Kind
from bagmill.project.annotations import AnnotationMapping
from bagmill.project.episodes import Episodes, Reported
from bagmill.project.mappings import CameraMapping, CommandMapping, NumberMapping, ObservationMapping
from bagmill.validation import Settings, Text, as_list, wrong

SIGNALS = ("reward", "discount", "terminated", "truncated", "success", "fail", "sim_state")

# Keys that a format already uses beside the observations and cameras.
RESERVED = ("state", "qpos", "images", "depth")
# The kinds in which trainers read these annotations.
_KINDS: dict[str, Literal["text", "flag"]] = {
    "instruction": "text",
    "subtask": "text",
    "intervention": "flag",
    "idle": "flag",
}
_FRACTION = r"(\d+) */ *([1-9]\d*)"
_Rate = Annotated[float, Field(ge=0.01, le=10_000)]


def _key(name: str) -> str:
    if not re.fullmatch(r"[A-Za-z0-9][A-Za-z0-9_-]{0,63}", name):
        raise wrong(f"{name!r} becomes a key in every format, so it may hold only letters, digits, '_' and '-'.")
    return name


def _fraction(value: Any) -> Any:
    if isinstance(value, str) and (match := re.fullmatch(_FRACTION, value)):
        return int(match[1]) / int(match[2])
    return value


Key = Annotated[Text, AfterValidator(_key)]
Fps = Annotated[
    _Rate, BeforeValidator(_fraction, json_schema_input_type=_Rate | Annotated[str, Field(pattern=f"^{_FRACTION}$")])
]


class Profile(Settings, frozen=True):
    version: Text = "1"
    fps: Fps
    state: Annotated[dict[Key, NumberMapping], Field(min_length=1)]
    action: dict[Key, CommandMapping] = Field(default_factory=dict)
    observations: dict[Key, ObservationMapping] = Field(default_factory=dict)
    cameras: dict[Key, CameraMapping] = Field(default_factory=dict)
    depth: dict[Key, CameraMapping] = Field(default_factory=dict)
    reward: NumberMapping | None = None
    discount: NumberMapping | None = None
    terminated: NumberMapping | None = None
    truncated: NumberMapping | None = None
    success: NumberMapping | None = None
    fail: NumberMapping | None = None
    sim_state: NumberMapping | None = None
    annotations: dict[Key, AnnotationMapping] = Field(default_factory=dict)
    labels: dict[Text, Reported] = Field(default_factory=dict)
    episodes: Episodes = Episodes()
    messages: Annotated[tuple[Text, ...], BeforeValidator(as_list)] = ()

    @model_validator(mode="before")
    @classmethod
    def _is_settled(cls, data: Any) -> Any:
        if isinstance(data, dict) and "unsettled" in data:
            raise wrong(f"{data['unsettled']} Keep one of the two choices below, and delete this line.", "unsettled")
        return data

    @model_validator(mode="after")
    def _keys_fit_together(self) -> Self:
        if not next(iter(self.state.values())).topics:
            raise wrong("its first part gives the robot's clock, so it must come from a topic.", "state")
        for name, part in self.action.items():
            if part.next_state and part.next_state not in self.state:
                raise wrong(f"no state part is {part.next_state!r}. Choose from {listed(self.state)}.", "action", name)
        for group in ("observations", "cameras"):
            for name in getattr(self, group):
                if name in RESERVED or name.endswith("_is_pad"):
                    raise wrong(f"the formats keep {name!r} for themselves. Choose another name.", group, name)
        for group, key, owner in (
            ("cameras", "scale", "depth"),
            ("depth", "channels", "cameras"),
            ("depth", "plugin", "cameras"),
        ):
            for name in (name for name, camera in getattr(self, group).items() if getattr(camera, key)):
                raise wrong(f"only a signal under `{owner}` takes `{key}`. Remove it.", group, name, key)
        for name in self.depth:
            if f"{name}_depth" in self.cameras or f"{name}_depth" in self.observations:
                raise wrong(f"it is exported as {name}_depth, which is taken. Rename one of them.", "depth", name)
        for name in self.observations:
            if name in self.cameras:
                raise wrong(f"{name!r} also names a camera. Rename one of them.", "observations", name)
            if "image" in name:
                raise wrong("LeRobot takes any name with 'image' in it for a picture. Rename it.", "observations", name)
        return self

    @model_validator(mode="after")
    def _annotations_fit(self) -> Self:
        for name, part in self.action.items():
            if part.when is not None and not (part.when in self.annotations and self.annotations[part.when].topic):
                known = [known for known, annotation in self.annotations.items() if annotation.topic]
                hint = did_you_mean(part.when, known) or " Add it under `annotations`."
                raise wrong(f"no annotation from a topic is {part.when!r}.{hint}", "action", name, "when")
            if _KINDS.get(part.when or "") == "text":
                raise wrong(
                    f"{part.when!r} is a text. Name a flag, such as one with a `value`.", "action", name, "when"
                )
        for name, annotation in self.annotations.items():
            # A flag's default may be written 0 or 1.
            is_bit = self.kind_of(name) == "flag" and annotation.default in (0, 1)
            if annotation.kind not in (None, self.kind_of(name)) and not is_bit:
                remedy = {
                    "flag": "`default: false`, and the `value` that means true",
                    "text": "a text as its `default`",
                }
                raise wrong(
                    f"it must be a {self.kind_of(name)}, but its settings make it a {annotation.kind}. "
                    f"Give it {remedy[self.kind_of(name) or 'text']}.",
                    "annotations",
                    name,
                )
        return self

    def kind_of(self, annotation: str) -> Literal["text", "flag", "number"] | None:
        """An annotation's kind, if its use, its name or its settings say. Otherwise the recorded values decide."""
        if any(part.when == annotation for part in self.action.values()):
            return "flag"
        return _KINDS.get(annotation) or self.annotations[annotation].kind

    @property
    def signals(self) -> dict[str, NumberMapping]:
        """What is known of each step besides what a policy sees and does."""
        return {name: mapping for name in SIGNALS if (mapping := getattr(self, name))}

    @property
    def cameras_by_signal(self) -> dict[str, CameraMapping]:
        return {signal: mapping for signal, mapping in self.mappings() if isinstance(mapping, CameraMapping)}

    @property
    def rate(self) -> Fraction:
        """The exact rate: 29.97 stays 2997/100, and 29.97002997 is 30000/1001."""
        return Fraction(self.fps).limit_denominator(10_000)

    def every_mapping(self) -> Iterator[tuple[str, NumberMapping | CameraMapping]]:
        """Every mapping with its signal's name, such as `state.arm`. An action's branches follow it."""
        for group in ("state", "action", "observations", "signals", "cameras", "depth"):
            for name, mapping in getattr(self, group).items():
                yield f"{group}.{name}", mapping
                yield from ((f"{group}.{name}.{key}", way) for key, way in getattr(mapping, "branches", {}).items())

    def mappings(self) -> Iterator[tuple[str, NumberMapping | CameraMapping]]:
        """Every mapping that reads a topic, with its signal's name."""
        return ((signal, mapping) for signal, mapping in self.every_mapping() if mapping.topics)

    def plugin_names(self) -> dict[str, tuple[Kind, str]]:
        """By signal, the kind and name of the plug-in that makes or changes it."""
        return {
            signal: ("picture" if isinstance(mapping, CameraMapping) else "column", name)
            for signal, mapping in self.every_mapping()
            if (name := getattr(mapping, "plugin", None))
        }

    def without_plugin_columns(self) -> "Profile":
        """The profile for reading and aligning, after which the column plug-ins run."""
        recorded = {name: mapping for name, mapping in self.observations.items() if not mapping.plugin}
        return self.model_copy(update={"observations": recorded})

    def without_cameras(self, signals: Collection[str]) -> "Profile":
        """The profile for a capture that lacks these optional cameras."""
        kept = {
            group: {name: camera for name, camera in getattr(self, group).items() if f"{group}.{name}" not in signals}
            for group in ("cameras", "depth")
        }
        return self.model_copy(update=kept)

    def annotation_topics(self) -> dict[str, AnnotationMapping]:
        """The annotations that read a topic, under names such as `annotations.subtask`."""
        return {f"annotations.{name}": mapping for name, mapping in self.annotations.items() if mapping.topic}

    def computed(self) -> Iterator[tuple[str, NumberMapping]]:
        """Every mapping that is forward kinematics of other signals, with its signal's name."""
        for group in ("state", "observations", "action"):
            yield from ((f"{group}.{name}", mapping) for name, mapping in getattr(self, group).items() if mapping.urdf)
