"""A dataset: which episodes, in which shape and formats."""

from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, field_serializer, model_validator

from bagmill.errors import did_you_mean, listed
from bagmill.project.checks import WRONG_DATA
from bagmill.remote.urls import Url
from bagmill.validation import Settings, Text, as_list, as_url, wrong

FormatName = Literal["hdf5", "lerobot", "rlds"]
FORMATS: tuple[FormatName, ...] = ("hdf5", "lerobot", "rlds")
RotationForm = Literal["rpy", "axis_angle", "quaternion", "6d"]

_OPTIONS = {
    "hdf5": ("depth", "layout", "images", "compression"),
    "lerobot": ("depth", "version", "pack", "dtypes", "video"),
    "rlds": ("depth", "layout", "horizon", "dtypes"),
}
_LAYOUTS = {"hdf5": ("aloha", "robomimic", "maniskill"), "rlds": ("open_x", "robomimic")}  # the default first


class VideoOptions(Settings, frozen=True):
    codec: Literal["h264", "av1"] = "h264"
    quality: Annotated[int, Field(ge=1, le=63)] | None = None  # the codec's own scale, on which less is finer
    gop: Annotated[int, Field(ge=1, le=600)] | None = None

    @model_validator(mode="after")
    def _is_on_the_scale(self) -> Self:
        if self.codec == "h264" and (self.quality or 0) > 51:
            raise wrong(f"found {self.quality}, but H.264 goes from 1, the finest, to 51. Give less.", "quality")
        return self


def _compression(value: Any) -> Any:
    """h5py's own words: None for no compression, and a number for gzip's level."""
    if value is None or value is False:
        return "none"
    if value is True or value not in ("gzip", "lzf", "none", *range(1, 10)):
        raise wrong(f"found {value!r}, but expected gzip, lzf, none, or a level of gzip from 1 to 9. Give one.")
    return value


class FormatOptions(Settings, frozen=True):
    depth: bool | None = None  # by default LeRobot holds none, since its policies take depth for a camera
    layout: str | None = None
    images: Literal["raw", "jpeg"] = "raw"
    compression: Annotated[str | int, BeforeValidator(_compression)] = "gzip"
    video: VideoOptions = VideoOptions()
    version: Literal["v3.0", "v2.1"] = "v3.0"
    pack: bool = False
    horizon: Annotated[int, Field(ge=1, lt=2**31)] | None = None
    dtypes: Literal["source", "float32"] = "source"


def _with_options(value: Any) -> Any:
    chosen: dict[Any, Any] = {}
    for item in as_list(value):
        chosen.update(item if isinstance(item, dict) else {str(item): None})
    for name, options in chosen.items():
        if name not in FORMATS:
            raise wrong(f"unknown format {name!r}.{did_you_mean(name, FORMATS)} The formats are {listed(FORMATS)}.")
        for key in options if isinstance(options, dict) else ():
            if key not in (known := _OPTIONS[name]):
                hint = did_you_mean(str(key), known)
                raise wrong(f"unknown key {key!r}.{hint} The options of {name} are {listed(known)}.", name, str(key))
    return chosen


def _fitting_together(chosen: dict[FormatName, FormatOptions]) -> dict[FormatName, FormatOptions]:
    for name, options in chosen.items():
        if options.layout is not None and options.layout not in _LAYOUTS[name]:
            raise wrong(f"found {options.layout!r}, but {name} has {listed(_LAYOUTS[name])}.", name, "layout")
        for key, is_wrong, owner in (
            ("images", options.images == "jpeg" and options.layout not in (None, "aloha"), "layout: aloha"),
            ("pack", options.pack and options.version != "v3.0", "version: v3.0"),
            ("depth", options.depth and options.version != "v3.0", "version: v3.0"),
            ("horizon", options.horizon and options.layout != "robomimic", "layout: robomimic"),
            ("dtypes", options.dtypes != "source" and options.layout == "robomimic", "layout: open_x"),
        ):
            if is_wrong:
                raise wrong(f"only `{owner}` has this. Choose that, or remove `{key}`.", name, key)
    return chosen


class ActionForm(Settings, frozen=True):
    """What one part of the action becomes. `delta` and `pose` name a state part or an observation."""

    delta: Text | None = None
    pose: Text | None = None
    target: Literal["next", "command"] | None = None
    frame: Literal["base", "tool"] | None = None
    rotation: RotationForm | None = None
    threshold: Annotated[float, Field(allow_inf_nan=False)] | None = None
    invert: bool = False

    @model_validator(mode="after")
    def _is_one_form(self) -> Self:
        given = list(self.model_dump(exclude_defaults=True))
        forms = (("delta", "target", "frame", "rotation"), ("pose", "rotation"), ("threshold", "invert"), ("rotation",))
        keys = next((keys for keys in forms if keys[0] in given), None)
        if keys is None:
            raise wrong(f"found {listed(given)}, but expected `delta`, `pose`, `rotation` or `threshold`. Add one.")
        for key in given:
            if key not in keys:
                raise wrong(f"`{key}` does not go with `{keys[0]}`. Remove one of them.", key)
        return self


def _camera_names(value: Any) -> Any:
    return () if value == "none" else as_list(value)


def _allowed(flags: tuple[str, ...]) -> tuple[str, ...]:
    for flag in flags:
        if flag not in WRONG_DATA:
            raise wrong(f"{flag!r} keeps no episode out.{did_you_mean(flag, WRONG_DATA)} Only {listed(WRONG_DATA)} do.")
    return flags


_Side = Annotated[int, Field(ge=2, le=8000)]


class Dataset(Settings, frozen=True):
    where: str | None = None
    allow: Annotated[tuple[Text, ...], BeforeValidator(as_list), AfterValidator(_allowed)] = ()
    formats: Annotated[
        dict[FormatName, FormatOptions],
        BeforeValidator(_with_options),
        Field(min_length=1),
        AfterValidator(_fitting_together),
    ]
    valid: Annotated[float, Field(ge=0, lt=1)] = 0
    cameras: Annotated[tuple[Text, ...] | None, BeforeValidator(_camera_names)] = None
    size: tuple[_Side, _Side] | None = None
    actions: dict[Text, ActionForm] = Field(default_factory=dict)
    keep: Annotated[int, Field(ge=1)] | None = None
    publish: Annotated[Text, AfterValidator(lambda text: as_url(text, "s3"))] | None = None

    @property
    def url(self) -> Url | None:
        return Url.of(self.publish) if self.publish else None

    @field_serializer("formats")
    def _own_options(self, formats: dict[FormatName, FormatOptions]) -> dict[str, Any]:
        return {name: each.model_dump(include=set(_OPTIONS[name])) for name, each in formats.items()}
