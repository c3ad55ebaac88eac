"""ROS 2 services and actions."""

import struct

import numpy as np
import pytest

import ros_actions
from aligned import Aligned
from bagmill.errors import CaptureError
from bagmill.project.named_files import read_definitions
from bagmill.readers.message import Channel
from bagmill.readers.messages.decoders.choice import decoder
from bagmill.readers.messages.decoders.definitions import with_supplied
from messages import joints, seconds, state_only, ticks
from ros_actions import ABORTED, ARM, CANCELED, GOALS, GRIPPER, SUCCEEDED, Action, move

PLANS = {"arm": {"topic": ARM + GOALS, "field": "goal.trajectory.positions"}}
GRIPS = {"gripper": {"topic": GRIPPER + GOALS, "field": "goal.command.position", "names": ["finger"]}}


def aligned(path, action, track, profile, **options):
    state = [joints(t, a=track(t - 0.02), b=-track(t - 0.02), finger=track(t - 0.02)) for t in ticks(50, 5)]
    return Aligned(ros_actions.write(path, [*state, *action.sent], **options), state_only() | {"action": profile})


@pytest.mark.parametrize(
    ("name", "options", "has_definitions"),
    [
        ("both.mcap", {}, True),
        ("server.db3", {"sides": ["server"], "status": False}, True),
        ("client.mcap", {"sides": ["client"]}, False),
    ],
)
def test_the_action_follows_accepted_goals_until_they_are_cancelled(tmp_path, name, options, has_definitions):
    def track(t):
        return np.interp(t, [0.5, 1.5, 2.5, 3, 3.5, 4.5], [0, 1, 1, 0.75, 0.75, 0.25])

    arm = Action(ARM, **options)
    arm.report(1.5, arm.send(0.5, move([0, 0], [1, -1], 1)), SUCCEEDED)
    arm.send(2, move([1, -1], [9, 9], 1), accepted=False)
    arm.cancel(3, arm.send(2.5, move([1, -1], [0, 0], 2)))
    arm.send(3.5, move([0.75, -0.75], [0.25, -0.25], 1))
    piece = aligned(tmp_path / name, arm, track, PLANS, has_definitions=has_definitions).only
    assert (piece.facts.status, list(piece.facts.defects)) == ("ok", [])
    assert np.allclose(piece.episode.values["action.arm"], track(seconds(piece))[:, None] * [1, -1], atol=0.005)


def test_an_aborted_plan_stops_but_one_that_a_later_goal_ends_does_not_stop_that(tmp_path):
    def track(t):
        return np.interp(t, [0.5, 1.5, 2.5], [0, 0.5, -0.5])

    arm = Action(ARM)
    first = arm.send(0.5, move([0, 0], [1, -1], 2))
    second = arm.send(1.5, move([0.5, -0.5], [-1.5, 1.5], 2))
    arm.report(1.51, first, CANCELED)
    arm.report(2.5, second, ABORTED)
    piece = aligned(tmp_path / "run.mcap", arm, track, PLANS).only
    assert np.allclose(piece.episode.values["action.arm"][:, 0], track(seconds(piece)), atol=0.005)


def test_a_cancelled_gripper_holds_where_it_is_and_a_stalled_one_squeezes_on(tmp_path):
    def track(t):
        return np.interp(t, [0.5, 1.5, 3, 3.5], [0, 0.6, 0.6, 0.3])

    gripper = Action(GRIPPER)
    gripper.report(2, gripper.send(0.51, {"command": {"position": 0.8}}), ABORTED)
    gripper.send(2.5, {"command": {"position": 7}}, accepted=False)
    gripper.cancel(3.52, gripper.send(3.01, {"command": {"position": 0}}))
    piece = aligned(tmp_path / "run.mcap", gripper, track, GRIPS).only
    times = seconds(piece)
    expected = np.select([times > 3.52, times > 3.005, times > 0.505], [0.3, 0, 0.8])
    assert np.allclose(piece.episode.values["action.gripper"][:, 0], expected, atol=0.01)
    unmeasured = {"gripper": GRIPS["gripper"] | {"names": ["width"]}}
    assert "doubtful_plan" in str(aligned(tmp_path / "run.mcap", gripper, track, unmeasured).only.facts.defects)


def test_a_goal_that_only_the_status_knows_leaves_the_action_unknown(tmp_path):
    arm = Action(ARM)
    arm.send(0.2, move([0, 0], [1, -1], 1))
    arm.report(2, {"uuid": bytes(16)}, ros_actions.EXECUTING)
    arm.send(3.5, move([2, -2], [1, -1], 1))
    pieces = aligned(tmp_path / "run.mcap", arm, lambda t: np.interp(t, [0.2, 1.2, 2, 3], [0, 1, 1, 2]), PLANS).pieces
    times = np.concatenate([seconds(piece) for piece in pieces if piece.episode])
    assert times.min() < 1
    assert "a goal was not recorded" in pieces[0].facts.reason
    assert not ((times > 2.1) & (times < 3.4)).any()


def test_goals_without_contents_name_the_setting(tmp_path):
    arm = Action(ARM, contents=False)
    arm.send(0.5, move([0, 0], [1, -1], 1))
    with pytest.raises(CaptureError, match="introspection to `contents`"):
        aligned(tmp_path / "run.mcap", arm, np.sin, PLANS)


def test_a_service_is_decoded_by_its_recorded_text_or_by_the_users_file(tmp_path):
    text = "Width width\n---\nbool success\n"
    for name, content in (("srv/Grip.srv", text), ("msg/Width.msg", "float64 metres")):
        (tmp_path / "lab" / name).parent.mkdir(parents=True)
        (tmp_path / "lab" / name).write_text(content)
    rule, info = "=" * 80, b"\0\1\0\0" + bytes(40)
    idl = "module lab { module msg { struct Width { double metres; }; }; };"
    schemas = [
        ("ros2msg", f"{text}\n{rule}\nMSG: lab/Width\nfloat64 metres"),
        ("ros2idl", f"{rule}\nSRV: lab/srv/Grip\n{text}\n{rule}\nMSG: lab/Width\n\n{rule}\nIDL: lab/Width\n{idl}"),
        ("unknown", ""),
    ]
    for encoding, schema in schemas:
        channel = Channel("/grip/_service_event", "lab/srv/Grip_Event", "cdr", encoding, schema.encode())
        decode = decoder(channel if schema else with_supplied(channel, read_definitions([tmp_path])))
        assert decode(memoryview(info + struct.pack("<I4xdI", 1, 0.25, 0))).request.width.metres == 0.25
        assert decode(memoryview(info + struct.pack("<II?", 0, 1, True))).response.success is True
