"""Explains why a capture does not give what its profile asks for."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager

from bagmill.errors import CaptureError, did_you_mean, listed
from bagmill.project.annotations import AnnotationMapping
from bagmill.project.episodes import Reported
from bagmill.project.mappings import CommandMapping, SignalMapping
from bagmill.readers.names import same_topic
from bagmill.readers.signal import Signal

_OR_DEFAULT = ", or give a `default` if some captures lack it"


class Problems:
    """Gathers the problems of all signals, so that the error can say how many there are."""

    def __init__(self, topics: Iterable[str]) -> None:
        self._topics, self._messages = sorted(set(topics)), list[str]()

    @contextmanager
    def about(self, name: str, topics: Sequence[str]) -> Iterator[None]:
        try:
            yield
        except CaptureError as error:
            self._messages.append(f"{name} reads {' or '.join(topics)}, but {error}")

    def check_signal(self, mapping: SignalMapping, signal: Signal) -> None:
        if signal.tracks or signal.is_constant:
            return
        if signal.dropped:
            reasons = listed(f"{count} {reason}" for reason, count in signal.dropped.items())
            raise CaptureError(f"none of its messages can be used ({reasons}). Check it with `bagmill inspect`.")
        if not isinstance(mapping, CommandMapping):
            self.check_topic(mapping.topic, _OR_DEFAULT)
            raise CaptureError("it has no messages. Check that its driver was running, or take it out of the profile.")
        if mapping.initial is None:
            self.check_topic(mapping.topic, ", or give `initial` if it may go uncommanded")

    def check_reported(self, name: str, mapping: Reported | AnnotationMapping) -> None:
        if isinstance(mapping, AnnotationMapping):
            if mapping.default is None:
                self.check_topic(mapping.topic, _OR_DEFAULT)
        elif not name.startswith("labels."):
            self.check_topic(mapping.topic)

    def check_topic(self, wanted: Iterable[str], otherwise: str = "") -> None:
        names = [same_topic(topic) for topic in wanted]
        if not set(names) & set(self._topics):
            raise CaptureError(
                f"the capture has no such topic, only {listed(self._topics, 20)}."
                f"{did_you_mean(names[0], self._topics)} Correct `topic` in the profile{otherwise}."
            )

    def raise_if_any(self, damage: Sequence[str] = ()) -> None:
        if not self._messages:
            return
        if not (self._topics or damage):
            raise CaptureError(
                "it has no messages: the recorder heard no topic. Check the topics that it is told to record."
            )
        if not self._topics:
            raise CaptureError(
                f"it is damaged, and nothing in it can be read: {damage[0]}. Copy it from the robot again."
            )
        damaged = f"The file is incomplete or damaged ({listed(damage, 1)}). Copy it again. Of what is left, "
        first, *others = self._messages
        more = f" ({len(others)} more signals have a problem.)" if others else ""
        raise CaptureError(damaged * bool(damage) + first + more)
