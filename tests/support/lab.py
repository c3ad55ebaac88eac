"""A project in a temporary folder, used as a user would."""

import copy
import json
import os
import shutil
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

import h5py
import polars as pl

import bagmill
import rig
from bagmill.run import Options, open_run

FORMATS = ["hdf5", "lerobot", "rlds"]


def command(*words, cwd, code=0, **options):
    """Run the installed program. It must exit with `code`, and never with a traceback."""
    done = subprocess.run(
        [sys.executable, "-m", "bagmill", *map(str, words)], cwd=cwd, capture_output=True, text=True, **options
    )
    assert "Traceback" not in done.stderr, done.stderr
    assert done.returncode == code, done.stdout + done.stderr
    return done


def age(path, seconds=3600):
    os.utime(path, (time.time() - seconds,) * 2)
    return path


class Lab:
    def __init__(self, root, profile=None, formats=FORMATS, **settings):
        self.root, self.store, self.source = root, root / "store", root / "arm"
        self.source.mkdir(parents=True, exist_ok=True)
        self.settings = {
            "workers": 0,
            "robots": {"arm": {"source": "arm", "profile": "table"}},
            "profiles": {"table": copy.deepcopy(profile) or rig.profile()},
            "datasets": {"all": {"formats": list(formats)}},
        } | settings
        self.robot, self.profile = self.settings["robots"]["arm"], self.settings["profiles"]["table"]
        self.dataset = self.settings["datasets"].get("all")
        self.recorded = 0
        self.save()

    def save(self):
        (self.root / "bagmill.yaml").write_text(json.dumps(self.settings, indent=1))

    @property
    def mill(self):
        self.save()
        return bagmill.open(self.root)

    def record(self, name, metadata=None, day=None, **rig_settings):
        """Each capture is an hour after the one before, unless its day of March is given."""
        self.recorded += 1
        start_ns = rig.MARCH + (day - 1) * rig.DAY if day else rig.MARCH
        start_ns += self.recorded * 3600 * rig.SECOND if day is None else self.recorded * 60 * rig.SECOND
        settings = {"start_ns": start_ns, "cameras": tuple(self.profile.get("cameras", ()))} | rig_settings
        return rig.Rig(**settings).write(self.source / name, metadata=metadata)

    def calibrate(self, name, day, **content):
        (self.root / f"{name}.yaml").write_text(json.dumps(content))
        others = [each for each in self.robot.get("calibrations", []) if each["id"] != name]
        self.robot["calibrations"] = [*others, {"id": name, "from": f"2026-03-{day:02d}", "file": f"{name}.yaml"}]

    def run(self, **options):
        """Through Dagster, as `bagmill run` goes."""
        return self.mill.run(**options)

    def stages(self, **options):
        """The functions that the assets call, for tests that need many runs and are not about Dagster."""
        return self.run_stages(self.mill, **options)

    @staticmethod
    def run_stages(mill, **options):
        with open_run(mill.settings, Options(**options)) as run:
            run.ingest()
            run.convert()
            run.update_catalog()
            for name in FORMATS:
                run.export(name)
            return run.publish()

    def command(self, *words, **options):
        self.save()
        return command(*words, cwd=self.root, **options)

    def episodes(self):
        return pl.read_parquet(self.store / "catalog/episodes.parquet")

    def captures(self):
        return pl.read_parquet(self.store / "catalog/captures.parquet")

    def latest(self, dataset="all"):
        return (self.store / "datasets" / dataset / "latest").resolve()

    def versions(self, dataset="all"):
        return sorted(each.name for each in (self.store / "datasets" / dataset).glob("v*"))

    def manifest(self, dataset="all"):
        return pl.read_parquet(self.latest(dataset) / "manifest.parquet")

    def hdf5(self, index=0):
        return h5py.File(self.latest() / f"hdf5/episode_{index}.hdf5")

    def wipe_disposable(self):
        for name in ("derived", "catalog", "scratch"):
            shutil.rmtree(self.store / name)

    def inodes(self):
        """Every file of the store but Dagster's and the lock, so that any write shows."""
        found = {}
        for path in (Path(folder, name) for folder, _, names in os.walk(self.store) for name in names):
            name = path.relative_to(self.store).as_posix()
            if path.name != "lock" and not name.startswith("dagster/"):
                with suppress(FileNotFoundError):  # a killed run's worker may still move its draft
                    stat = path.stat()
                    found[name] = stat.st_ino, stat.st_mtime_ns
        return found
