"""What a format declares about itself. Every command loads this, so it imports no codec and no writer."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, get_args

from pydantic import BeforeValidator

from bagmill.errors import listed
from bagmill.formats.names import DESCRIPTION_FILE
from bagmill.validation import Settings, wrong

if TYPE_CHECKING:
    from bagmill.formats.contract import Writer
    from bagmill.media.encoders import Encoder
    from bagmill.media.statistics import PictureInfo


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


@dataclass(frozen=True)
class Format:
    name: str  # in the project file, and of its folder and its Dagster asset
    description: str
    version: Callable[[], str]  # of all the code that makes its files, such as `video1.lerobot1`
    writer: Callable[[], "Writer"]  # imports the writer
    options: type[FormatOptions] = FormatOptions
    # Bytes written for each byte of a capture with JPEG cameras, until a published version shows the real share.
    typical_share: float = 1.0
    # Roughly the bytes of one picture. `bagmill init` drafts only the formats that have this.
    picture_bytes: Callable[["PictureInfo"], float] | None = None
    description_folder: str = ""  # a pattern for where its DESCRIPTION_FILE lies, within its own folder
    entry_files: tuple[str, ...] = (DESCRIPTION_FILE,)  # readers open these first, so an upload sends them last
