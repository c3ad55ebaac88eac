"""The settings under a dataset's `actions`."""

from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from bagmill.errors import listed
from bagmill.validation import Settings, Text, wrong

RotationForm = Literal["rpy", "axis_angle", "quaternion", "6d", "6d_rows"]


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
