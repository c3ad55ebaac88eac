"""The writer of a format plug-in: calls it in a worker, once for the training episodes and once for the held-out."""

import os
import shutil
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial

from bagmill.errors import DatasetError, PluginError, StalledError, explain
from bagmill.formats.contract import (
    REFUSALS,
    ExportContext,
    FailedEpisodesError,
    Files,
    Folders,
    Job,
    file_bytes,
    folder_of,
)
from bagmill.formats.names import CALIBRATIONS, DESCRIPTION_FILE
from bagmill.formats.plugin.episodes import SpooledEpisodes, spooled
from bagmill.formats.selection import Member, Selection
from bagmill.formats.steps import bytes_a_step
from bagmill.plugins.plugin import Plugin
from bagmill.store.derived import Derived, Draft
from bagmill.store.files import is_disk_full
from bagmill.store.keys import key_of

_KIND, _DESCRIPTION_KIND = "plugin-files", "plugin-meta"


@dataclass(frozen=True)
class PluginWriter:
    plugin: Plugin

    def refusals(self, selection: Selection) -> Iterator[tuple[Member, str]]:
        return iter(())

    def episode_jobs(self, selection: Selection, derived: Derived) -> list[Job]:
        return []

    def estimate_bytes(self, selection: Selection, context: ExportContext) -> int:
        """What the plug-in will write is unknown, so this counts the numbers, and the pictures as JPEG files."""
        return sum(
            member.steps * bytes_a_step(side.schema)
            + sum(file_bytes(member.clips[camera.signal], context) for camera in side.schema.cameras)
            for side in selection.as_stored_by(self.plugin.name).sides()
            if not context.derived.has(_KIND, self._key(side))
            for member in side.members
        )

    def export(self, selection: Selection, context: ExportContext) -> Folders:
        selection = selection.as_stored_by(self.plugin.name)
        return {
            folder_of(self.plugin.name, side): self._written(side, selection, context) | self._described(side, context)
            for side in selection.sides()
        }

    def _key(self, side: Selection) -> str:
        """The plug-in may write any column of the catalog, so whole rows count, and not only their digests."""
        episodes = [key_of(member.digest, repr(dict(member.row))) for member in side.members]
        return key_of(self.plugin.lineage, side.schema.to_json(), episodes)

    def _described(self, side: Selection, context: ExportContext) -> Files:
        def describe(draft: Draft) -> None:
            side.describe(draft.folder, self.plugin.name, self.plugin.lineage)

        job = Job(_DESCRIPTION_KIND, key_of(side.result_key, self.plugin.name), describe, "its description")
        return {DESCRIPTION_FILE: context.make_here(job).file(DESCRIPTION_FILE)}

    def _written(self, side: Selection, whole: Selection, context: ExportContext) -> Files:
        key, derived = self._key(side), context.derived
        if stalled := derived.get(REFUSALS, key):
            raise DatasetError(stalled.data["reason"])
        try:
            if derived.get(_KIND, key) is None:
                with spooled(side, derived.scratch) as episodes:
                    about = f"its export to {self.plugin.name} failed"
                    context.make([Job(_KIND, key, partial(_write, self.plugin, episodes), about)])
        except DatasetError as error:
            if failures := self._culprits(whole, context):
                raise FailedEpisodesError(failures) from error
            if isinstance(error.__cause__, StalledError):  # each try would take `stall_s` again
                with derived.making(REFUSALS, key) as draft:
                    draft.data["reason"] = explain(error)
            raise
        result = context.stored(_KIND, key)
        return {path: result.file(stored_as) for path, stored_as in result.data["published"].items()}

    def _culprits(self, selection: Selection, context: ExportContext) -> list[tuple[Member, Exception]]:
        """The episodes that fail alone. If the first, the middle and the last all do, the fault is the plug-in's."""
        members = selection.members
        sample = sorted({0, len(members) // 2, len(members) - 1})
        with spooled(selection, context.derived.scratch) as episodes:

            def alone(number: int) -> Job:
                write = partial(_write, self.plugin, episodes[number : number + 1])
                return Job(_KIND, "", write, members[number].about, members[number])

            if len(members) == 1 or len(failures := context.try_alone(map(alone, sample))) == len(sample):
                return []
            return failures + context.try_alone(alone(number) for number in range(len(members)) if number not in sample)


def _write(plugin: Plugin, episodes: SpooledEpisodes, draft: Draft) -> None:
    """A stored result has no subfolders, so each file is kept under a number, beside a table of their paths."""
    (folder := draft.folder / "files").mkdir()
    try:
        plugin(episodes, folder)
    except PluginError as error:
        if isinstance(cause := error.__cause__, OSError) and is_disk_full(cause):
            raise cause from None  # the machine's failure, and not the plug-in's
        raise
    paths = sorted(path for path in folder.rglob("*") if path.is_symlink() or not path.is_dir())
    if not paths:
        raise plugin.failure("wrote no file into the folder that it was given")
    draft.data["published"] = published = {}
    for number, path in enumerate(paths):
        name = path.relative_to(folder)
        if name.parts[0] in (DESCRIPTION_FILE, CALIBRATIONS):
            raise plugin.failure(f"wrote {name.parts[0]}, which bagmill adds to the folder itself")
        if path.is_symlink() or not path.is_file():
            raise plugin.failure(f"made {name}, which is a link or a special file, but a version holds plain files")
        # The store makes its files read-only, which must not happen to a file that is also linked elsewhere.
        keep = os.replace if path.stat().st_nlink == 1 else shutil.copyfile
        keep(path, draft.folder / str(number))
        published[name.as_posix()] = str(number)
    shutil.rmtree(folder)
