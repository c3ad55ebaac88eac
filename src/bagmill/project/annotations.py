"""The profile's settings for an annotation: where a text, a flag or a number about each step comes from."""

import math
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, model_validator

from bagmill.project.mappings import FieldPath, SignalMapping
from bagmill.validation import Text, as_list, wrong

Value = bool | int | float | str


def _one_value(given: Any) -> Any:
    if not isinstance(given, Value):
        raise wrong(f"found {given!r:.80}, but expected one text, true, false or a number.")
    return given


def _by_code(given: Any) -> Any:
    return dict(enumerate(given)) if isinstance(given, list) else given


_Value = Annotated[Value, BeforeValidator(_one_value)]


class AnnotationMapping(SignalMapping, frozen=True):
    """What a topic last said, or with `still_s`, whether the robot stands still."""

    field: FieldPath = "data"
    default: _Value | None = None
    value: Annotated[tuple[_Value, ...], BeforeValidator(as_list)] = ()
    texts: Annotated[
        dict[Text, Text], BeforeValidator(_by_code, json_schema_input_type=dict[str, Text] | list[Text])
    ] = Field(default_factory=dict)
    timeout_s: Annotated[float, Field(gt=0, le=86_400)] | None = None
    still_s: Annotated[float, Field(gt=0, le=86_400)] | None = None
    still: Annotated[float, Field(gt=0)] | None = None

    @model_validator(mode="after")
    def _keys_go_together(self) -> Self:
        given = self.model_fields_set
        if self.still_s and (others := given - {"still_s", "still"}):
            raise wrong(f"an annotation with `still_s` takes no `{min(others)}`. Remove it.", min(others))
        if self.still and not self.still_s:
            raise wrong("`still` goes with `still_s`. Add that, or remove it.", "still")
        if self.value and self.texts:
            raise wrong("`value` makes a flag, and `texts` a text. Remove one of them.", "texts")
        if self.value and not isinstance(self.default, bool | None):
            raise wrong("`value` makes a flag, so its `default` is true or false.", "default")
        if self.texts and not isinstance(self.default, str | None):
            raise wrong("`texts` makes a text, so its `default` is a text too.", "default")
        if isinstance(self.default, float) and math.isinf(self.default):
            raise wrong("it must be finite, or .nan for no number.", "default")
        return self

    @property
    def _needs_no_topic(self) -> bool:
        return bool(self.still_s)

    @property
    def kind(self) -> Literal["text", "flag", "number"] | None:
        """The kind that these settings ask for. With none, the recorded values decide."""
        if self.still_s or self.value or isinstance(self.default, bool):
            return "flag"
        if self.texts or isinstance(self.default, str):
            return "text"
        return None if self.default is None else "number"
