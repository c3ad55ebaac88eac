"""The options of `rlds` in a dataset's `formats`."""

from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from bagmill.formats.options import FormatOptions, known_layout, only_with

_Layout = Literal["open_x", "robomimic"]


class RldsOptions(FormatOptions, frozen=True):
    layout: Annotated[_Layout | None, known_layout("rlds", _Layout)] = None  # open_x by default
    horizon: Annotated[int, Field(ge=1, lt=2**31)] | None = None
    dtypes: Literal["source", "float32"] = "source"

    @model_validator(mode="after")
    def _fit_together(self) -> Self:
        if self.horizon and self.layout != "robomimic":
            raise only_with("layout: robomimic", "horizon")
        if not self.keeps_dtypes and self.layout == "robomimic":
            raise only_with("layout: open_x", "dtypes")
        return self

    @property
    def keeps_dtypes(self) -> bool:
        return self.dtypes == "source"
