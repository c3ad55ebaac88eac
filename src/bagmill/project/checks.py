"""Settings that name checks: the thresholds under `checks`, and the flags under a dataset's `allow`."""

from typing import Annotated, Any

from pydantic import AfterValidator, BeforeValidator, ValidationInfo

from bagmill.errors import did_you_mean, listed
from bagmill.quality.registry import Checks
from bagmill.validation import Text, as_list, plugins_of, wrong


def _known_names(given: Any, info: ValidationInfo) -> Any:
    if not isinstance(given, dict):
        return given
    known = Checks(plugins_of(info)).declared_thresholds
    for name in (name for name in given if name not in known):
        hint = did_you_mean(str(name), known) or f" The keys here are {listed(known, 30)}."
        raise wrong(f"unknown key {name!r}.{hint}", str(name))
    return {name: value for name, value in given.items() if value is not None}


def _within_bounds(given: dict[str, float], info: ValidationInfo) -> dict[str, float]:
    declared = Checks(plugins_of(info)).declared_thresholds
    for name, value in given.items():
        _, is_floor, least = declared[name]
        if not (value >= least if is_floor else value > least):
            raise wrong(f"found {value:g}. It should be greater than {'or equal to ' * is_floor}{least:g}.", name)
    return given


def _allowed(flags: tuple[str, ...], info: ValidationInfo) -> tuple[str, ...]:
    kept_out = Checks(plugins_of(info)).kept_out
    for flag in (flag for flag in flags if flag not in kept_out):
        raise wrong(f"{flag!r} keeps no episode out.{did_you_mean(flag, kept_out)} Only {listed(kept_out)} do.")
    return flags


Thresholds = Annotated[dict[str, float], BeforeValidator(_known_names), AfterValidator(_within_bounds)]
AllowedFlags = Annotated[tuple[Text, ...], BeforeValidator(as_list), AfterValidator(_allowed)]
