"""Reads a channel's numbers many messages at a time, for the forms of message that it has already shown."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol, runtime_checkable

import numpy as np

from bagmill.model.episode import Array, Times
from bagmill.model.units import SECOND
from bagmill.readers.message import Message
from bagmill.readers.messages.decoders.forms import FIRST_TRACE, Form, HasForms, read_traced
from bagmill.readers.signal import SampleTimes, TrackBuilder

LEAST_BATCH = 16  # fewer messages are quicker one by one

_LEAST_SEEN = 10
_MOST_FORMS = 16
_MOST_IN_VAIN = 1_000
_LONGEST = 16 << 10
_INT64 = np.dtype(np.int64)


class Copied(NamedTuple):
    """A sample that a collector copied from a message into a track."""

    rows: TrackBuilder
    values: Array
    stamp_ns: int
    traced_values: Array
    traced_stamp: int
    may_be_large: bool = True


@runtime_checkable
class Copying(Protocol):
    def copied(self, topic: str, decoded: Any, traced: Any) -> list[Copied] | None:
        """The samples that `add` has just taken from this message. None means that it did more than copy them."""


@dataclass
class _KnownForm:
    form: Form
    # By the traces of a stamp's seconds and nanoseconds: each track that has this stamp, with its values' traces.
    targets: dict[tuple[int, int], list[tuple[TrackBuilder, list[int]]]]
    offered: int = 0
    has_fitted: bool = False

    def read(self, messages: Array, order: Times, log_ns: Times) -> None:
        for stamp, tracks in self.targets.items():
            times = SampleTimes(order, log_ns, _stamps(self.form, messages, stamp))
            for rows, traces in tracks:
                rows.add_many(times, read_traced(self.form, messages, traces, rows.dtype))


class BulkReader:
    """Reads messages of known forms from their bytes.

    Any other message is left to the decoder, which settles every doubt.
    """

    def __init__(self, decoder: HasForms, collectors: Sequence[Copying]) -> None:
        self._decoder, self._collectors = decoder, collectors
        self._known: list[_KnownForm] = []
        self._seen = self._tried = 0

    def take(self, content: memoryview, table: Times, rows: Times, first_order: int) -> Times:
        """Read what it can of these rows of a batch's table, and return the other rows."""
        for known in self._known:
            fitting, messages = known.form.match(content, table[rows, 2], table[rows, 3])
            known.offered += len(rows)
            if len(taken := rows[fitting]):
                known.has_fitted = True
                known.read(messages, first_order + taken, table[taken, 1])
                rows = np.delete(rows, fitting)
            if not len(rows):
                break
        # Where a text differs in every message, no form is seen again.
        self._known = [known for known in self._known if known.has_fitted or known.offered < _MOST_IN_VAIN]
        return rows

    def learn(self, message: Message, decoded: Any) -> bool:
        """Look at a message that the collectors have just been given. Returns whether it has taught a new form."""
        self._seen += 1
        if self._seen < _LEAST_SEEN * (1 + self._tried) ** 2 or self._tried == 4 * _MOST_FORMS:
            return False
        self._tried += 1
        if len(self._known) == _MOST_FORMS or not 0 < len(message.data) <= _LONGEST:
            return False
        known = self._known_form(message, decoded)
        self._known += [known] if known else []
        return bool(known)

    def _known_form(self, message: Message, decoded: Any) -> _KnownForm | None:
        if not (form := self._decoder.form(message.data)):
            return None
        fitting, example = form.match(message.data, np.zeros(1, np.int64), np.array([len(message.data)]))
        known = _KnownForm(form, {})
        for collector in self._collectors:
            samples = collector.copied(message.channel.topic, decoded, form.traced)
            if samples is None or not len(fitting) or not all(_is_read(form, example, sample) for sample in samples):
                return None
            for sample in samples:
                target = sample.rows, sample.traced_values.astype(int).tolist()
                known.targets.setdefault(divmod(sample.traced_stamp, SECOND), []).append(target)
        return known


def _stamps(form: Form, messages: Array, traces: tuple[int, int]) -> Times:
    seconds, nanoseconds = read_traced(form, messages, list(traces), _INT64).T
    stamps: Times = seconds * SECOND + nanoseconds
    return stamps


def _is_read(form: Form, example: Array, sample: Copied) -> bool:
    """Whether the form gives this sample, as it then will for every message of that form."""
    if not np.all(abs(sample.traced_values) < 2 * FIRST_TRACE):
        return False
    traces, stamp = sample.traced_values.astype(int).tolist(), divmod(sample.traced_stamp, SECOND)
    positions, of_stamp = ([trace - FIRST_TRACE for trace in some if trace >= FIRST_TRACE] for some in (traces, stamp))
    # A stamp's fields must not overflow, which `stamp_of` guards against.
    if not form.dtypes.keys() >= {*positions, *of_stamp} or not all(map(form.is_time, of_stamp)):
        return False
    # Among other integers, a uint64 makes floats of them all, but only while it is large.
    if sample.may_be_large and any(form.dtypes[position].str[1:] == "u8" for position in positions):
        return False
    dtype = sample.rows.dtype
    is_same = read_traced(form, example, traces, dtype).tobytes() == sample.values.astype(dtype).tobytes()
    return is_same and int(_stamps(form, example, stamp)[0]) == sample.stamp_ns
