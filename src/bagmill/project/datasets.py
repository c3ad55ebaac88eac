"""The settings of a dataset: which episodes, in which shape and formats."""

from fractions import Fraction
from typing import Annotated, Any, Self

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
from bagmill.formats.options import FormatOptions, only_with
from bagmill.formats.registry import formats_with
from bagmill.model.labels import label_name
from bagmill.project.action_forms import ActionForm
from bagmill.project.checks import AllowedFlags
from bagmill.project.profile import RESERVED, Fps, Key
from bagmill.remote.urls import Url
from bagmill.validation import Settings, Text, as_list, as_url, plugins_of, wrong

# What a public dataset exports unless it names its own `labels`.
_PUBLIC_LABELS = ("task", "instruction", "success", "subtask", "intervention", "idle")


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


_Names = Annotated[tuple[Text, ...], BeforeValidator(as_list)]
_Share = Annotated[float, Field(ge=0, lt=1)]


class HeldOut(Settings, frozen=True):
    """The form of `valid` that holds out whole groups, or the episodes that match a condition."""

    by: _Names = ()
    share: _Share = 0
    where: str | None = None

    @model_validator(mode="after")
    def _is_one_form(self) -> Self:
        if self.where is not None and (self.by or self.share):
            raise wrong("`where` does not go with `by` or `share`. Remove one of them.", "where")
        if not (self.where or "").strip() and not (self.by and self.share):
            raise wrong("expected {by: scene, share: 0.2}, {where: CONDITION}, or a share alone, as in `valid: 0.2`.")
        return self


class Limit(Settings, frozen=True):
    per: _Names = ()
    episodes: Annotated[int, Field(ge=1, strict=True)]


_SHARE, _NAMES = TypeAdapter[float](_Share), TypeAdapter[tuple[str, ...]](_Names)
_ALIASES = TypeAdapter(dict[Key, _Names | None])


def _valid(value: Any) -> float | HeldOut:
    """Chooses the form by the value's type, so that an error speaks of that form alone."""
    return HeldOut.model_validate(value) if isinstance(value, dict | HeldOut) else _SHARE.validate_python(value)


def _cameras(value: Any) -> tuple[str, ...] | dict[str, tuple[str, ...]] | None:
    if not isinstance(value, dict):
        return None if value is None else _NAMES.validate_python(() if value == "none" else value)
    aliases = {name: own or (name,) for name, own in _ALIASES.validate_python(value).items()}
    every = [alias for own in aliases.values() for alias in own]
    for name, own in aliases.items():
        if name in RESERVED or name.endswith("_is_pad"):
            raise wrong(f"the formats keep {name!r} for themselves. Choose another name.", name)
        for alias in (alias for alias in own if every.count(alias) > 1):
            raise wrong(f"the camera {alias!r} is listed twice. List each once.", name)
    return aliases


_Side = Annotated[int, Field(ge=2, le=8000)]


class Dataset(Settings, frozen=True):
    where: str | None = None
    allow: AllowedFlags = ()
    formats: Annotated[dict[str, SerializeAsAny[FormatOptions]], BeforeValidator(_with_options)]
    valid: Annotated[_Share | HeldOut, BeforeValidator(_valid)] = 0
    limit: Limit | None = None
    fps: Fps | None = None
    pad: bool = False
    cameras: Annotated[
        tuple[Text, ...] | dict[str, tuple[str, ...]] | None,
        BeforeValidator(_cameras, json_schema_input_type=Text | list[Text] | dict[str, Text | list[Text] | None]),
    ] = None
    size: tuple[_Side, _Side] | None = None
    actions: dict[Text, ActionForm] = Field(default_factory=dict)
    keep: Annotated[int, Field(ge=1)] | None = None
    publish: Annotated[Text, AfterValidator(lambda text: as_url(text, "s3", "hf"))] | None = None
    private: bool | None = None  # for a repository on the hub, which is private unless this is false
    labels: Annotated[
        tuple[Text, ...] | None,
        BeforeValidator(
            lambda value: () if value == "none" else as_list(value), json_schema_input_type=Text | list[Text] | None
        ),
    ] = None

    @model_validator(mode="after")
    def _private_has_a_hub(self) -> Self:
        if self.private is not None and not (self.publish or "").startswith("hf:"):
            raise only_with("publish: hf://OWNER/NAME", "private")
        return self

    @property
    def exported_labels(self) -> tuple[str, ...] | None:
        """The names of the labels and annotations that its versions hold, or None for all."""
        named = _PUBLIC_LABELS if self.labels is None and self.private is False else self.labels
        return None if named is None else tuple(sorted({*named, *map(label_name, named)}))

    @property
    def camera_aliases(self) -> dict[str, tuple[str, ...]]:
        """For each name in `cameras`, what a rig may call that camera. The name itself comes last."""
        if not isinstance(self.cameras, dict):
            return {name: (name,) for name in self.cameras or ()}
        every = {alias for own in self.cameras.values() for alias in own}
        return {name: own if name in every else (*own, name) for name, own in self.cameras.items()}

    @property
    def rig_cameras(self) -> tuple[str, ...] | None:
        """The names that the chosen cameras have in the profiles, or None for all."""
        return None if self.cameras is None else tuple(alias for own in self.camera_aliases.values() for alias in own)

    def stride(self, rate: Fraction) -> int:
        """Episodes of this rate keep every n-th step."""
        return max(1, round(rate / self.fps)) if self.fps else 1

    def home(self, name: str) -> Url | None:
        """Where the dataset of this name is uploaded to: its folder in a bucket, or a repository on the hub."""
        url = Url.of(self.publish) if self.publish else None
        return url / name if url and url.scheme == "s3" else url
