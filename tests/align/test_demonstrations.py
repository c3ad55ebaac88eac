"""Many episodes in one capture."""

import numpy as np
import pytest

import rig
from aligned import Aligned
from bagmill.errors import CaptureError
from lab import Lab
from messages import joints, record, said, seconds, state_only, ticks
from rig import Rig


def spans(found):
    return [(round(seconds(each)[0], 1), round(seconds(each)[-1], 1)) for each in found.pieces]


def cut(tmp_path, marks, episodes, labels=None, **faults):
    profile = rig.profile(episodes=episodes, labels=labels or {})
    return Aligned(record(tmp_path, Rig(seconds=9, joints_hz=50, **faults).messages(), marks), profile)


BY_FLAG = {"by": "topic", "topic": "/rec"}


@pytest.mark.parametrize(
    ("marks", "episodes"),
    [
        (said("/rec", (1, True), (3, False), (5, True), (8, False)), BY_FLAG),
        (said("/rec", *((t, 1 <= round(t, 1) < 3 or 5 <= round(t, 1) < 8) for t in ticks(10, 9))), BY_FLAG),
        (said("/rec", (0, 0), (1, 7), (3, 0), (5, 8), (8, 0)), BY_FLAG),
        (
            said("/rec", (0.5, "stop"), (1, "Start"), (2, "start"), (3, "stop"), (4, "hm"), (5, "start"), (8, "save")),
            BY_FLAG | {"start": "start", "stop": ["stop", "save"]},
        ),
        (
            said("/go", (1, None), (5, None)) + said("/end", (3, None), (8, None)),
            {"by": "topic", "start": {"topic": "/go"}, "stop": {"topic": "/end"}},
        ),
    ],
    ids=["flag on change", "flag streamed", "counter", "words", "two topics"],
)
def test_a_topic_marks_whole_episodes(tmp_path, marks, episodes):
    found = cut(tmp_path, marks, episodes)
    assert spans(found) == [(1, 3), (5, 8)]
    assert [(each.holds_end, each.facts.partial) for each in found.pieces] == [(True, False)] * 2
    assert abs(found.camera_errors()).max() < 0.001


def test_a_demonstration_that_was_never_stopped_has_no_end(tmp_path):
    found = cut(
        tmp_path,
        said("/rec", (1, "start"), (4, "start"), (6, "stop"), (7, "start")),
        BY_FLAG | {"start": "start", "stop": "stop"},
    )
    assert [(each.holds_end, each.facts.partial) for each in found.pieces] == [
        (False, True),
        (True, False),
        (False, True),
    ]


def test_a_gap_touches_only_its_own_demonstration_and_a_lost_one_keeps_its_row(tmp_path):
    marks = said("/rec", (0.5, True), (2, False), (3, True), (4, False), (4.5, True), (8, False))
    whole, lost, late = cut(tmp_path, marks, BY_FLAG, silent={"/top/image": (2.5, 6)}).pieces
    assert (whole.facts.partial, whole.holds_end) == (False, True)
    assert (lost.facts.status, lost.facts.steps) == ("rejected", 0)
    assert (late.facts.partial, late.holds_end, late.facts.cut_start.by) == (True, True, "cameras.top")


@pytest.mark.parametrize(
    "verdicts",
    [
        [(3.4, True), (8.3, False)],
        [(1, False), (2.9, True), (3.2, False), (5, False)],
        [(1, False), (3.5, True), (4.9, False), (8.1, False)],
        [(t, 2.5 < t < 3) for t in ticks(10, 9, 0.04)],
    ],
    ids=["after the stop", "before it, then reset", "reset before the next", "streamed"],
)
def test_success_and_other_labels_come_from_topics(tmp_path, verdicts):
    marks = said("/rec", (1, True), (3, False), (5, True), (8, False)) + said("/task", (0.2, "pick"), (4, "push"))
    labels = {"success": {"topic": "/ok"}, "task": {"topic": "/task"}}
    found = cut(tmp_path, marks + said("/ok", *verdicts), BY_FLAG, labels)
    assert [each.labels for each in found.pieces] == [
        {"success": True, "task": "pick"},
        {"success": False, "task": "push"},
    ]


