"""One camera's pictures in one episode and the one after them, packed once for the layouts that are a single file."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial

import h5py

from bagmill.converters import code_version
from bagmill.episode import View
from bagmill.formats.contract import Job, Member, pictures_and_final
from bagmill.formats.hdf5.pictures import create_pictures, write_pictures
from bagmill.store.derived import Derived, Draft
from bagmill.store.keys import key_of

_KIND, _FILE, _PATH = "hdf5-frames", "frames.hdf5", "frames"


def frames_job(member: Member, view: View) -> Job:
    # The frames' key lists the final one among the others, so the number of steps tells them apart.
    key = key_of(code_version("hdf5"), member.clips[view.source].frames, member.steps)
    return Job(_KIND, key, partial(_write, member, view), member.about)


def _write(member: Member, view: View, draft: Draft) -> None:
    with h5py.File(draft.folder / _FILE, "w", locking=False) as file:
        write_pictures(pictures_and_final(member, view), view, create_pictures(file, _PATH, view, member.steps + 1))


@contextmanager
def stored_frames(derived: Derived, member: Member, view: View) -> Iterator[h5py.Dataset]:
    with h5py.File(f"{derived.folder(_KIND, frames_job(member, view).key)}/{_FILE}", locking=False) as file:
        yield file[_PATH]
