"""Planted faults are found, oddities are left alone, and a flag costs no more than it must."""

import json
import shutil
from dataclasses import replace

import dagster as dg
import numpy as np
import pytest
from PIL import Image

import planted
import rig
from bagmill.cli.lineage import print_lineage
from bagmill.cli.run import run
from bagmill.convert import encoding
from bagmill.convert.measuring import thumbnails_of
from bagmill.converters import VERSIONS
from bagmill.quality import registry
from bagmill.quality.contract import Check, Measurement, Threshold
from bagmill.quality.registry import Checks
from bagmill.run import open_run
from lab import Lab

MINUTE = 60 * rig.SECOND


def take_lab(root, take, formats=("rlds",)):
    return Lab(root, take.profile(), formats=formats)


def by_name(table):
    return {row["capture_name"].removesuffix(".mcap"): row for row in table.to_dicts()}


def check_all(root, takes, seed, changes):
    lab, truths = take_lab(root, takes[0]), {}
    lab.settings["datasets"] = {}
    for number, change in enumerate(changes):
        take = change(takes[number % len(takes)], np.random.default_rng([seed, number]))
        take.write(lab.source / f"{change.__name__}.mcap", rig.MARCH + number * MINUTE)
        truths[change.__name__] = take.truth
    assert lab.stages().ok
    return by_name(lab.episodes()), truths


OWN_FAULTS = [each for each in planted.FAULTS if each not in (planted.outlier, planted.camera_latency)]


@pytest.fixture(scope="module")
def checked(tmp_path_factory):
    return check_all(tmp_path_factory.mktemp("planted"), [planted.simulated(0)], 1, [*OWN_FAULTS, *planted.ODDITIES])


@pytest.mark.parametrize("flag", [each.__name__ for each in OWN_FAULTS])
def test_a_planted_fault_is_found_with_its_source_and_span(checked, flag):
    rows, truths = checked
    assert planted.is_found(rows[flag], flag, truths[flag])
    assert set(rows[flag]["flags"]) == {each["flag"] for each in rows[flag]["findings"]}


@pytest.mark.parametrize("oddity", planted.ODDITIES)
def test_what_is_only_odd_raises_no_untrue_flag(checked, oddity):
    assert set(checked[0][oddity.__name__]["flags"]) <= set(planted.ODDITIES[oddity])


def test_the_lag_of_the_servo_is_measured(checked):
    # It answers in 60 ms, and a held command is 10 ms old on average.
    assert checked[0]["clean"]["tracking_lag_s"] == pytest.approx(0.06, abs=0.015)


@pytest.mark.slow
def test_real_footage_with_and_without_faults(recordings, tmp_path):
    rows, truths = check_all(tmp_path, [planted.real(recordings, 0)], 1, [*OWN_FAULTS, *planted.ODDITIES])
    for flag in (each.__name__ for each in OWN_FAULTS):
        assert planted.is_found(rows[flag], flag, truths[flag]), flag
    for oddity, true in planted.ODDITIES.items():
        assert set(rows[oddity.__name__]["flags"]) <= set(true), oddity


@pytest.mark.slow
def test_a_real_freeze_is_found_in_video_although_some_joints_only_creep(recordings, tmp_path):
    lab = take_lab(tmp_path, planted.real(recordings, 0))
    lab.settings["datasets"] = {}
    for number, (episode, start, end) in enumerate(((0, 150, 999), (0, 175, 228), (2, 203, 999))):
        take = planted.real(recordings, episode)
        frames = [take.frames[start if start < each < end else each] for each in range(len(take.frames))]
        video = replace(take, frames=planted.compressed(frames, 23))
        video.write(lab.source / f"{start}.mcap", rig.MARCH + number * MINUTE)
    assert lab.stages().flagged["frozen_camera"] == 3


def test_a_late_camera_is_flagged_until_it_is_calibrated(tmp_path):
    take = planted.there_and_back(planted.simulated(0))
    lab = take_lab(tmp_path, take)
    replace(take, frame_s=take.frame_s + 0.12).write(lab.source / "a.mcap", rig.MARCH)
    assert lab.stages().flagged == {"camera_latency": 1}
    assert lab.episodes()["camera_latency_s"][0] == pytest.approx(0.12, abs=0.02)
    lab.calibrate("cal", 1, latency_s={"top": 0.12})
    assert lab.stages().flagged == {}
    assert lab.episodes()["camera_latency_s"][0] == pytest.approx(0, abs=0.02)


