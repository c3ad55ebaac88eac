"""A position command that never changes while its joints move."""

import numpy as np
import pytest

import bagmill
from lab import Lab
from messages import joints, record, ticks

PROJECT = """
robots: {{arm: {{source: in, profile: arm}}}}
profiles:
  arm:
    version: 1
    fps: 20
    state: {{arm: {{topic: /joint_states, field: position}}}}
    action: {{arm: {action}}}
"""
TARGET = "{topic: /target, field: position, names: [a, b], initial: [0.5, -1]}"


def swinging(t):
    return {"a": 0.5 + 0.4 * np.sin(2 * t), "b": -1 + 0.5 * np.sin(1.3 * t)}


def arriving(t):
    return {"a": 0.5 - np.exp(-2 * t), "b": -1 + np.exp(-2 * t)}


@pytest.mark.slow
@pytest.mark.parametrize(
    ("motion", "sent", "action", "is_flagged"),
    [
        (swinging, ticks(20, 3), TARGET, True),
        (arriving, ticks(20, 3), TARGET, False),
        (swinging, ticks(20, 3), "{next_state: arm}", False),
        (swinging, [], TARGET.replace("[0.5, -1]", "[0.5, -1], default: [0.5, -1]"), False),
        (swinging, [0], TARGET, False),
    ],
    ids=["frozen", "one goal, repeated", "guided by hand", "never commanded", "sent on change"],
)
def test_only_a_streamed_command_that_the_joints_leave_keeps_an_episode_out(tmp_path, motion, sent, action, is_flagged):
    state = [joints(t, **motion(t)) for t in ticks(20, 3)]
    record(tmp_path / "in", state, [joints(t, "/target", a=0.5, b=-1.0) for t in sent])
    (tmp_path / "bagmill.yaml").write_text(PROJECT.format(action=action))
    Lab.run_stages(mill := bagmill.open(tmp_path))
    [flags] = mill.episodes()["flags"].to_list()
    assert ("impossible_values" in flags) == is_flagged
