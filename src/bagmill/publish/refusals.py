"""Episodes that failed in a format's job. A failure that would come again is kept, so that no later run repeats it."""

from contextlib import suppress

from bagmill.converters import RELEASE
from bagmill.formats.selection import Member
from bagmill.store.derived import Derived
from bagmill.store.keys import family_prefix, key_in_family, key_of

KIND = "refusals"


class Refusals:
    """Those of one choice of formats and options."""

    def __init__(self, derived: Derived, formats: object) -> None:
        self._derived, self._formats = derived, key_of(RELEASE, formats)
        self._stored = {family_prefix(key) for key in derived.keys(KIND)}
        self._of_this_run: dict[str, str] = {}  # by a member's digest
        self.used: set[tuple[str, str]] = set()

    def __bool__(self) -> bool:
        return bool(self._stored or self._of_this_run)

    def reason(self, member: Member) -> str | None:
        if family_prefix(member.digest) in self._stored and (result := self._derived.get(KIND, self._key(member))):
            self.used.add((KIND, self._key(member)))
            return str(result.data["reason"])
        return self._of_this_run.get(member.digest)

    def add(self, member: Member, reason: str, *, lasting: bool) -> None:
        self._of_this_run[member.digest] = reason
        if lasting:
            with suppress(OSError), self._derived.making(KIND, self._key(member)) as draft:
                draft.data["reason"] = reason

    def _key(self, member: Member) -> str:
        return key_in_family(member.digest, self._formats)


def forget_refusals(derived: Derived) -> None:
    for key in derived.keys(KIND):
        derived.discard(KIND, key)