def test_an_arm_that_the_camera_cannot_see_may_move_alone(tmp_path):
    take = planted.simulated(0)
    stop_s = 1.0  # in mid-motion, as a simulator with no dynamics can

    def two_arms(times, rows):
        return np.c_[rows[np.minimum(np.arange(len(rows)), np.searchsorted(times, stop_s))], np.sin(2 * times)]

    both = replace(
        take,
        names=(*take.names, "other_arm"),
        state=two_arms(take.state_s, take.state),
        commands=two_arms(take.command_s, take.commands),
        frames=[take.frames[min(number, int(stop_s * planted.FPS))] for number in range(len(take.frames))],
    )
    lab = take_lab(tmp_path, both)
    both.write(lab.source / "a.mcap", rig.MARCH)
    lab.stages()
    assert not set(lab.episodes()["flags"][0]) & set(Checks().kept_out)


@pytest.fixture
def frozen_lab(tmp_path):
    take = planted.simulated(0)
    lab = take_lab(tmp_path, take)
    take.write(lab.source / "sound.mcap", rig.MARCH)
    frames = [take.frames[70 if 70 <= number < 100 else number] for number in range(len(take.frames))]
    replace(take, frames=frames).write(lab.source / "frozen.mcap", rig.MARCH + MINUTE)
    return lab


def test_wrong_data_is_kept_out_unless_allowed_and_run_says_so(frozen_lab, capsys):
    lab = frozen_lab
    lab.settings["datasets"]["lax"] = {"formats": ["rlds"], "allow": "frozen_camera"}
    lab.save()
    run(lab.root)
    assert "1 kept out (1 frozen_camera)" in capsys.readouterr().out
    assert (list(by_name(lab.manifest())), list(by_name(lab.manifest("lax")))) == (["sound"], ["sound", "frozen"])
    [row] = lab.mill.episodes("frozen_s > 0.5").to_dicts()
    [finding] = row["findings"]
    assert (finding["start_s"], finding["end_s"]) == pytest.approx((70 / 30, 100 / 30), abs=0.04)
    print_lineage(lab.mill.lineage(row["episode_id"]))
    assert "cameras.top, 2.33 to 3.33 s" in capsys.readouterr().out


def test_a_threshold_or_a_label_opens_no_capture_and_is_no_loss(frozen_lab):
    lab = frozen_lab
    lab.settings["checks"] = {"frozen_s": 2}
    assert lab.stages().datasets["all"].episodes == 2
    derived = {name for name in lab.inodes() if name.startswith(("derived/episodes", "derived/gl", "derived/me"))}
    before = {name: lab.inodes()[name] for name in derived}
    del lab.settings["checks"]
    assert (lab.mill.status().reflagged, lab.mill.status().up_to_date) == (1, False)
    report = lab.stages()
    assert (report.ok, report.converted, report.datasets["all"].kept_out) == (True, 0, {"frozen_camera": 1})
    assert lab.inodes().items() >= before.items()
    assert "it has the flag frozen_camera" in lab.mill.diff("all/v1", "all/v2").removed[0].why[0]

    lab.dataset["allow"] = ["frozen_camera"]
    lab.mill.label([by_name(lab.episodes())["sound"]["episode_id"]], {"exclude": True})
    assert lab.stages().datasets["all"].kept_out == {"exclude": 1}
    assert list(by_name(lab.manifest())) == ["frozen"]
    assert lab.mill.status().up_to_date


def test_a_flag_that_a_new_conversion_brings_does_not_shrink_a_set_silently(frozen_lab):
    lab = frozen_lab
    cameras = lab.profile.pop("cameras")
    lab.stages()
    lab.profile["cameras"] = cameras
    outcome = lab.stages().datasets["all"]
    assert (outcome.status, lab.versions()) == ("failed", ["v1"])
    assert "frozen.mcap" in outcome.reason
    assert lab.stages(accept_loss=True).datasets["all"].episodes == 1


