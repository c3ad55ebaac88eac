"""The base of each format's options in the project file."""

from typing import TYPE_CHECKING, Any, get_args

from pydantic import BeforeValidator

from bagmill.errors import listed
from bagmill.validation import Settings, wrong

if TYPE_CHECKING:
    from bagmill.media.encoders import Encoder


class FormatOptions(Settings, frozen=True):
    """The options that every format has."""

    # A subclass must keep the order and the defaults of its fields, which are part of each version's key.
    depth: bool | None = None

    @property
    def holds_depth(self) -> bool:
        return self.depth is not False

    @property
    def keeps_dtypes(self) -> bool:
        """Whether episodes that came from a dataset keep their dtypes, where recordings get float32."""
        return True

    @property
    def encoder(self) -> "Encoder | None":
        """For a format that holds the colour cameras as video. Conversion then makes those videos."""
        return None


def known_layout(format: str, layouts: Any) -> BeforeValidator:
    """Words the error for a `layout` that is not in the Literal `layouts`."""

    def check(value: Any) -> Any:
        if value not in (None, *get_args(layouts)):
            raise wrong(f"found {value!r}, but {format} has {listed(get_args(layouts))}.")
        return value

    return BeforeValidator(check)


def only_with(setting: str, key: str) -> ValueError:
    """The error for an option that needs another option."""
    return wrong(f"only `{setting}` has this. Choose that, or remove `{key}`.", key)
