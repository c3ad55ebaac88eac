"""A file for each episode."""

from bagmill.converters import code_version
from bagmill.formats.contract import DESCRIPTION_FILE, Files, Job, Selection, Workshop, episode_job
from bagmill.formats.hdf5.aloha import FILE, KIND, write_episode
from bagmill.formats.steps import bytes_a_step
from bagmill.store.derived import Derived, Draft

CONVERTERS = ("hdf5",)


def episode_jobs(selection: Selection, derived: Derived) -> list[Job]:
    layout = selection.held_by("hdf5").layout
    return [episode_job(KIND, write_episode, member, layout, derived) for member in selection.members]


def check(selection: Selection, workshop: Workshop) -> int:
    selection, size = selection.held_by("hdf5"), 0.0
    for member, job in zip(selection.members, episode_jobs(selection, workshop.derived), strict=True):
        if not workshop.derived.has(KIND, job.key):
            size += member.steps * bytes_a_step(selection.layout)
            for view in selection.layout.views:
                ratio = workshop.stored("statistics", member.clips[view.source].statistics).data["gzip_ratio"]
                size += member.steps * view.width * view.height * (2 if view.is_depth else 3) * ratio
    return int(size)


def export(selection: Selection, workshop: Workshop) -> Files:
    results = workshop.make(episode_jobs(selection, workshop.derived))
    files = {f"episode_{index}.hdf5": result.file(FILE) for index, result in enumerate(results)}

    def describe(draft: Draft) -> None:
        selection.describe(draft.folder, code_version(*CONVERTERS))

    described = workshop.make_here(Job("hdf5-meta", selection.key, describe, "its description"))
    return files | {DESCRIPTION_FILE: described.file(DESCRIPTION_FILE)}