@pytest.mark.parametrize("change", ["shared version", "check's version", "new check"])
def test_a_new_or_changed_check_opens_no_capture(lab, monkeypatch, change):
    lab.record("a.mcap")
    lab.stages()
    (lab.source / "a.mcap").unlink()
    shutil.rmtree(lab.store / "raw")
    first, *others = registry.BUILT_IN
    if change == "shared version":
        monkeypatch.setitem(VERSIONS, "quality", 99)
    elif change == "check's version":
        monkeypatch.setattr(registry, "BUILT_IN", (first._replace(version=1), *others))
    else:
        added = Check(
            "short",
            1,
            "Only {value} steps.",
            lambda subject: [Measurement(None, 0, 1, len(subject.episode))],
            column="length",
            threshold=Threshold(99, is_floor=True),
        )
        monkeypatch.setattr(registry, "BUILT_IN", (first, *others, added))
    lab.settings["datasets"] = {}
    report = lab.stages()
    assert (report.ok, len(list(lab.store.glob("derived/measurements/*/*")))) == (True, 2)
    if change == "new check":
        assert lab.mill.episodes("length = steps")["flags"].to_list() == [["short"]]


def test_new_thumbnails_are_decoded_and_measured_but_nothing_is_aligned_or_encoded(lab, monkeypatch):
    lab.record("a.mcap")
    lab.stages()
    monkeypatch.setitem(VERSIONS, "thumbnails", 99)
    report = lab.stages()
    assert (report.converted, report.aligned, report.frames_encoded) == (1, 0, 0)
    assert (
        len(list(lab.store.glob("derived/glimpses/*/*"))) == len(list(lab.store.glob("derived/measurements/*/*"))) == 2
    )
    lab.mill.gc()
    assert (
        len(list(lab.store.glob("derived/glimpses/*/*"))) == len(list(lab.store.glob("derived/measurements/*/*"))) == 1
    )
    assert lab.stages().converted == 0


def test_glimpses_are_the_frames_whatever_the_formats_and_segments(tmp_path, monkeypatch):
    found = []
    for formats, steps in ((["lerobot"], 600), (["rlds"], 7)):
        monkeypatch.setattr(encoding, "SEGMENT_STEPS", steps)
        lab = Lab(tmp_path / formats[0], formats=formats)
        lab.record("a.mcap", seconds=1.2)
        lab.stages()
        found.append([each.read_bytes() for each in sorted(lab.store.glob("derived/glimpses/*/*/g*"))])
    assert found[0] == found[1]
    with open_run(lab.mill.settings) as opened:
        [state] = map(opened.converted.results.state_of, opened.ingested.index.records.captures.values())
        [piece] = state.pieces
        glimpses = thumbnails_of(opened.store.derived, piece.clips["cameras.top"], state.conversion.schema.cameras[0])
    first_s = (piece.facts.start_ns - rig.MARCH) % MINUTE / rig.SECOND
    for step, glimpse in enumerate(glimpses):
        expected = Image.fromarray(rig.picture_at(first_s + step / 30)).convert("L").reduce(3)
        assert abs(glimpse - np.asarray(expected, int)).max() < 8


def swinging(seconds=4.0, phase=0.0, scale=1.0):
    times = np.arange(0, seconds, 0.02)
    state, commands = (scale * np.c_[np.sin(2 * t + phase), np.cos(t + phase)] for t in (times, times + 0.05))
    return planted.Take(("a", "b"), (0, 1), times, state, times, commands, times[:0], [], "swing")


@pytest.fixture
def blind_lab(tmp_path):
    return Lab(tmp_path, swinging().profile() | {"cameras": {}}, formats=["hdf5", "lerobot"])


def test_of_the_same_moments_the_first_stays_unless_it_is_a_small_part_or_excluded(blind_lab):
    lab, whole = blind_lab, swinging(10)
    planted.part_of(whole, 1.01, 3).write(lab.source / "part.mcap", rig.MARCH)
    lab.stages()
    whole.write(lab.source / "whole.mcap", rig.MARCH)
    assert lab.stages().ok
    assert list(by_name(lab.manifest())) == ["whole"]

    planted.part_of(whole, 0.51, 10).write(lab.source / "again.mcap", rig.MARCH, delay_ns=5 * 10**9)
    swinging(10, phase=0.1).write(lab.source / "another-rig.mcap", rig.MARCH)
    planted.part_of(swinging(20), 9, 20).write(lab.source / "next.mcap", rig.MARCH)
    assert lab.stages().datasets["all"].kept_out == {"duplicate": 2}
    rows = by_name(lab.episodes())
    assert set(by_name(lab.manifest())) == {"whole", "another-rig", "next"}
    assert rows["whole"]["episode_id"] in rows["again"]["findings"][0]["detail"]

    lab.mill.label([rows["whole"]["episode_id"]], {"exclude": True})
    assert lab.stages().ok
    assert set(by_name(lab.manifest())) == {"again", "another-rig", "next"}


