"""A dataset's `limit`: at most so many episodes of each group."""

from collections import Counter
from collections.abc import Callable, Collection, Mapping
from functools import lru_cache

import polars as pl

from bagmill.errors import listed
from bagmill.formats.selection import Member
from bagmill.project.datasets import Limit
from bagmill.publish.choosing import Omission
from bagmill.publish.grouping import Group, groups_of
from bagmill.publish.reasons import LIMIT

_SPLIT = "split"


class Limiter:
    def __init__(self, episodes: pl.DataFrame, limit: Limit, held: Callable[[], Collection[int]]) -> None:
        """`held` gives the rows of the newest version."""
        self._limit, self._held = limit, held
        self._names = [name for name in limit.per if name != _SPLIT]
        self._groups = groups_of(episodes, self._names, "per")
        unknown = [name for name in self._names if name not in episodes.columns or episodes[name].is_null().all()]
        self.note = (
            f"No episode has the label {listed(unknown)}, so `limit` counts all as one group." if unknown else None
        )

    def __call__(self, members: Mapping[int, Member]) -> dict[int, Omission]:
        """The rows past the limit. The published ones stay, and then those that came first."""
        held, counts, past = self._held(), Counter[Group](), {}
        omission = lru_cache(maxsize=None)(self._omission)
        for row in sorted(members, key=lambda row: (row not in held, row)):
            group = (*self._groups[row], members[row].split) if _SPLIT in self._limit.per else self._groups[row]
            counts[group] += 1
            if counts[group] > self._limit.episodes:
                past[row] = omission(group)
        return past

    def _omission(self, group: Group) -> Omission:
        labels = " and ".join(
            f"no {name}" if value is None else f"the {name} {value!r:.80}"
            for name, value in zip([*self._names, _SPLIT], group, strict=False)
        )
        count = f"{self._limit.episodes:,} episode{'s' * (self._limit.episodes > 1)}"
        return Omission(LIMIT, f"the dataset has reached its `limit` of {count}{labels and ' with '}{labels}.")
