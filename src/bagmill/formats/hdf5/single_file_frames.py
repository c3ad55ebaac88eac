"""A clip's pictures and its final picture, compressed once and then copied into the single-file layouts."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial

import h5py

from bagmill.converters import code_version
from bagmill.formats.contract import Job
from bagmill.formats.hdf5.options import Hdf5Options
from bagmill.formats.hdf5.pictures import Compression, create_pictures, write_pictures
from bagmill.formats.pictures import pictures_and_final
from bagmill.formats.selection import Member, Selection
from bagmill.model.episode import CameraSpec
from bagmill.store.derived import Derived, Draft
from bagmill.store.keys import key_of

_KIND, _FILE, _PATH = "hdf5-frames", "frames.hdf5", "frames"


def frames_job(member: Member, camera: CameraSpec, compression: Compression) -> Job:
    # N steps and a final picture have the same frames as N + 1 steps, so the key has the number of steps.
    key = key_of(code_version("hdf5"), member.clips[camera.signal].frames, member.steps, compression)
    return Job(_KIND, key, partial(_write, member, camera, compression), member.about, member)


def _write(member: Member, camera: CameraSpec, compression: Compression, draft: Draft) -> None:
    with h5py.File(draft.folder / _FILE, "w", locking=False) as file:
        target = create_pictures(file, _PATH, camera, member.steps + 1, compression)
        write_pictures(pictures_and_final(member, camera), camera, target)


@contextmanager
def stored_frames(derived: Derived, selection: Selection, member: Member, camera: CameraSpec) -> Iterator[h5py.Dataset]:
    job = frames_job(member, camera, selection.options_of(Hdf5Options).compression)
    with h5py.File(f"{derived.folder(_KIND, job.key)}/{_FILE}", locking=False) as file:
        yield file[_PATH]
