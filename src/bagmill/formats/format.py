"""What a format declares about itself. Every command loads this, so it imports no codec and no writer."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING

from bagmill.formats.names import DESCRIPTION_FILE
from bagmill.formats.options import FormatOptions

if TYPE_CHECKING:
    from bagmill.formats.contract import Writer
    from bagmill.formats.trial import Estimator


@dataclass(frozen=True)
class Format:
    name: str  # in the project file, and of its folder and its Dagster asset
    description: str
    version: Callable[[], str]  # of all the code that makes its files, such as `video1.lerobot1`
    writer: Callable[[], "Writer"]  # imports the writer
    options: type[FormatOptions] = FormatOptions
    # Imports what works out its size from a few steps of a capture. `bagmill init` drafts only the formats with this.
    estimator: Callable[[], "Estimator"] | None = None
    # Bytes written for each byte of a capture with JPEG cameras, for captures that cannot be tried.
    typical_share: float = 1.0
    description_folder: str = ""  # a pattern for where its DESCRIPTION_FILE lies, within its own folder
    entry_files: tuple[str, ...] = (DESCRIPTION_FILE,)  # readers open these first, so an upload sends them last
