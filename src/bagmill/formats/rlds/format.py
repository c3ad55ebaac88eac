"""The registry's entry for RLDS."""

from functools import partial
from typing import TYPE_CHECKING

from bagmill.converters import code_version
from bagmill.formats.format import Format
from bagmill.formats.names import DESCRIPTION_FILE
from bagmill.formats.rlds.names import INFO, VERSION
from bagmill.formats.rlds.options import RldsOptions

if TYPE_CHECKING:
    from bagmill.formats.contract import Writer
    from bagmill.formats.trial import Estimator


def _writer() -> "Writer":
    from bagmill.formats.rlds import export

    return export


def _estimator() -> "Estimator":
    from bagmill.formats.rlds.estimate import estimate

    return estimate


RLDS = Format(
    name="rlds",
    description="RLDS: TFRecord shards for tensorflow-datasets.",
    version=partial(code_version, "rlds"),
    writer=_writer,
    options=RldsOptions,
    typical_share=1.0,
    estimator=_estimator,
    description_folder=f"*/{VERSION}/",
    entry_files=(DESCRIPTION_FILE, INFO),
)
