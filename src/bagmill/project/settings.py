"""The project file, key by key."""

import re
from datetime import UTC, datetime
from itertools import pairwise
from typing import Annotated, Any, Literal, Self, TypeVar

from pydantic import AfterValidator, BeforeValidator, Field, ValidationInfo, model_validator

from bagmill.errors import LabelError, did_you_mean, listed
from bagmill.model.labels import Labels, clean_labels
from bagmill.model.units import to_datetime
from bagmill.project.checks import Thresholds
from bagmill.project.datasets import Dataset
from bagmill.project.notify import Notify
from bagmill.project.patterns import matches
from bagmill.project.profile import Profile
from bagmill.remote.urls import Url, is_url
from bagmill.validation import Settings, Text, as_list, as_url, plugins_of, wrong

STALL_S = 900.0


def _path_name(name: str) -> str:
    if not re.fullmatch(r"[a-z0-9][a-z0-9_-]{0,63}", name):
        raise wrong(f"{name!r} becomes a path, so it may hold only lower-case letters, digits, '_' and '-'.")
    return name


def _moment(value: Any) -> datetime:
    try:
        moment = datetime.fromisoformat(str(value))
    except ValueError:
        raise wrong(f"{value!r} is not a date. Write it as 2026-03-01 or 2026-03-01T14:30:00+01:00.") from None
    return moment if moment.tzinfo else moment.replace(tzinfo=UTC)


def _labels(labels: dict[str, Any]) -> Labels:
    try:
        return clean_labels(labels)
    except LabelError as error:
        raise wrong(str(error), "success") from None


def _cron(line: str) -> str:
    if not re.fullmatch(r"@(hourly|daily|weekly|monthly|yearly)|([\w*/,#-]+ +){4}[\w*/,#-]+", line):
        raise wrong(f'{line!r} is not a cron line. Write five fields in quotes, such as "*/15 * * * *".')
    return line


def _scheduler(address: str) -> str:
    if not re.fullmatch(r"((tcp|tls)://)?[^\s/@]+:\d{1,5}/?", address):
        raise wrong("this is not a scheduler's address. Write it as tcp://HOST:PORT.")
    return address.rstrip("/")


def _by_name(value: Any) -> Any:
    return [{"name": item} if isinstance(item, str | int) else item for item in as_list(value)]


Texts = Annotated[tuple[Text, ...], BeforeValidator(as_list)]
PathName = Annotated[Text, AfterValidator(_path_name)]


class Dated(Settings, frozen=True):
    """An entry that holds from a moment on, or with no `from`, from the beginning."""

    since: Annotated[datetime, BeforeValidator(_moment, json_schema_input_type=Text)] = Field(
        datetime.min.replace(tzinfo=UTC), alias="from"
    )


D = TypeVar("D", bound=Dated)


def _in_order(entries: tuple[D, ...]) -> tuple[D, ...]:
    ordered = sorted(entries, key=lambda entry: entry.since)
    for earlier, later in pairwise(ordered):
        if earlier.since == later.since:
            raise wrong("two entries start at the same moment. Give each its own `from`.", entries.index(later))
    return tuple(ordered)


def in_force(entries: tuple[D, ...], time_ns: int) -> D | None:
    """The latest entry that starts at or before this time."""
    moment = to_datetime(time_ns)
    return next((entry for entry in reversed(entries) if entry.since <= moment), None)


class DatedProfile(Dated, frozen=True):
    name: Text


class DatedCalibration(Dated, frozen=True):
    id: Text
    file: Annotated[tuple[Text, ...], BeforeValidator(as_list)] = ()
    attach: Annotated[tuple[Text, ...], BeforeValidator(as_list)] = ()


