"""What a format declares about itself. Every command loads this, so it imports no codec and no writer."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING

from bagmill.formats.names import DESCRIPTION_FILE
from bagmill.formats.options import FormatOptions

if TYPE_CHECKING:
    from bagmill.formats.contract import Writer
    from bagmill.media.statistics import PictureInfo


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
