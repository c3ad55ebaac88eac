"""Remembers the episodes that a format cannot hold, so that no later run repeats a job that must fail."""

from collections.abc import Mapping
from contextlib import suppress

from bagmill.converters import RELEASE
from bagmill.formats.contract import REFUSALS
from bagmill.formats.selection import Member
from bagmill.store.derived import Derived
from bagmill.store.keys import family_prefix, key_in_family, key_of


class Refusals:
    """The refusals under one choice of formats and options: the stored ones, and this run's by member digest."""

    def __init__(self, derived: Derived, formats: object, of_this_run: Mapping[str, str]) -> None:
        self._derived, self._formats, self.of_this_run = derived, key_of(RELEASE, formats), of_this_run
        self._stored = {family_prefix(key) for key in derived.keys(REFUSALS)}
        self.used: set[tuple[str, str]] = set()  # the stored ones that were asked for, which `gc` keeps

    def __bool__(self) -> bool:
        return bool(self._stored or self.of_this_run)

    def reason(self, member: Member) -> str | None:
        if family_prefix(member.digest) in self._stored and (result := self._derived.get(REFUSALS, self._key(member))):
            self.used.add((REFUSALS, self._key(member)))
            return str(result.data["reason"])
        return self.of_this_run.get(member.digest)

    def store(self, member: Member, reason: str) -> None:
        with suppress(OSError), self._derived.making(REFUSALS, self._key(member)) as draft:
            draft.data["reason"] = reason

    def _key(self, member: Member) -> str:
        return key_in_family(member.digest, self._formats)


def forget_refusals(derived: Derived) -> None:
    for key in derived.keys(REFUSALS):
        derived.discard(REFUSALS, key)
