"""Rigs that send JSON of their own, and fields that a profile takes whole."""

import numpy as np
import pytest

import rig
from aligned import Aligned
from bagmill.errors import CaptureError
from drafting import drafted, names_of
from json_rig import record
from messages import at, seconds, ticks


def values(path, **source):
    found = Aligned(path, {"fps": 30, "state": {"a": {"topic": "/state", **source}}})
    return found.values("state.a") - seconds(found.only)[:, None]


def turning(t):
    """Three joints whose order changes with every message."""
    return dict([("c", t + 3), ("a", t + 1), ("b", t + 2)][:: 1 if round(t * 50) % 2 == 0 else -1])


@pytest.mark.parametrize(
    ("make", "source", "expected"),
    [
        (lambda t: {"q": turning(t)}, {"field": "q", "names": ["a", "b", "c"]}, [1, 2, 3]),
        (lambda t: {"q": turning(t)}, {"field": "q", "names": ["x", "y", "z"]}, [3, 1, 2]),
        (lambda t: {"name": list(turning(t)), "q": list(turning(t).values())}, {}, [3, 1, 2]),
        (lambda t: {"q": [{"name": n, "at": v} for n, v in turning(t).items()]}, {"field": "q"}, [3, 1, 2]),
        (
            lambda t: {"joint_names": list(turning(t)), "each": [{"values": [9, v]} for v in turning(t).values()]},
            {"field": "each.values[1]", "names": ["b", "c"]},
            [2, 3],
        ),
        (lambda t: {"q": {"a": t + 1, "b": t} if round(t * 50) % 2 else {"g": t + 5}}, {"names": ["q.g"]}, [5]),
        (lambda t: [{"q": [t, t + 1]}, {"q": None}, {}][round(t * 50) % 3], {"field": "q"}, [0, 1]),
        (lambda t: {"sent": {"sec": 5, "nsec": 0}, "q": t}, {}, [0]),
    ],
    ids=["selected", "renamed", "no field", "named items", "of each item", "two publishers", "left out", "a time"],
)
def test_each_number_stays_in_its_column(tmp_path, make, source, expected):
    assert np.allclose(values(record(tmp_path, state=make), **source), expected)


def test_a_typo_is_never_taken_for_a_new_name_or_a_missing_sample(tmp_path):
    path = record(tmp_path, state=lambda t: {"joints": turning(t)})
    with pytest.raises(CaptureError, match="but not cc"):
        values(path, field="joints", names=["a", "b", "cc"])
    with pytest.raises(CaptureError, match="Did you mean 'joints'"):
        values(path, field="joint")


def test_an_object_of_joints_is_drafted_by_name(tmp_path):
    record(
        tmp_path, state=lambda t: {"joints": turning(t), "seq": 7}, command=lambda t: {"joints": turning(t), "seq": 7}
    )
    profile, _ = drafted(tmp_path)
    assert set(names_of(profile.state)["arm"]) == set("abc")
    assert names_of(profile.action) == names_of(profile.state)


def test_bare_positions_are_drafted_without_the_numbers_beside_them(tmp_path):
    def sent(ahead):
        return lambda t: {"timestamp": 1.7e9 + t, "qpos": [t + ahead] * 6, "qvel": [1] * 6, "gripper": 0.5}

    path = record(tmp_path, state=sent(0), action=sent(1))
    found = Aligned(path, drafted(tmp_path)[0].model_dump(exclude_unset=True))
    assert [len(each.names) for each in found.schema.features] == [6, 1, 6, 1]
    assert np.allclose(found.values("action.arm") - found.values("state.arm"), 1)


def test_a_verdict_that_is_sent_all_the_time_may_rise_just_after_the_stop(tmp_path):
    path = record(tmp_path, state=lambda t: {"q": t, "on": t < 1.5, "ok": t > 1.6, "task": None})
    profile = {
        "fps": 30,
        "state": {"a": {"topic": "/state", "field": "q"}},
        "episodes": {"by": "topic", "topic": "/state", "field": "on"},
        "labels": {"success": {"topic": "/state", "field": "ok"}, "task": {"topic": "/state", "field": "task"}},
    }
    assert Aligned(path, profile).only.labels == {"success": True}


def test_a_uint64_does_not_turn_negative(tmp_path):
    sent = [rig.Sent("/a", "std_msgs/msg/UInt64", at(t), {"data": 2**63 + 2**20}) for t in ticks(50, 2)]
    found = Aligned(rig.write(tmp_path / "a.mcap", sent), {"fps": 30, "state": {"a": {"topic": "/a"}}})
    assert set(found.values("state.a")[:, 0].tolist()) == {2**63 + 2**20}
