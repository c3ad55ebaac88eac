"""The names of one project's definitions. A prefix keeps them apart from other projects' and the user's own."""

import re
from dataclasses import dataclass

import dagster as dg

from bagmill.errors import BagmillError


@dataclass(frozen=True)
class Names:
    prefix: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        for part in self.prefix:
            if not re.fullmatch(r"\w+", part, re.ASCII):
                raise BagmillError(f"The key prefix {part!r} may hold only letters, digits and _. Choose another.")

    def key(self, *path: str) -> dg.AssetKey:
        return dg.AssetKey([*self.prefix, *path])

    def of(self, name: str) -> str:
        """The name of a job, op, sensor, group or resource."""
        return "__".join([*self.prefix, name])

    @property
    def job(self) -> str:
        return self.of("update")

    @property
    def group(self) -> str:
        return self.of("bagmill")

    @property
    def resource(self) -> str:
        return self.of("bagmill")

    @property
    def captures(self) -> str:
        """The name of the dynamic partitions of the asset `capture`."""
        return self.of("captures")
