"""The rows that every format holds, so that they cannot differ."""

from dataclasses import dataclass

import numpy as np

from bagmill.episode import Array, Layout, Times
from bagmill.formats.contract import Member

# Facts that are not text. The rest are text, or lists of text.
INTEGER_FACTS = ("start_ns", "steps")
TRUTH_FACTS = ("success", "partial")
LIST_FACTS = ("objects", "flags")


@dataclass(frozen=True)
class Steps:
    step: Times
    time_ns: Times
    vectors: dict[str, Array]  # "state", and "action" if there is one
    observations: dict[str, Array]
    source_ns: dict[str, Times]  # by source
    reward: Array
    is_last: Array
    is_terminal: Array

    @classmethod
    def of(cls, member: Member, layout: Layout) -> "Steps":
        episode, success = member.content.episode(), member.row["success"]
        step = np.arange(len(episode), dtype=np.int64)
        last = step == len(episode) - 1
        return cls(
            step,
            episode.time_ns,
            {
                group: np.hstack([episode.values[each.source] for each in layout.group(group)]).astype(np.float32)
                for group in vector_groups(layout)
            },
            {
                each.name: episode.values[each.source].astype(exported(each.dtype))
                for each in layout.group("observations")
            },
            {source: episode.stamps[source] for source in layout.sources},
            (last & bool(success)).astype(np.float32),
            last,
            last & (success is not None),
        )


def vector_groups(layout: Layout) -> list[str]:
    return [group for group in ("state", "action") if layout.group(group)]


def exported(dtype: str) -> str:
    """LeRobot reads every float as float32, so all formats hold that."""
    return "float32" if dtype.startswith("float") else dtype


def bytes_a_step(layout: Layout) -> int:
    return 64 + 8 * len(layout.sources) + 8 * sum(len(feature.names) for feature in layout.features)
