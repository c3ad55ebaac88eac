"""Synthetic projects with faults from public bug reports, written with none of the tests' own recorders.

`failing_inputs.tar.xz` has a folder for each. In most, the first six joints follow `joints`, with t in seconds from
START_NS, and a command is the same 80 ms later. The seventh value is t / 100, and a picture's top two rows of cells
show t in milliseconds, lowest bit first.

cubic-plan            a JointTrajectory with velocities, which ros2_control follows as a cubic
depth-unpaired        colour and depth with shared stamps, each with drops
empty-plan            the cubic plan, then an empty one, which ROS 2's controller rejects; the arm goes on
float-depth-in-mm     32FC1 depth of 640, meaning millimetres
huge-reading          one reading of -4.7e226
parked-leader         two merged command topics, of which one is parked but still sends
resampled-quaternion  an HDF5 pose whose sign flips, from 10 to 20 fps
rotation-vector       a rotation vector that flips near half a turn
second-publisher      a 30 Hz driver, and zeros for the same joints at 10 Hz
short-velocities      7 names and 6 velocities
stamped-in-bursts     100 Hz joints that arrive, and are stamped, ten at a time
state-clock-ahead     joints stamped 120 ms after they were logged; commands are not
toggle-pedal          a pedal pressed at 1, 4, 7 and 11 s, as both `start` and `stop`
video-with-a-gap      a LeRobot video without frames 10 to 13, as its times show
wrong-stated-rate     a LeRobot set that says 30 fps, and is stamped at 15
"""

import re
import shutil
import tarfile
from pathlib import Path

import numpy as np
import pytest
import yaml
from scipy.spatial.transform import Rotation

import bagmill
import read_back
from lab import Lab

START_NS = 1_773_000_000 * 10**9


@pytest.fixture(scope="module")
def projects(tmp_path_factory):
    folder = tmp_path_factory.mktemp("failing")
    with tarfile.open(Path(__file__).with_name("failing_inputs.tar.xz")) as archive:
        archive.extractall(folder, filter="data")
    return folder


@pytest.fixture
def run(tmp_path, projects):
    def run(name, edit=lambda profile: None):
        project = shutil.copytree(projects / name, tmp_path / name, dirs_exist_ok=True)
        settings = yaml.safe_load((project / "bagmill.yaml").read_text())
        edit(settings["profiles"]["rig"])
        (project / "bagmill.yaml").write_text(yaml.safe_dump(settings | {"settle_s": 0}, sort_keys=False))
        report = Lab.run_stages(mill := bagmill.open(project))
        episodes = [rows for rows, _ in read_back.hdf5(project / "store/datasets/all/latest/hdf5")]
        reasons = [*report.failures.values(), *mill.episodes()["reason"].drop_nulls()]
        return episodes, " ".join(reasons + [each["detail"] for found in mill.episodes()["findings"] for each in found])

    return run


def joints(t):
    t, i = t[:, None], np.arange(6)
    return 0.6 * np.sin((0.9 + 0.23 * i) * t + i) + 0.25 * np.sin((2.3 + 0.41 * i) * t + 2 * i)


def seconds(rows):
    return (rows["time_ns"] - START_NS) / 1e9


def true_s(rows):
    return rows["state"][:, 6].astype(float) * 100


def shown_s(pictures):
    cells = pictures[:, 8:32:16, 8::16].mean(axis=-1).reshape(len(pictures), -1)
    return (cells > 128) @ 2 ** np.arange(20) / 1000


@pytest.mark.parametrize("name", ["second-publisher", "huge-reading"])
def test_the_joints_are_the_true_ones(run, name):
    [rows], _ = run(name)
    assert len(rows["state"]) > 115
    assert abs(rows["state"][:, :6] - joints(seconds(rows))).max() < 0.01


@pytest.mark.parametrize(
    ("name", "reason"),
    [
        ("parked-leader", "alternates between two tracks"),
        ("state-clock-ahead", "fits either"),
        ("float-depth-in-mm", "about 640.*`scale`"),
        ("short-velocities", "7 names and 6 values"),
    ],
)
def test_what_cannot_be_mended_is_kept_out_with_its_reason(run, name, reason):
    episodes, reasons = run(name)
    assert not episodes
    assert re.search(reason, reasons)


@pytest.mark.parametrize("clock", ["own", "recorder"])
def test_the_clock_that_a_camera_names_settles_it(run, clock):
    [rows], _ = run("state-clock-ahead", lambda profile: profile["cameras"]["top"].update(clock=clock))
    assert abs(shown_s(rows["images/top"]) - true_s(rows)).max() < 0.006
    assert (rows["action"][:, 6] * 100 - true_s(rows)).max() < 0.002


def test_depth_takes_a_scale(run):
    [rows], _ = run("float-depth-in-mm", lambda profile: profile["depth"]["top"].update(scale=1))
    assert np.unique(rows["depth/top"]).tolist() == [640]


def test_bursts_are_spread(run):
    [rows], _ = run("stamped-in-bursts")
    assert abs(shown_s(rows["images/top"]) - true_s(rows)).max() < 0.012


def test_colour_and_depth_show_one_exposure(run):
    [rows], _ = run("depth-unpaired")
    assert np.array_equal(rows["stamps/cameras.top"], rows["stamps/depth.top"])


def test_a_rotation_vector_stays_near_half_a_turn_through_its_flips(run):
    [rows], _ = run("rotation-vector")
    half_turn = Rotation.from_rotvec(np.pi * np.sqrt([0.5, 0.5, 0]))
    assert (Rotation.from_rotvec(rows["observations/eef"][:, 3:]) * half_turn).magnitude().max() < 0.23


def test_a_resampled_quaternion_runs_on_through_its_flip(run):
    [rows], _ = run("resampled-quaternion")
    written = rows["observations/eef"][:, 3:]
    assert np.allclose(np.linalg.norm(written, axis=1), 1, atol=1e-5)
    assert abs(np.diff(written, 2, axis=0)).max() < 0.005


def test_a_videos_times_say_which_frames_it_lacks(run):
    [rows], _ = run("video-with-a-gap")
    assert np.rint(shown_s(rows["images/top"]) * 30).tolist() == [*range(10), 9, 9, 14, 14, *range(14, 90)]


def test_timestamps_outweigh_a_stated_rate(run):
    [rows], _ = run("wrong-stated-rate")
    assert len(rows["state"]) == 119
    assert abs(shown_s(rows["images/top"]) - np.arange(119) / 30).max() < 0.035


@pytest.mark.parametrize("name", ["cubic-plan", "empty-plan"])
def test_the_setpoint_is_the_one_that_the_arm_followed(run, name):
    [rows], _ = run(name)
    assert rows["action"].max() == 1
    assert abs(rows["action"] - rows["state"]).max() < 0.001


def test_one_pedal_toggles(run):
    episodes, _ = run("toggle-pedal")
    assert np.allclose([seconds(each)[[0, -1]] for each in episodes], [[1, 4], [7, 11]], atol=0.04)
