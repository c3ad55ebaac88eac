"""Makes the n-th write, sync, rename, link or new folder of a run go wrong, for every n. Run as a script.

Each run is a forked child, which may die; this parent only forks, so it never holds a library's threads.
"""

import errno
import importlib
import json
import os
import pkgutil
import resource
import shutil
import sys
import traceback
from contextlib import suppress
from pathlib import Path

import polars as pl

from bagmill.errors import StoreError
from lab import Lab

UNREACHED = 77
_EVENTS = {"os.rename", "os.link", "os.symlink", "os.mkdir", "os.chmod"}


def in_child(function, *arguments):
    if (child := os.fork()) == 0:
        try:
            os._exit(function(*arguments) or 0)
        except BaseException:
            traceback.print_exc()
            os._exit(1)
    return os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])


def reopen(root):
    settings = json.loads((root / "bagmill.yaml").read_text())
    lab = Lab(root)
    lab.settings = settings
    lab.save()
    return lab


def prepare(root):
    """A published version, and then a new capture, a label file and a label for the faulty run to deal with."""
    lab = Lab(root)
    lab.calibrate("cal-01", 1, joint_offsets={"j1": 0.1})
    lab.record("a.mcap", seconds=1.1)
    lab.stages()
    lab.record("b.bag", seconds=1.1)
    (lab.source / "b.yaml").write_text("success: true")
    lab.mill.label("a.mcap", task="pick")


def published(lab):
    files = json.loads((lab.latest() / "contents.json").read_text())["content"]["files"]
    return {name: each for name, each in files.items() if name != "manifest.parquet"}


def on_each_write(folder, step):
    """Calls `step` before it, for the rest of this process."""

    def audit(event, arguments):
        is_write = event == "open" and arguments[2] & (os.O_WRONLY | os.O_RDWR)
        if (is_write or event in _EVENTS) and str(folder) in str(arguments[:2]):
            step()

    fsync = os.fsync
    os.fsync = lambda descriptor: (step(), fsync(descriptor))
    sys.addaudithook(audit)


def run_with_fault(root, kind, nth):
    mill, count = reopen(root).mill, 0

    def step():
        nonlocal count
        count += 1
        if count != nth:
            return
        if kind == "kill":
            os._exit(0)
        if kind == "error":
            raise OSError(errno.EIO, os.strerror(errno.EIO))
        # From here on no file grows past a few bytes, whichever library writes it.
        resource.setrlimit(resource.RLIMIT_FSIZE, (9, 9))

    on_each_write(root, step)
    with suppress(OSError, StoreError):
        Lab.run_stages(mill)
    return UNREACHED if count < nth else 0


def check_and_finish(root, clean):
    lab, clean = reopen(root), reopen(clean)
    assert len(pl.read_parquet(lab.store / "catalog/episodes.parquet")) in (1, 2)
    assert lab.latest().name in ("v1", "v2")
    assert lab.mill.verify().faults == []
    had_video = len(list(lab.store.glob("derived/video/*/*")))
    report = lab.stages()
    assert report.ok, report
    assert report.frames_encoded == 33 * (2 - had_video), "it does only the rest"
    assert lab.episodes().equals(clean.episodes())
    assert published(lab) == published(clean)
    assert lab.mill.verify().faults == []


def import_ahead():
    """Or each child would import what a run loads only when it needs it."""
    for package in "formats", "quality", "readers", "commands":
        path = importlib.import_module(f"bagmill.{package}").__path__
        for module in pkgutil.walk_packages(path, f"bagmill.{package}."):
            importlib.import_module(module.name)


def main(folder, kind, stride):
    import_ahead()
    start, clean, trial = (folder / name for name in ("start", "clean", "trial"))
    assert in_child(prepare, start) == 0
    shutil.copytree(start, clean, symlinks=True)
    assert in_child(lambda: not reopen(clean).stages().ok) == 0
    for nth in range(1, 10_000, stride):
        shutil.rmtree(trial, ignore_errors=True)
        shutil.copytree(start, trial, symlinks=True)
        if (code := in_child(run_with_fault, trial, kind, nth)) == UNREACHED:
            print(nth)
            return
        assert code == 0, f"the run with fault {nth} crashed"
        assert in_child(check_and_finish, trial, clean) == 0, f"after fault {nth}"


if __name__ == "__main__":
    main(Path(sys.argv[1]), sys.argv[2], int(sys.argv[3]))
