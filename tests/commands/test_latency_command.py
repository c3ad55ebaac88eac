"""`bagmill latency`, from recordings to a calibration and back."""

import json

import h5py
import numpy as np
import pytest

import bagmill
import rig
from bagmill.errors import BagmillError, ProjectError
from bagmill.project.additions import with_calibrations
from bagmill.yaml_files import Document
from filmed_arms import Rig, jpeg
from lab import Lab, age, command

ARM = Rig(3, "planar-2", "wander", fps=10, seconds=7)
NAMES = ["j1", "j2", "finger"]
PROJECT = """\
workers: 0
robots:
  arm:   # by the window
    source: arm
    profile: table
{}
# How topics become steps.
profiles:
  table:
    fps: 10
    state: {{arm: {{topic: /joint_states, field: position, names: [j1, j2, finger]}}}}
    cameras: {{{}}}
"""


def record(root, day, late_s, clock_s=0.0):
    """`late_s` is by camera. With `clock_s`, the cameras' computer is that far ahead."""
    start_ns, sent = rig.MARCH + (day - 1) * rig.DAY, []

    def send(topic, kind, stamp_s, log_s, **fields):
        fields["header"] = {"stamp": start_ns + round(stamp_s * 1e9)}
        sent.append(rig.Sent(topic, f"sensor_msgs/msg/{kind}", start_ns + round(log_s * 1e9), fields))

    times = np.arange(0, ARM.seconds, 0.04)
    for t, joints in zip(times, ARM.joints(day)(times), strict=True):
        send("/joint_states", "JointState", t, t, name=NAMES, position=joints)
    for number, (camera, late) in enumerate(late_s.items()):
        times = np.arange(0.013 + 0.037 * number, ARM.seconds, 0.1)
        for t, image in zip(times, ARM.film(day, camera, times), strict=True):
            data = jpeg(image.convert("RGB")).getvalue()
            send(f"/{camera}", "CompressedImage", t + late + clock_s, t + max(late, 0), format="jpeg", data=data)
    rig.write(root / f"arm/day-{day}.mcap", sorted(sent, key=lambda each: each.log_ns))


def project(root, calibrations="", cameras="fixed: {topic: /fixed}"):
    (root / "bagmill.yaml").write_text(PROJECT.format(calibrations, cameras))
    Lab.run_stages(mill := bagmill.open(root))
    return mill


def keys(mill):
    return dict(mill.episodes().select("capture_name", "episode_key").iter_rows())


@pytest.mark.slow
def test_the_fix_keeps_the_calibration_and_rebuilds_only_what_was_wrong(tmp_path):
    for day in (1, 2, 11, 12):
        record(tmp_path, day, {"away": 0, "fixed": 0.11 if day < 10 else -0.06, "wrist": 0.03})
    (tmp_path / "old.yaml").write_text("joint_offsets: {j2: 0.1}\nlatency_s: {cameras.fixed: 0.04, wrist: 0.03}")
    (tmp_path / "new.yaml").write_text("latency_s: {fixed: -0.06, wrist: 0.03}")
    (tmp_path / "motors.json").write_text("{}")
    listed = """\
    calibrations:
      - {id: old, from: 2026-03-01, file: old.yaml, attach: motors.json}  # as delivered
      - {id: new, from: 2026-03-10, file: new.yaml}"""
    mill = project(tmp_path, listed, "away: {topic: /away}, fixed: {topic: /fixed}, wrist: {topic: /wrist}")
    before, text = keys(mill), (tmp_path / "bagmill.yaml").read_text()

    done = command("latency", "--json", "--write", "mended", cwd=tmp_path)
    rows = {(each["calibration_id"], each["camera"]): each for each in json.loads(done.stdout)}
    assert {name: each["latency_s"] for name, each in rows.items()} == pytest.approx(
        {("old", "away"): None, ("old", "fixed"): 0.11, ("old", "wrist"): 0.03}
        | {("new", "away"): None, ("new", "fixed"): -0.06, ("new", "wrist"): 0.03},
        abs=0.01,
    )
    assert rows["old", "fixed"]["remainder_s"] == pytest.approx(0.07, abs=0.01)
    assert [name for name, each in rows.items() if each["written_id"]] == [("old", "fixed")]
    assert "# as delivered" in (edited := (tmp_path / "bagmill.yaml").read_text())
    assert len(edited.splitlines()) == len(text.splitlines()) + 1
    mended = mill.settings().calibrations["arm", "mended"]
    assert (mended.corrections.joint_offsets, mended.corrections.latency_of("cameras.wrist")) == ({"j2": 0.1}, 0.03)
    assert "motors.json" in mended.files
    with pytest.raises(BagmillError, match="`bagmill run`"):
        mill.latency()

    Lab.run_stages(mill)
    assert {name for name, key in keys(mill).items() if key != before[name]} == {"day-1.mcap", "day-2.mcap"}
    again = mill.latency("calibration_id = 'mended'", write=True).row(1, named=True)
    assert (again["latency_s"], again["remainder_s"]) == pytest.approx((0.11, 0), abs=0.01)
    assert (tmp_path / "bagmill.yaml").read_text() == edited


