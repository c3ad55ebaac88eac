"""Depth goes through a project into every format, exact in millimetres."""

import json

import numpy as np
import pytest

import footage
import read_back
import rig
from bagmill.convert.stored_episodes import StoredPiece
from bagmill.formats.lerobot import depth as lerobot_depth
from depth_rig import depth_lab, true_depth
from footage import depth_at, raw, stills
from lab import Lab


def assert_exact(version):
    for episodes in read_back.every_format(version).values():
        assert len(episodes) == 2
        for rows, _ in episodes:
            assert rows["depth/top"].dtype == np.uint16
            assert np.array_equal(rows["depth/top"], true_depth(rows["stamps/depth.top"]))
            assert abs(rows["depth/top"][:, 0, 0] / 1000 - rows["state"][:, 0] / rig.RAMP).max() <= 0.5 / 30
            assert np.allclose(rows["images/top"][:, 56, 24], footage.RED, atol=5)


def test_depth_is_exact_in_every_format_and_is_copied_after_a_new_label(tmp_path, monkeypatch):
    monkeypatch.setattr(lerobot_depth, "_GROUP_BYTES", 30_000)
    lab = depth_lab(tmp_path)
    assert lab.stages().ok
    assert_exact(lab.latest())
    stats = json.loads((lab.latest() / "lerobot/meta/stats.json").read_text())["observation.images.top_depth"]
    assert (stats["min"], stats["max"]) == ([[[0]]], [[[65_535]]])
    assert np.allclose([stats["mean"], stats["std"]], [[[[depth_at(1).mean()]]], [[[depth_at(1).std()]]]], rtol=1e-3)

    monkeypatch.delattr(StoredPiece, "pictures")
    lab.robot["labels"] = {"task": "pour", "success": True}
    assert lab.stages().ok
    assert lab.versions() == ["v1", "v2"]
    assert_exact(lab.latest())


def test_each_format_holds_depth_by_choice(tmp_path):
    lab = depth_lab(tmp_path)
    for formats, holders in (
        (["hdf5", "lerobot", "rlds"], {"hdf5", "rlds"}),
        ({"hdf5": {"depth": False}, "lerobot": {"depth": True}, "rlds": {"depth": False}}, {"lerobot"}),
    ):
        lab.dataset["formats"] = formats
        assert lab.stages().ok
        for name, [(rows, _), _] in read_back.every_format(lab.latest()).items():
            assert ("depth/top" in rows) == ("stamps/depth.top" in rows) == (name in holders), name


def test_new_geometry_at_the_same_size_makes_new_pictures(tmp_path):
    lab = depth_lab(tmp_path)
    lab.stages()
    lab.profile["depth"]["top"]["rotate"] = lab.profile["cameras"]["top"]["rotate"] = 180
    assert lab.stages().ok
    for [(rows, _), _] in read_back.every_format(lab.latest()).values():
        assert np.array_equal(rows["depth/top"][:, ::-1, ::-1], true_depth(rows["stamps/depth.top"]))
        assert np.allclose(rows["images/top"][:, 8, 24], footage.BLUE, atol=5)


@pytest.mark.parametrize(
    ("group", "settings", "words"),
    [
        ("cameras", {"topic": "/top/depth"}, "are depth ('16UC1'), not colour. Move it under `depth`"),
        ("depth", {"topic": "/top/image"}, "not depth. Move it under `cameras`"),
        ("depth", {"topic": "/top/depth", "crop": [8, 0, 24, 21]}, "are 31x21, but `crop` reaches to 32x21"),
        ("depth", {"topic": "/top/depth", "size": [16_000, 16_000]}, "over the limit"),
    ],
)
def test_a_source_that_does_not_fit_its_topic_says_why(tmp_path, group, settings, words):
    lab = depth_lab(tmp_path)
    lab.profile[group]["top"] = settings
    assert words in lab.stages().failures["arm/16UC1.mcap"]


def test_frozen_depth_is_kept_out(tmp_path):
    lab = Lab(tmp_path, rig.profile(depth={"top": {"topic": "/top/depth"}}))
    lab.settings["datasets"] = {}
    colour = stills(lambda t: rig.Rig().frame(rig.picture_at(t)))

    def box_before_wall(t):
        row = np.where(abs(np.arange(62) - 10 - 20 * t) < 6, 600, 1500).astype(np.uint16)
        return raw("16UC1", np.tile(row, (42, 1)), (62, 42))

    for name, held_s in ("live", 0), ("frozen", 0.7):
        depth = stills(lambda t, s=held_s: box_before_wall(0.6 if 0.6 < t < 0.6 + s else t), "/top/depth")
        footage.record(lab.source / f"{name}.mcap", colour, depth)
    assert lab.stages().ok
    rows = lab.episodes().select("capture_name", "findings").rows()
    found = [(name, each["source"]) for name, findings in rows for each in findings if each["flag"] == "frozen_camera"]
    assert found == [("frozen.mcap", "depth.top")]
