"""Bags of one robot that overlap in time."""

import json

import numpy as np
import pytest

import read_back
import rig
from bagmill.align.assembler import align
from bagmill.project.calibration import Corrections
from bagmill.project.profile import Profile
from bagmill.readers.captures import read_capture
from bagmill.readers.messages.extent import read_extent
from bagmill.readers.messages.joined import JoinedBags
from containers import write_metadata, write_part
from lab import Lab
from rig import MARCH, SECOND, Rig, Sent
from stored import drafted

TOPICS = {"states": ["/joint_states"], "commands": ["/arm/command", "/gripper/command"], "camera": ["/top/image"]}
PARTS = TOPICS | {"arm": ["/joint_states", "/arm/command"], "gripper": ["/gripper/command"]}


def record(path, *kinds, during=(0, 99), **settings):
    topics = [topic for kind in kinds for topic in PARTS[kind]]
    sent = [one for one in Rig(**settings).messages() if one.topic in topics and during[0] <= one.true_s <= during[1]]
    return write_part(path, [*sent, Sent("/rosout", "std_msgs/msg/String", sent[-1].log_ns, {"data": "bye"})])


def statuses(lab):
    return dict(lab.captures()["capture_name", "status"].rows())


def test_bags_that_arrive_one_by_one_give_what_one_bag_gives(tmp_path):
    whole, lab = (Lab(tmp_path / name, formats=["hdf5"]) for name in ("whole", "apart"))
    record(whole.source / "all.mcap", *TOPICS)
    whole.stages()
    record(lab.source / "commands/commands_0.db3", "commands")
    write_metadata(lab.source / "commands", ["commands_0.db3"])
    record(lab.source / "states.mcap", "states")
    assert not lab.stages().ok
    record(lab.source / "camera.bag", "camera")
    (lab.source / "camera.json").write_text(json.dumps({"task": "wave", "success": False}))
    (lab.source / "states.json").write_text(json.dumps({"success": True}))
    assert lab.stages().ok
    assert statuses(lab) == {"states.mcap": "ok", "commands": "superseded", "camera.bag": "superseded"}
    [(expected, _)], [(rows, facts)] = (read_back.hdf5(one.latest() / "hdf5") for one in (whole, lab))
    assert all(np.array_equal(rows[name], expected[name]) for name in ("state", "action", "images/top"))
    assert (facts["task"], facts["success"], facts["partial"]) == ("wave", True, False)
    assert np.array_equal(lab.mill.episode(facts["episode_id"]).frames("top")[5], rows["images/top"][5])
    assert lab.mill.status().up_to_date
    lab.wipe_disposable()
    assert lab.stages().ok
    assert lab.versions() == ["v1"]


def test_one_long_bag_serves_each_take_beside_it(tmp_path):
    record(tmp_path / "arm/long.mcap", "camera", "commands", seconds=9)
    for name, during in {"a": (2, 3.5), "b": (5, 6.5)}.items():
        record(tmp_path / f"arm/{name}.mcap", "states", during=during, seconds=9)
    lab = drafted(tmp_path)
    assert (len(lab.profile["action"]), len(lab.profile["cameras"])) == (2, 1)
    lab.stages()
    for (rows, facts), start_s in zip(read_back.hdf5(lab.latest() / "hdf5"), (2, 5), strict=True):
        shown = np.array([rig.time_shown(picture) for picture in rows["images/top"]])
        assert not facts["partial"], facts["reason"]
        assert np.allclose(rows["action"][:, -1], 0.9), "the gripper's command from before still holds"
        assert np.allclose(shown, (start_s + np.arange(len(shown)) / 30) % (2**rig.BITS / 1000), atol=0.04)


@pytest.mark.parametrize("case", ["unset", "two robots", "copy", "other time"])
def test_bags_stay_apart_without_clear_evidence(tmp_path, case):
    lab, start_ns = Lab(tmp_path, rig.profile(cameras=()), ["hdf5"]), 5 * SECOND if case == "unset" else MARCH
    record(lab.source / "states.mcap", "states", start_ns=start_ns)
    record(lab.source / "commands.mcap", "commands", start_ns=start_ns + 2 * SECOND * (case == "other time"))
    if case == "two robots":
        record(lab.source / "other.mcap", "states", start_ns=start_ns + 1000)
    if case == "copy":
        record(lab.source / "other.bag", "commands")
    lab.stages()
    assert set(statuses(lab).values()) == {"failed"}
    if case in ("two robots", "copy"):
        assert "have the same topics at the same time" in str(lab.captures()["reason"].to_list())
        lab.robot["exclude"] = ["other.*"]
        assert lab.stages().episodes == 1


@pytest.mark.parametrize(("clock_ns", "is_real"), [(MARCH, False), (3 * SECOND, True)])
def test_a_simulator_that_counts_from_a_date_gives_no_real_time(tmp_path, clock_ns, is_real):
    path = rig.write(tmp_path / "a.mcap", [Sent("/clock", "rosgraph_msgs/msg/Clock", MARCH, {"clock": clock_ns})])
    assert bool(read_extent([path])) == is_real


@pytest.mark.slow
@pytest.mark.parametrize("forgotten", ["camera.mcap"])
def test_a_later_bag_keeps_the_episodes_id_and_is_forgotten_with_it(tmp_path, forgotten):
    profile = rig.profile()
    profile["action"]["gripper"]["initial"] = 0
    lab = Lab(tmp_path, profile, ["rlds"])
    lab.robot["archive"] = "in-place"
    for kind in ("arm", "camera"):
        record(lab.source / f"{kind}.mcap", kind)
    lab.run()
    before = lab.episodes()
    record(lab.source / "gripper.mcap", "gripper")
    assert lab.run().ok
    assert lab.episodes()["episode_id"].equals(before["episode_id"])
    assert ("never_commanded" in before["flags"][0], "never_commanded" in lab.episodes()["flags"][0]) == (True, False)
    lab.command("verify")
    lab.command("forget", forgotten, "--yes")
    lab.run()
    assert (lab.versions(), len(lab.captures())) == ([], 0)


def test_commands_whose_bag_is_cut_are_unknown_from_there(tmp_path):
    states, commands = (record(tmp_path / f"{kind}.mcap", kind, seconds=8) for kind in ("states", "commands"))
    commands.write_bytes(commands.read_bytes()[: commands.stat().st_size // 2])
    profile = Profile.model_validate(rig.profile(cameras=()))
    reading = read_capture(JoinedBags([[states], [commands]]), profile)
    [piece] = align(reading, profile, Corrections()).pieces
    assert (piece.facts.partial, piece.holds_end) == (True, False)
    assert piece.episode.time_ns[-1] <= reading.signals["action.arm"].tracks[0].log_ns[-1]
    assert reading.damage[0].startswith("commands.mcap: ")
