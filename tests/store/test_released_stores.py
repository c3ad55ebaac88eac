"""A project that each released store format wrote opens, verifies, runs and grows.

`released/format-1.tar.xz` was written by release 0.1.0, and is never made again. It has bags, a LeRobot set, a
robomimic file and a table; labels from every place; a calibration; a forgotten capture; and two versions of the
dataset `all`.
"""

import json
import shutil
import tarfile
from pathlib import Path

import polars as pl
import pytest

import bagmill
import rig
from lab import Lab

KEPT = ["episode_id", "capture_name", "task", "success", "operator", "scene", "labels", "calibration_id", "steps"]


@pytest.fixture(params=sorted(Path(__file__).with_name("released").glob("*.tar.xz")), ids=lambda path: path.name)
def project(request, tmp_path):
    with tarfile.open(request.param) as archive:
        archive.extractall(tmp_path, filter="tar")
    return tmp_path


def catalog(project):
    return pl.read_parquet(project / "store/catalog/episodes.parquet")[KEPT].sort("episode_id")


def published(project):
    files = (project / "store/datasets").glob("*/v*/**/*")
    return {path: path.read_bytes() for path in files if path.is_file()}


def test_it_answers_questions_before_any_run(project):
    mill = bagmill.open(project)
    assert not mill.verify().faults
    [picked] = mill.episodes("grade = 7", task="pick", success=True)["episode_id"]
    assert "cal-1" in json.dumps(mill.lineage(picked), default=str)
    assert [each.capture for each in mill.diff("all").added] == ["arm/pick-3.mcap"]
    assert not mill.status().failed


@pytest.mark.parametrize("removed", [(), ("store/derived", "store/catalog"), ("arm", "sets", "sim", "tables")])
def test_a_run_keeps_every_episode_label_and_version(project, removed):
    before, versions = catalog(project), published(project)
    for name in removed:
        shutil.rmtree(project / name)
        (project / name).mkdir()
    report = Lab.run_stages(mill := bagmill.open(project))
    assert (report.ok, report.archived) == (True, 0)
    assert catalog(project).equals(before)
    assert versions.items() <= published(project).items()
    assert not mill.verify().faults


def test_it_takes_new_captures_and_labels(project):
    mill, sides = bagmill.open(project), ["episode_id", "split"]
    before = pl.read_parquet(project / "store/datasets/all/v3/manifest.parquet")[sides]
    rig.Rig(start_ns=rig.MARCH + 9 * rig.DAY).write(project / "arm/pick-4.mcap", metadata={"task": "pick"})
    mill.label("arm/pick-3.mcap", success=True)
    assert Lab.run_stages(mill).ok
    manifest = pl.read_parquet(project / "store/datasets/all/v4/manifest.parquet")
    assert manifest[sides][:3].equals(before)
    assert manifest["capture_name", "success", "calibration_id"][2:].rows() == [
        ("pick-3.mcap", True, "cal-1"),
        ("pick-4.mcap", None, "cal-1"),
    ]
    assert not mill.verify().faults
