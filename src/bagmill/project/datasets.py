"""A dataset: which episodes, in which formats."""

from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field

from bagmill.errors import did_you_mean, listed
from bagmill.project.validation import Settings, as_list, wrong

FormatName = Literal["hdf5", "lerobot", "rlds"]
FORMATS: tuple[FormatName, ...] = ("hdf5", "lerobot", "rlds")


def _with_options(value: Any) -> Any:
    chosen: dict[Any, Any] = {}
    for item in as_list(value):
        chosen.update(item if isinstance(item, dict) else {str(item): None})
    for name in chosen:
        if name not in FORMATS:
            raise wrong(f"unknown format {name!r}.{did_you_mean(name, FORMATS)} The formats are {listed(FORMATS)}.")
    return chosen


class FormatOptions(Settings, frozen=True):
    depth: bool | None = None  # by default LeRobot holds none, since its policies take depth for a camera


class Dataset(Settings, frozen=True):
    where: str | None = None
    formats: Annotated[dict[FormatName, FormatOptions], BeforeValidator(_with_options), Field(min_length=1)]
    valid: Annotated[float, Field(ge=0, lt=1)] = 0
    keep: Annotated[int, Field(ge=1)] | None = None
