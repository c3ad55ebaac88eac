"""The registry's entry for HDF5."""

from functools import partial
from typing import TYPE_CHECKING

from bagmill.converters import code_version
from bagmill.formats.format import Format
from bagmill.formats.hdf5.names import EPISODE_FILE
from bagmill.formats.hdf5.options import Hdf5Options
from bagmill.formats.names import DESCRIPTION_FILE

if TYPE_CHECKING:
    from bagmill.formats.contract import Writer
    from bagmill.formats.trial import Estimator


def _writer() -> "Writer":
    from bagmill.formats.hdf5 import export

    return export


def _estimator() -> "Estimator":
    from bagmill.formats.hdf5.estimate import estimate

    return estimate


HDF5 = Format(
    name="hdf5",
    description="ALOHA-style HDF5: a file for each episode.",
    version=partial(code_version, "hdf5"),
    writer=_writer,
    options=Hdf5Options,
    typical_share=8.0,
    estimator=_estimator,
    entry_files=(EPISODE_FILE.format(0), DESCRIPTION_FILE),
)
