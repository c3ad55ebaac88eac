"""Signals that a capture may lack: those with a `default`, and the branches of an action."""

from typing import Protocol

from bagmill.errors import CaptureError
from bagmill.model.poses import POSE_NAMES
from bagmill.project.mappings import CameraMapping, NumberMapping, is_branch
from bagmill.readers.numbers import numbered
from bagmill.readers.problems import Problems
from bagmill.readers.signal import Signal


class _Collected(Protocol):
    @property
    def heard_nothing(self) -> bool:
        """Whether no sample had this signal, sound or not."""

    def signal(self) -> Signal: ...


def may_be_absent(name: str, mapping: object) -> bool:
    return is_branch(name) or getattr(mapping, "default", None) is not None


def checked_signal(
    name: str, mapping: NumberMapping | CameraMapping, collected: _Collected, problems: Problems
) -> Signal:
    """The collected signal. A branch is needed only if it comes into force, so its absence is noted for aligning."""
    is_absent = may_be_absent(name, mapping) and collected.heard_nothing
    if is_absent and mapping.default:
        return _stand_in(name, mapping)
    try:
        problems.check_signal(mapping, signal := collected.signal())
    except CaptureError as error:
        if not is_absent:
            raise
        return Signal(getattr(mapping, "names", None) or (), (), lack=str(error))
    return signal


def _stand_in(name: str, mapping: NumberMapping | CameraMapping) -> Signal:
    """A signal with no samples, and the names that its mapping shows."""
    if isinstance(mapping, CameraMapping):
        return Signal((), (), is_default=True)
    if mapping.tf:
        return Signal(POSE_NAMES, (), (3,), is_default=True)
    return Signal(mapping.names or numbered(name, len(mapping.default or ())), (), is_default=True)
