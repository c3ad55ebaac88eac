"""A layout's description: where a collection script keeps its episodes, rate, labels and cameras."""

import re
from collections.abc import Collection, Iterable
from functools import cache
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from bagmill.errors import ProjectError, did_you_mean, listed
from bagmill.project.named_files import read_named
from bagmill.project.templates import filled, matched, variables_in
from bagmill.validation import Settings, Text, as_list, parse, wrong

_BUILT_IN = Path(__file__).with_name("layouts")


def _template(text: str) -> str:
    if re.search(r"[{}]", re.sub(r"\{[A-Za-z_]\w*([=:][^{}]+)?\}", "", text)):
        raise wrong(f"{text!r} has a brace that holds no variable. Write one like {{camera}}.")
    return text


def _by_name(value: Any) -> Any:
    """A bare topic stands for a part that is named after it."""
    if isinstance(value, str | list):
        return {re.sub(r"[^\w{}-]+", "_", str(topic)).strip("_"): topic for topic in as_list(value)}
    return value


Template = Annotated[Text, AfterValidator(_template)]
Templates = Annotated[tuple[Template, ...], BeforeValidator(as_list)]
Parts = Annotated[dict[Template, Template], BeforeValidator(_by_name)]
_Rate = Annotated[float, Field(ge=0.01, le=10_000)]


class Layout(Settings, frozen=True):
    """docs/layouts.md explains each key."""

    title: Text = ""
    like: Text | None = None
    variants: tuple["Layout", ...] = ()
    # Which files it describes.
    file: Templates = ()
    path: Templates = ()
    has: Templates = ()
    lacks: Templates = ()
    # Where their episodes lie.
    groups: Template | None = None
    numbered: bool = False
    arrays: Text = ""
    ends: Text | None = None
    end_flags: Templates = ()
    # What is known of an episode.
    beside: dict[Text, Template] = Field(default_factory=dict)
    entry: Template | None = None
    fps: Annotated[tuple[_Rate | Annotated[str, AfterValidator(_template)], ...], BeforeValidator(as_list)] = ()
    step_s: Templates = ()
    time: Text | None = None
    labels: dict[Text, Templates] = Field(default_factory=dict)
    not_labels: Templates = ()
    masks: Text | None = None
    simulator: dict[Text, Template] = Field(default_factory=dict)
    sparse: dict[Template, Template] = Field(default_factory=dict)
    cameras: dict[Template, Template] = Field(default_factory=dict)
    videos_run_on: bool = False
    channels: Literal["rgb", "bgr"] | None = None
    # What `init` drafts.
    state: Parts = Field(default_factory=dict)
    action: Parts = Field(default_factory=dict)
    next_state: bool = False
    observations: Parts = Field(default_factory=dict)
    left_out: dict[Template, Text] = Field(default_factory=dict)
    flip: Literal["vertical", "horizontal", "none"] = "none"
    usual_fps: _Rate | None = None
    allow: Templates = ()
    note: Text | None = None

    @model_validator(mode="after")
    def _keys_go_together(self) -> Self:
        if len(ways := [key for key in ("groups", "numbered", "ends", "end_flags") if getattr(self, key)]) > 1:
            raise wrong(f"`{ways[0]}` already says where the episodes lie. Remove one of them.", ways[1])
        for key in ("cameras", "sparse", "state", "action", "observations"):
            for pair in getattr(self, key).items():
                made, matched = pair[::-1] if key == "sparse" else pair
                if unknown := variables_in(made) - variables_in(matched):
                    raise wrong(f"{matched!r} has no {{{min(unknown)}}}. Add it there.", key, pair[0])
                if key not in ("cameras", "sparse") and "episode" in variables_in(matched):
                    remedy = "Name the array without its number, and add `numbered: true` or `groups`."
                    raise wrong(f"{matched!r} would lay the episodes side by side. {remedy}", key, pair[0])
        return self

    def parts(self, group: str, topics: Collection[str]) -> list[tuple[str, str, str]]:
        """The name, topic and field of each part of a group. Each array that a template matches is a part."""
        parts, taken = [], set[str]()
        for name, template in getattr(self, group).items():
            template, bracket, columns = template.strip("/").partition("[")
            for topic in (topic for topic in topics if bracket or topic not in taken):
                if (variables := matched(template, topic[1:])) is not None:
                    parts.append((list(variables.values()), filled(name, variables), topic, f"data{bracket}{columns}"))
                    taken.add(topic)
        # An arm's parts stay together.
        return [part[1:] for part in sorted(parts, key=lambda part: part[0])]

    def why_left_out(self, topic: str) -> str | None:
        reasons = (
            why for template, why in self.left_out.items() if matched(template.strip("/"), topic[1:]) is not None
        )
        return next(reasons, None)

    @property
    def adds_to_a_file(self) -> bool:
        """Whether a file that is one episode cannot be read without what this description says."""
        reading = self.beside, self.cameras, self.fps, self.step_s, self.time, self.labels, self.sparse, self.arrays
        return any(reading) or bool(self.channels)


def read_layouts(paths: Iterable[Path]) -> tuple[Layout, ...]:
    """The descriptions in a user's files, each after its variants."""
    return tuple(layout for path in paths for layout in _most_exact_first(_read(path)))


@cache
def built_in_layouts() -> tuple[Layout, ...]:
    return _most_exact_first(layout for name in _built_in_names() for layout in _built_in(name))


def known_layout(name: str) -> Layout:
    return _built_in(name)[0]


def _most_exact_first(layouts: Iterable[Layout]) -> tuple[Layout, ...]:
    return tuple(sorted(layouts, key=lambda layout: -len(layout.has)))


def _built_in_names() -> list[str]:
    return sorted(path.stem for path in _BUILT_IN.glob("*.yaml"))


@cache
def _built_in(name: str) -> list[Layout]:
    return _read(_BUILT_IN / f"{name}.yaml")


def _read(path: Path) -> list[Layout]:
    """The description in a file, and then its variants."""
    layout, document = parse(Layout, read_named(path), str(path))
    if layout.like and layout.like not in (names := _built_in_names()):
        hint = did_you_mean(layout.like, names) or f" The known ones are {listed(names, 30)}."
        raise ProjectError(f"{document.where(['like'])}: no layout is named {layout.like!r}.{hint}")
    layout = layout.model_copy(update={"title": layout.title or path.name})
    base = _extended(known_layout(layout.like), layout) if layout.like else layout
    layouts = [base, *(_extended(base, variant) for variant in layout.variants)]
    for described in layouts:
        places = [*described.fps, *described.step_s, described.entry, *described.simulator.values()]
        for place in (*places, *(place for choices in described.labels.values() for place in choices)):
            if (name := re.match(r"(\w+):", str(place))) and name[1] not in (*described.beside, "entry"):
                raise ProjectError(f"{path}: {place!r} reads {name[1]!r}, but `beside` names no such file. Add it.")
    return layouts


def _extended(base: Layout, changes: Layout) -> Layout:
    update = {key: getattr(changes, key) for key in changes.model_fields_set}
    if update.keys() & {"action", "next_state"}:
        update = {"action": {}, "next_state": False} | update
    added = {"has": base.has + changes.has, "left_out": base.left_out | changes.left_out}
    return base.model_copy(update=update | added | {"variants": ()})