def test_runs_of_a_simulator_share_their_times_but_not_their_moments(blind_lab):
    lab = blind_lab
    for name, phase in (("a", 0), ("b", 0.001)):
        swinging(phase=phase).write(lab.source / f"{name}.mcap", rig.SECOND)
    for name, hours in (("c", 1), ("d", 2)):
        swinging().write(lab.source / f"{name}.mcap", rig.SECOND, delay_ns=rig.MARCH + hours * 60 * MINUTE)
    swinging().write(lab.source / "e.mcap", rig.SECOND, {"copy": "of a"})
    lab.stages()
    assert [name for name, row in by_name(lab.episodes()).items() if "duplicate" in row["flags"]] == ["e"]


def test_an_outlier_rewrites_no_episode_and_the_set_equals_a_rebuild(blind_lab, tmp_path_factory):
    lab = blind_lab
    for number, seconds in enumerate((20, 4, 4.2, 3.8)):
        swinging(seconds, number / 20).write(lab.source / f"{number}.mcap", rig.MARCH + number * MINUTE, {"task": "a"})
    assert lab.stages().flagged == {}
    first = (lab.latest() / "hdf5/episode_0.hdf5").stat().st_ino
    swinging(4.1).write(lab.source / "4.mcap", rig.MARCH + 4 * MINUTE, {"task": "a"})
    assert lab.stages().flagged == {"outlier": 1}
    assert by_name(lab.episodes())["0"]["flags"] == ["outlier"]
    assert (lab.latest() / "hdf5/episode_0.hdf5").stat().st_ino == first

    published, episodes = json.loads((lab.latest() / "contents.json").read_text()), lab.episodes()
    for folder in ("derived", "catalog", "datasets"):
        shutil.rmtree(lab.store / folder)
    lab.stages()
    assert lab.episodes().equals(episodes)
    assert json.loads((lab.latest() / "contents.json").read_text()) == published


@pytest.mark.slow
def test_a_datasets_checks_are_in_its_version_its_card_and_dagster(blind_lab):
    lab = blind_lab
    for number in range(7):
        take = swinging(2, number, scale=57.3 if number == 6 else 1)
        take = replace(take, commands=take.commands * [1, 0])
        labels = {"task": "rare" if number == 6 else "usual", **({"success": "false"} if number else {})}
        take.write(lab.source / f"{number}.mcap", rig.MARCH + number * rig.DAY, labels)
    lab.calibrate("cal", 4)
    assert lab.run().ok
    checks = json.loads((lab.latest() / "checks.json").read_text())
    assert [each["passed"] for each in checks] == [False] * 6
    assert "action.robot.b." in checks[0]["detail"]
    assert checks[4]["detail"] in (lab.latest() / "lerobot/README.md").read_text()
    with dg.DagsterInstance.from_config(str(lab.store / "dagster")) as instance:
        for each in checks:
            key = dg.AssetCheckKey(dg.AssetKey("datasets"), each["check"])
            assert not instance.get_latest_asset_check_evaluation_record(key).evaluation.passed

    lab.settings["checks"] = {"least_deviation": 0}
    lab.dataset["where"] = "calibration_id = 'cal' AND task = 'usual'"
    lab.mill.label([], {"success": True}, where="true")
    lab.stages()
    assert all(each["passed"] for each in json.loads((lab.latest() / "checks.json").read_text()))


def test_only_a_flag_that_keeps_out_can_be_allowed(lab):
    lab.dataset["allow"] = ["frozen_cam"]
    assert "frozen_camera" in lab.command("status", code=2).stderr
    lab.dataset["allow"] = ["dark_camera"]
    assert "'dark_camera' keeps no episode out" in lab.command("status", code=2).stderr


def test_a_freeze_is_found_in_the_demos_wrist_camera(tmp_path):
    take = planted.simulated(1)
    lab = take_lab(tmp_path, take)
    lab.settings["datasets"] = {}
    for number, start in enumerate((56, 87)):
        frames = [take.frames[start if start < each < start + 36 else each] for each in range(len(take.frames))]
        replace(take, frames=frames).write(lab.source / f"{start}.mcap", rig.MARCH + number * MINUTE)
    assert lab.stages().flagged == {"frozen_camera": 2}
