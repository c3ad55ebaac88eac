"""The options of `hdf5` in a dataset's `formats`."""

from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, model_validator

from bagmill.formats.options import FormatOptions, known_layout, only_with
from bagmill.validation import wrong

_Layout = Literal["aloha", "robomimic", "maniskill"]
_Level = Annotated[int, Field(ge=1, le=9)]


def _compression(value: Any) -> Any:
    """Also accepts h5py's own words: None for no compression, and a number for gzip's level."""
    if value is None or value is False:
        return "none"
    if value is True or value not in ("gzip", "lzf", "none", *range(1, 10)):
        raise wrong(f"found {value!r}, but expected gzip, lzf, none, or a level of gzip from 1 to 9. Give one.")
    return value


class Hdf5Options(FormatOptions, frozen=True):
    layout: Annotated[_Layout | None, known_layout("hdf5", _Layout)] = None  # aloha by default
    images: Literal["raw", "jpeg"] = "raw"
    compression: Annotated[
        str | int, BeforeValidator(_compression, json_schema_input_type=Literal["gzip", "lzf", "none", False] | _Level)
    ] = "gzip"
    sim: bool | None = None  # ALOHA's attribute, by default each episode's label

    @model_validator(mode="after")
    def _fit_together(self) -> Self:
        if (self.images == "jpeg" or self.sim is not None) and self.layout not in (None, "aloha"):
            raise only_with("layout: aloha", "images" if self.images == "jpeg" else "sim")
        return self
