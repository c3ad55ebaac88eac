"""The settings of a dataset: which episodes, in which shape and formats."""

from typing import Annotated, Any, Literal, Self

from pydantic import (
    AfterValidator,
    BeforeValidator,
    Field,
    SerializeAsAny,
    TypeAdapter,
    ValidationInfo,
    model_validator,
)

from bagmill.errors import did_you_mean, listed
from bagmill.formats.format import Format
from bagmill.formats.options import FormatOptions
from bagmill.formats.registry import formats_with
from bagmill.project.checks import AllowedFlags
from bagmill.remote.urls import Url
from bagmill.validation import Settings, Text, as_list, as_url, plugins_of, wrong

RotationForm = Literal["rpy", "axis_angle", "quaternion", "6d", "6d_rows"]


def _with_options(value: Any, info: ValidationInfo) -> dict[str, FormatOptions]:
    """Takes a name, a list of names, or names with options, and gives each format's own model of its options."""
    formats, given = formats_with(plugins_of(info)), dict[Any, Any]()
    for item in as_list(value):
        given.update(item if isinstance(item, dict) else {str(item): None})
    if not given:
        raise wrong(f"no format is given. Choose from {listed(formats)}.")
    return {name: _options_of(name, options, formats) for name, options in given.items()}


def _options_of(name: Any, options: Any, formats: dict[str, Format]) -> FormatOptions:
    if name not in formats:
        raise wrong(f"unknown format {name!r}.{did_you_mean(str(name), formats)} The formats are {listed(formats)}.")
    model = formats[name].options
    for key in options if isinstance(options, dict) else ():
        if key not in (known := model.model_fields):
            hint = did_you_mean(str(key), known)
            raise wrong(f"unknown key {key!r}.{hint} The options of {name} are {listed(known)}.", name, str(key))
    # Within a mapping, so that the path of an error has the format's name.
    return TypeAdapter(dict[str, model]).validate_python({name: options})[name]  # type: ignore[valid-type]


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


_Side = Annotated[int, Field(ge=2, le=8000)]


class Dataset(Settings, frozen=True):
    where: str | None = None
    allow: AllowedFlags = ()
    formats: Annotated[dict[str, SerializeAsAny[FormatOptions]], BeforeValidator(_with_options)]
    valid: Annotated[float, Field(ge=0, lt=1)] = 0
    cameras: Annotated[
        tuple[Text, ...] | None, BeforeValidator(_camera_names, json_schema_input_type=Text | list[Text])
    ] = None
    size: tuple[_Side, _Side] | None = None
    actions: dict[Text, ActionForm] = Field(default_factory=dict)
    keep: Annotated[int, Field(ge=1)] | None = None
    publish: Annotated[Text, AfterValidator(lambda text: as_url(text, "s3"))] | None = None

    @property
    def url(self) -> Url | None:
        return Url.of(self.publish) if self.publish else None
