"""The form of a message: all but its numbers. From messages of a known form, the numbers are read without decoding."""

from typing import Any, Protocol, runtime_checkable

import numpy as np

from bagmill.model.episode import Array, Times

# The number at position p is traced as this plus p. A smaller one is a constant of the form. A float32 holds both.
FIRST_TRACE = 10_000_000


class Form(Protocol):
    traced: Any  # the decoded message, with each number replaced by its trace
    dtypes: dict[int, np.dtype[np.generic]]  # by position

    def match(self, content: memoryview, starts: Times, sizes: Times) -> tuple[Times, Array]:
        """Which of these messages have this form, and a row for each of those that `read` takes."""

    def read(self, messages: Array, positions: list[int], dtype: np.dtype[np.generic]) -> Array:
        """The numbers at these positions, in a row for each message."""

    def is_time(self, position: int) -> bool:
        """Whether the number is an integer that, as seconds or nanoseconds, cannot make a time overflow."""


@runtime_checkable
class HasForms(Protocol):
    def form(self, data: memoryview) -> Form | None:
        """The form of a message that can be decoded, or None if there is any doubt about it."""


def read_traced(form: Form, messages: Array, traces: list[int], dtype: np.dtype[np.generic]) -> Array:
    """The numbers that these traces stand for, in a row for each message."""
    columns = [column for column, trace in enumerate(traces) if trace >= FIRST_TRACE]
    varying = form.read(messages, [traces[column] - FIRST_TRACE for column in columns], dtype)
    if len(columns) == len(traces):
        return varying
    numbers = np.tile(np.array(traces).astype(dtype), (len(messages), 1))
    numbers[:, columns] = varying
    return numbers
