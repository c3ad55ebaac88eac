"""How a capture is divided into demonstrations, and the topics that describe them."""

from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, model_validator

from bagmill.project.mappings import FieldPath, Topics
from bagmill.validation import Settings, as_list, wrong

_Values = Annotated[tuple[str | bool | int | float, ...], BeforeValidator(as_list)]


class Reported(Settings, frozen=True):
    """One text, truth value or number in each message of a topic."""

    topic: Annotated[Topics, Field(min_length=1)]
    field: FieldPath = "data"


class Event(Settings, frozen=True):
    """Messages with one of these values, or with no `value`, every message. The topic defaults to the episodes'."""

    topic: Topics = ()
    field: FieldPath | None = None
    value: _Values = ()


def _event(given: Any) -> Any:
    return given if isinstance(given, dict) else {"value": given}


_EventOrValue = Annotated[Event, BeforeValidator(_event, json_schema_input_type=Event | _Values)]


class Episodes(Settings, frozen=True):
    by: Literal["capture", "topic", "idle"] = "capture"
    topic: Topics = ()
    field: FieldPath = "data"
    start: _EventOrValue | None = None
    stop: _EventOrValue | None = None
    idle_s: Annotated[float, Field(ge=0.5, le=86_400)] = 2
    still: Annotated[float, Field(gt=0)] | None = None
    trim: bool = False

    @model_validator(mode="after")
    def _keys_fit_the_way(self) -> Self:
        allowed = {"topic": {"topic", "field", "start", "stop"}, "idle": {"idle_s"}}.get(self.by, set())
        if stray := self.model_fields_set - {"by", "trim", "still"} - allowed:
            raise wrong(f"`by: {self.by}` takes no `{min(stray)}`. Remove it, or change `by`.", min(stray))
        if (self.start is None) != (self.stop is None):
            raise wrong("`start` and `stop` go together. For a flag that is true while recording, give neither.")
        if (
            self.by == "topic"
            and not self.topic
            and not all(event and event.topic for event in (self.start, self.stop))
        ):
            raise wrong("the key 'topic' is missing. Add the topic that marks the episodes.")
        return self

    def markers(self) -> dict[str, Reported]:
        """What must be read: a `flag`, or `start` and `stop`."""
        if self.start is None or self.stop is None:
            return {"flag": Reported(topic=self.topic, field=self.field)} if self.by == "topic" else {}
        return {
            name: Reported(topic=event.topic or self.topic, field=(event.field or self.field) if event.value else "")
            for name, event in (("start", self.start), ("stop", self.stop))
        }