@pytest.mark.slow
def test_a_fix_for_some_episodes_ends_where_they_do(tmp_path):
    for day in (1, 2, 3, 4):
        record(tmp_path, day, {"fixed": 0.09}, clock_s=3600)
    mill = project(tmp_path)
    before, chosen = keys(mill), "capture_name IN ('day-2.mcap', 'day-3.mcap')"
    (tmp_path / "calibrations").mkdir()
    (tmp_path / "calibrations/arm-latency-1.yaml").write_text("mine")
    for wrong, words in (
        ({"write": "latency-1"}, "never overwritten"),
        ({"write": "../up"}, "only letters"),
        ({"robot": "arn"}, "Did you mean 'arm'"),
        ({"where": "steps < 0"}, "No usable episode"),
    ):
        with pytest.raises(BagmillError, match=words):
            mill.latency(**wrong)
    [row] = mill.latency(chosen, write=True).to_dicts()
    assert (row["latency_s"], row["written_id"]) == (pytest.approx(0.09, abs=0.01), "latency-2")
    assert (tmp_path / "calibrations/arm-latency-1.yaml").read_text() == "mine"
    Lab.run_stages(mill)
    assert {name for name, key in keys(mill).items() if key != before[name]} == {"day-2.mcap", "day-3.mcap"}
    assert mill.latency(chosen)["remainder_s"][0] == pytest.approx(0, abs=0.01)


@pytest.mark.slow
def test_a_set_in_steps_is_measured_and_mended_between_its_frames(tmp_path):
    (tmp_path / "set").mkdir()
    times = np.arange(70) / 10
    for number in range(3):
        with h5py.File(path := tmp_path / f"set/episode_{number}.hdf5", "w") as file:
            file["observations/qpos"] = ARM.joints(number)(times)
            file["observations/images/top"] = [each.convert("RGB") for each in ARM.film(number, "fixed", times - 0.14)]
        age(path)
    profile = {
        "fps": 10,
        "state": {"arm": {"topic": "/observations/qpos", "field": "data"}},
        "cameras": {"top": {"topic": "/observations/images/top"}},
    }
    lab = Lab(tmp_path, profile, robots={"arm": {"source": "set", "profile": "table"}}, datasets={})
    lab.stages()
    mill = lab.mill
    assert mill.latency(write=True)["latency_s"][0] == pytest.approx(0.14, abs=0.01)
    Lab.run_stages(mill)
    assert mill.latency().select("latency_s", "remainder_s").row(0) == pytest.approx((0.14, 0), abs=0.01)


@pytest.mark.slow
def test_a_real_set_goes_through_init_run_and_latency(tmp_path, recordings):
    command("init", recordings / "lerobot-v21-g1", cwd=tmp_path)
    text = (tmp_path / "bagmill.yaml").read_text()
    (tmp_path / "bagmill.yaml").write_text(text[: text.index("\ndatasets:")])
    command("run", cwd=tmp_path)
    [row] = json.loads(command("latency", "--json", cwd=tmp_path).stdout)
    assert (row["camera"], row["episodes"]) == ("cam_high", 3)
    assert row["latency_s"] is None or 0 < row["latency_s"] < 0.2
    assert "cam_high" in command("latency", cwd=tmp_path).stdout
    assert "only for --write" in command("latency", "cal-09", cwd=tmp_path, code=2).stderr


@pytest.mark.parametrize("newline", ["\n", "\r\n"])
@pytest.mark.parametrize(
    ("robot", "present"),
    [
        ("\n    source: é  # here\n    labels:\n      note: |\n        long\n\n  # the next\n  b: {source: b}", []),
        (" {source: a}  # short", []),
        ("\n    calibrations: []  # none yet\n    source: a", []),
        ("\n    calibrations: [{id: c}, ]\n", ["c"]),
        ("\n    calibrations:\n    - id: c  # first\n      from: 2026-01-01\n\n    # where\n    source: a", ["c"]),
        ("\n    calibrations:  # dated\n      # old\n      - {id: b}\n      -\n        id: c", ["b", "c"]),
        ("\n    calibrations: {id: c}  # one", ["c"]),
        ("\n    calibrations:\n      id: c  # one\n      file:\n        - c.yaml\n    source: a", ["c"]),
        ("\n    <<: {calibrations: [{id: c}]}\n    source: a", ["c"]),
    ],
)
def test_a_calibration_is_added_to_any_layout_and_nothing_is_taken_out(robot, present, newline):
    text = f"# top\nrobots:\n  a:{robot}".replace("\n", newline)
    entry = {"id": "007", "from": "2026-03-01T00:00:00+00:00", "file": ["a b, #c.yaml", "d/e.yaml"]}
    edited = with_calibrations(text, "bagmill.yaml", "a", [entry], {})
    *old, new = Document(edited.encode(), "edited").data["robots"]["a"]["calibrations"]
    assert ([each["id"] for each in old], new) == (present, entry)
    rest = iter(edited)
    assert all(character in rest for character in text)
    assert edited.count("\n") == edited.count(newline)


def test_a_list_that_two_robots_share_is_not_changed_for_both():
    text = "robots:\n  a:\n    calibrations: &both\n      - {id: c}\n  b:\n    calibrations: *both\n"
    with pytest.raises(ProjectError, match="shared through an anchor"):
        with_calibrations(text, "bagmill.yaml", "b", [{"id": "d"}], {})
