"""`gc` is the remedy for a full disk, so it must work on one."""

import errno
import os
import subprocess
from contextlib import suppress
from pathlib import Path

import pytest

import rig
from lab import Lab


def with_garbage(root, **settings):
    """Two versions at different rates, of which `keep` gives up the first."""
    lab = Lab(root, rig.profile(()), formats=["hdf5"], **settings)
    lab.dataset["keep"] = 1
    lab.record("a.mcap", seconds=1.2)
    for lab.profile["fps"] in 30, 10:
        assert lab.stages().ok
    return lab


def test_gc_makes_nothing_before_it_has_freed_something(tmp_path, monkeypatch):
    mill = (lab := with_garbage(tmp_path)).mill
    files = len(lab.inodes())

    def when_there_is_room(make):
        def made(path, *arguments, **options):
            if not path.exists() and (len(lab.inodes()) >= files or "scratch" in path.parts):
                raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC), str(path))
            return make(path, *arguments, **options)

        return made

    with monkeypatch.context() as patch:
        for name in "mkdir", "write_bytes", "touch":
            patch.setattr(Path, name, when_there_is_room(getattr(Path, name)))
        assert mill.gc().results
    assert (lab.versions(), mill.verify().faults, mill.gc().results) == (["v2"], [], [])


@pytest.mark.slow
def test_gc_frees_a_disk_with_no_block_and_no_inode_left(tmp_path):
    (disk := tmp_path / "disk").mkdir()
    if subprocess.run(["mount", "-t", "tmpfs", "-o", "size=80m,nr_inodes=500", "tmpfs", disk]).returncode:
        pytest.skip("it cannot mount a file system")
    try:
        lab = with_garbage(tmp_path, store="disk/store")
        lab.store = disk / "store"
        with suppress(OSError):
            (disk / "filler").write_bytes(bytes(80 << 20))
        with suppress(OSError):
            for number in range(500):
                (disk / str(number)).touch()
        assert "`bagmill gc`" in lab.command("run", code=1).stderr
        assert "1 dataset version" in lab.command("gc").stdout
        assert (lab.versions(), lab.mill.verify().faults) == (["v2"], [])
    finally:
        subprocess.run(["umount", disk], check=True)