@pytest.mark.parametrize(
    ("label", "told", "expected"),
    [
        ("success", [(2.99, True), (4.99, False), (7.99, True)], [True, False, True]),
        ("success", [(3.01, True), (5.01, False), (8.01, True)], [True, False, True]),
        ("success", [(0.1, False), (3.8, True), (5.9, False), (8.7, True)], [True, False, True]),
        ("success", [(3.01, True), (4.99, False)], [True, False, None]),
        ("success", [(5.01, True)], [None, True, None]),
        ("success", [(4, True)], [None, True, None]),
        ("success", [(1.01, False), (2, True), (3.01, False), (5.01, False), (7, True)], [True, False, True]),
        ("task", [(0.99, "a"), (2.99, "b"), (4.99, "c")], ["a", "b", "c"]),
        ("task", [(1.01, "a"), (3.01, "b"), (5.01, "c")], ["a", "b", "c"]),
        ("task", [(0.5, "a"), (3.01, "b"), (5.01, "c"), (8.01, "d")], ["a", "b", "c"]),
        ("grade", [(2.99, "a"), (4.99, "b"), (7.99, "c")], ["a", "b", "c"]),
        ("grade", [(3.01, "a"), (5.01, "b"), (8.01, "c")], ["a", "b", "c"]),
    ],
)
def test_back_to_back_episodes_keep_their_own_labels_whichever_message_comes_first(tmp_path, label, told, expected):
    marks = said("/rec", (1, 1), (3, 2), (5, 3), (8, 0)) + said("/told", *told)
    found = cut(tmp_path, marks, BY_FLAG, {label: {"topic": "/told"}})
    assert [each.labels.get(label) for each in found.pieces] == expected


def test_the_demonstrations_of_one_capture_fall_on_both_sides_with_their_pieces(tmp_path):
    lab = Lab(tmp_path, rig.profile((), episodes=BY_FLAG, fps=10), ["hdf5"])
    marks = said("/rec", *((4 * number + t, t < 1) for number in range(12) for t in (0.2, 3.8)))
    joints = Rig(seconds=48, joints_hz=20, cameras=()).messages()
    record(lab.source, [each for each in joints if not 1.7 < each.true_s % 4 < 2.3], marks)
    lab.dataset["valid"] = 0.5
    assert lab.stages().datasets["all"].episodes == 24
    sides = lab.manifest()["split"].to_list()
    assert sides[::2] == sides[1::2]
    assert set(sides) == {"train", "valid"}


def test_a_verdict_never_carries_over_and_each_episode_has_its_own_id_and_labels(tmp_path):
    lab = Lab(tmp_path, rig.profile(episodes=BY_FLAG, labels={"success": {"topic": "/ok"}, "task": {"topic": "/task"}}))
    marks = said("/rec", (1, True), (3, False), (4, True), (4.01, False), (5, True), (8, False)) + said(
        "/ok", (3.2, "success")
    )
    record(lab.source, Rig(seconds=9).messages(), marks)
    lab.robot["labels"] = {"task": "default"}
    assert lab.stages().datasets["all"].episodes == 2
    rows = lab.episodes().select("episode_id", "status", "success", "task", "flags").rows()
    assert [(each[0].partition("-")[2], *each[1:3]) for each in rows] == [
        ("0", "ok", True),
        ("3999", "rejected", None),
        ("4999", "ok", None),
    ]
    assert rows[0][3:] == ("default", ["label_topic_silent"])


@pytest.mark.parametrize(
    ("marks", "message"),
    [
        ([], "no such topic"),
        (said("/rec", (1, False)), "never starts an episode"),
        (said("/rec", (1, "go")), "start: WORD"),
    ],
)
def test_a_marker_that_marks_nothing_says_why(tmp_path, marks, message):
    with pytest.raises(CaptureError, match=message):
        cut(tmp_path, marks, BY_FLAG)


def moving(tmp_path, moves, episodes, unit=1, end=14):
    noise = np.random.default_rng(0)

    def angle(t):
        return unit * (sum(np.clip(t, *move) - move[0] for move in moves) / 2 + noise.normal(0, 0.0005))

    return Aligned(
        record(tmp_path, [joints(t, a=angle(t), b=angle(0)) for t in ticks(50, end)]),
        state_only() | {"episodes": episodes},
    )


@pytest.mark.parametrize("unit", [1, 57.3, 650])
def test_pauses_divide_a_capture_in_any_unit(tmp_path, unit):
    found = moving(tmp_path, [(1, 3), (4, 5), (8, 11)], {"by": "idle"}, unit)
    assert np.allclose(spans(found), [(0.8, 5.2), (7.8, 11.2)], atol=0.11)
    assert [(each.holds_end, each.facts.partial) for each in found.pieces] == [(True, False)] * 2


def test_still_ends_are_trimmed_and_counted(tmp_path):
    found = moving(tmp_path, [(3, 5), (8, 11)], {"trim": True})
    assert np.allclose(spans(found), [(2.8, 11.2)], atol=0.11)
    facts = found.only.facts
    assert (facts.cut_start.by, facts.cut_end.by, facts.partial, found.only.holds_end) == (
        "stillness",
        "stillness",
        False,
        True,
    )
    assert facts.cut_end.seconds == pytest.approx(2.8, abs=0.11)


def test_a_robot_that_never_moves_has_no_episode_by_idle_time(tmp_path):
    with pytest.raises(CaptureError, match="never moves"):
        moving(tmp_path, [], {"by": "idle"}, end=3)
