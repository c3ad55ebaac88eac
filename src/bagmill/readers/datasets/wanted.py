"""What a robot's profiles read, which tells its episodes from the other tables in its source."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Self

from bagmill.errors import listed
from bagmill.project.layout import Layout
from bagmill.project.profile import Profile


@dataclass(frozen=True)
class Wanted:
    """The topics that a robot's profiles read. There are none where there is no profile yet, as for `bagmill init`."""

    topics: tuple[str, ...] = ()  # of the state and the action
    other_topics: tuple[str, ...] = ()
    needs_messages: bool = False  # every profile reads a field that no array has
    has_bags: bool = False  # the source has a bag, or once had one
    # Of the files that reader plug-ins take. The repr is in the signatures of tables, which these must not change.
    suffixes: tuple[str, ...] = field(default=(), repr=False)
    layouts: tuple[Layout, ...] = field(default=(), repr=False)  # the user's descriptions

    @classmethod
    def of(cls, profiles: Iterable[Profile], suffixes: Iterable[str] = (), *, had_bags: bool) -> Self:
        topics, others, fits_arrays = dict[str, None](), dict[str, None](), False
        for profile in profiles:
            for name, mapping in profile.mappings():
                (topics if name.startswith(("state.", "action.")) else others).update(dict.fromkeys(mapping.topics))
            others.update(dict.fromkeys(topic for said in profile.annotations.values() for topic in said.topic))
            fits_arrays |= all(not part.tf and re.match(r"data\b|$", part.field) for part in profile.state.values())
        return cls(tuple(topics), tuple(others), not fits_arrays, had_bags, tuple(suffixes))

    @property
    def only_bags(self) -> bool:
        """Whether only bags can be episodes, so that no table or HDF5 file need be opened."""
        return self.needs_messages and self.has_bags

    @property
    def why_not(self) -> str:
        what = f"it holds none of what its robot's profile reads ({listed(self.topics, 3)})"
        return f"{what}. If it is an episode, give it a robot whose profile reads it; `bagmill init` drafts one"

    def is_among(self, columns: list[str]) -> bool:
        """Whether these columns give one of the topics, alone or joined as joint_0 and joint_1 are."""
        names = [_ascii(column) for column in columns]
        for word in (_ascii(topic.rpartition("/")[2]) for topic in self.topics):
            whole = re.compile(rf"(.*[._/])?{re.escape(word)}")
            part = re.compile(rf"(.*/)?{re.escape(word)}([._\[ ]?\d+\]?|[._/].+)")
            if any(whole.fullmatch(name) or word.startswith(f"{name}.") for name in names):
                return True
            if sum(bool(part.fullmatch(name)) for name in names) > 1:
                return True
        return False

    def reads_table(self, stem: str) -> bool:
        """Whether a topic comes from this table.

        In an episode of several tables, a topic begins with its table's name.
        """
        return any(f"/{topic.lstrip('/')}".startswith(f"/{stem}/") for topic in (*self.topics, *self.other_topics))


ANYTHING = Wanted()


def _ascii(name: str) -> str:
    """A name without case or accents, so that a table with other capitals is taken, fails, and says what it has."""
    return name.encode("ascii", "ignore").decode().lower()
