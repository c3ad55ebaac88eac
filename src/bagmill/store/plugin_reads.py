"""The record of the files that each plug-in read. Under one lineage, a file has only ever had one content."""

import os
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path

from bagmill.plugins.plugin import Plugin
from bagmill.plugins.reads import Read, hash_of
from bagmill.store.files import DamagedRecordError, beside, read_sealed, sealed, sync, write_whole
from bagmill.store.keys import key_of


def with_files_read(plugin: Plugin, root: Path, store: Path) -> Plugin:
    """The plug-in with another lineage if a file that it read has changed, so that its results are made anew."""
    absent = set[str]()  # counted once, since a file may exist only on the workers
    while True:
        record = ReadsRecord(root, store, key_of(plugin.kind, plugin.lineage)[:16])
        changed = {name: now for name, now in record.changed().items() if now or name not in absent}
        if not changed:
            return replace(plugin, note_reads=record.note)
        absent |= {name for name, now in changed.items() if not now}
        plugin = replace(plugin, digest=key_of(plugin.digest, sorted(changed.items())))


@dataclass(frozen=True)
class ReadsRecord:
    """A file in the project's folder is named relative to that folder, so that a project can be moved or copied."""

    root: Path
    store: Path
    key: str  # of the lineage
    noted: set[Read] = field(default_factory=set)

    @property
    def _folder(self) -> Path:
        return self.store / "records" / "plugin-reads"

    def changed(self) -> dict[str, str | None]:
        """The present hash of each file that differs from the record."""
        changed: dict[str, str | None] = {}
        for entry in self._folder.glob(f"{self.key}-*"):
            try:
                name, sha256 = read_sealed(entry)
            except DamagedRecordError:
                changed[entry.name] = "damaged"
                continue
            if (now := hash_of(str(self.root / name))) != sha256:
                changed[name] = now
        return changed

    def note(self, reads: set[Read]) -> None:
        """Called before a plug-in's result is used. Where the store is missing or read-only, no result is kept."""
        for path, sha256 in reads - self.noted:
            if not Path(path).is_relative_to(self.store) and os.access(self._folder.parent, os.W_OK):
                name = path.removeprefix(f"{self.root}/")
                entry, content = self._folder / f"{self.key}-{key_of(name)[:16]}.json", sealed([name, sha256])
                if not entry.exists():
                    write_whole(draft := beside(entry), content)
                    with suppress(FileExistsError):  # another worker was first
                        entry.hardlink_to(draft)
                    draft.unlink()
                    sync(self._folder)
                if entry.read_bytes() != content:
                    # An OSError, so that the capture is tried again.
                    raise OSError(f"{path} changed while a plug-in used it, or differs between the workers")
            self.noted.add((path, sha256))