class Robot(Settings, frozen=True):
    source: Annotated[Text, AfterValidator(lambda text: as_url(text, "s3", "sftp") if is_url(text) else text)]
    include: Annotated[tuple[Text, ...], BeforeValidator(as_list)] = ("*",)
    exclude: Annotated[tuple[Text, ...], BeforeValidator(as_list)] = ()
    profile: Annotated[
        tuple[DatedProfile, ...],
        BeforeValidator(_by_name, json_schema_input_type=Text | DatedProfile | list[Text | DatedProfile]),
        AfterValidator(_in_order),
        Field(min_length=1),
    ]
    layout: Texts = ()  # files that describe how its own script lays out episodes
    labels: Annotated[dict[Text, Any], AfterValidator(_labels)] = Field(default_factory=dict)
    camera_ids: dict[Text, Text] = Field(default_factory=dict)
    calibrations: Annotated[tuple[DatedCalibration, ...], BeforeValidator(as_list), AfterValidator(_in_order)] = ()
    archive: Literal["copy", "in-place"] = "copy"
    settle_s: Annotated[float, Field(ge=0)] | None = None

    @property
    def url(self) -> Url | None:
        return Url.of(self.source) if is_url(self.source) else None

    def takes(self, capture_name: str) -> bool:
        included, excluded = (
            any(matches(capture_name, pattern) for pattern in patterns) for patterns in (self.include, self.exclude)
        )
        return included and not excluded


class Cluster(Settings, frozen=True):
    dask: Annotated[str, AfterValidator(_scheduler)]
    wait_s: Annotated[float, Field(ge=0)] = 120


_Count = Annotated[int, Field(ge=0, le=1024)]


def _workers(value: Any) -> Any:
    """Tell a count from a cluster, so that an error speaks of one form only."""
    if isinstance(value, dict):
        return Cluster.model_validate(value)
    if type(value) is int and 0 <= value <= 1024:
        return value
    raise wrong(f"found {value!r}, but expected a count from 0 to 1024, or {{dask: tcp://HOST:PORT}}. Give one.")


class ProjectFile(Settings, frozen=True):
    store: Text = "store"
    workers: Annotated[int | Cluster | None, BeforeValidator(_workers, json_schema_input_type=_Count | Cluster)] = None
    stall_s: Annotated[float, Field(gt=0)] = STALL_S
    settle_s: Annotated[float, Field(ge=0)] = 600
    schedule: Annotated[str, AfterValidator(_cron)] | None = None
    publish_every_s: Annotated[float, Field(ge=0)] = 3600
    plugins: Texts = ()
    checks: Thresholds = Field(default_factory=dict)
    notify: Notify = None
    robots: dict[PathName, Robot]
    profiles: dict[Text, Profile]
    datasets: dict[PathName, Dataset] = Field(default_factory=dict)

    @model_validator(mode="after")
    def _homes_differ(self) -> Self:
        owners: dict[str, str] = {}
        for name, dataset in self.datasets.items():
            if (
                (home := dataset.home(name))
                and home.scheme == "hf"
                and (owner := owners.setdefault(str(home).lower(), name)) != name
            ):
                problem = f"the dataset {owner} also goes to {home}. Give each a repository of its own."
                raise wrong(problem, "datasets", name, "publish")
        return self

    @model_validator(mode="after")
    def _names_resolve(self, info: ValidationInfo) -> Self:
        plugins = plugins_of(info)
        for name, profile in self.profiles.items():
            for signal, (kind, plugin) in profile.plugin_names().items():
                if plugin not in plugins.of_kind(kind):
                    raise wrong(plugins.why_missing(kind, plugin), "profiles", name, *signal.split("."), "plugin")
        for name, robot in self.robots.items():
            for entry in robot.profile:
                if entry.name not in self.profiles:
                    hint = did_you_mean(entry.name, self.profiles) or f" The profiles are {listed(self.profiles)}."
                    raise wrong(f"no profile is named {entry.name!r}.{hint}", "robots", name, "profile")
            cameras = [camera for entry in robot.profile for camera in self.profiles[entry.name].cameras]
            for camera in robot.camera_ids:
                if camera not in cameras:
                    problem = f"the robot's profile has no camera {camera!r}. Its cameras are {listed(cameras)}."
                    raise wrong(problem, "robots", name, "camera_ids", camera)
        return self
