"""The registry's entry for LeRobot."""

from functools import partial
from typing import TYPE_CHECKING

from bagmill.converters import code_version
from bagmill.formats.format import Format
from bagmill.formats.lerobot.names import INFO, META
from bagmill.formats.lerobot.options import LerobotOptions
from bagmill.formats.names import DESCRIPTION_FILE

if TYPE_CHECKING:
    from bagmill.formats.contract import Writer
    from bagmill.formats.trial import Estimator


def _writer() -> "Writer":
    from bagmill.formats.lerobot import export

    return export


def _estimator() -> "Estimator":
    from bagmill.formats.lerobot.estimate import estimate

    return estimate


LEROBOT = Format(
    name="lerobot",
    description="LeRobot v3.0: Parquet shards, and an mp4 for each episode and camera.",
    version=partial(code_version, "video", "lerobot"),
    writer=_writer,
    options=LerobotOptions,
    typical_share=0.3,
    estimator=_estimator,
    description_folder=META,
    entry_files=(DESCRIPTION_FILE, INFO),
)
