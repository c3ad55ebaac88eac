"""Cameras that changed places, and grippers with another convention, among takes that differ as sound ones do."""

from dataclasses import replace

import numpy as np
import pytest
from PIL import Image

import rig
from bagmill.quality.camera_places import find_swaps, views_of
from bagmill.quality.grippers import Strokes, find_differences, strokes_of
from bagmill.quality.joints import Part
from lab import Lab

TIMES = np.arange(0, 8, 1 / 30)


def scene(random):
    return np.asarray(Image.fromarray(random.integers(30, 200, (4, 5), np.uint8)).resize((40, 30)), float)


def filmed(random, first, usual=None):
    """A dark arm wanders over the scene, at an exposure of its own. A wrist camera leaves its `first` view."""
    frames = np.array([first, *[first if usual is None else usual] * 19])
    for frame, (row, column) in zip(frames, random.integers(0, 22, (20, 2)), strict=True):
        frame[row : row + 8, column : column + 8] = 20
    return (frames * random.uniform(0.8, 1.2) + random.normal(0, 2, frames.shape)).clip(0, 255).astype(np.uint8)


@pytest.mark.parametrize("seed", range(4))
def test_the_takes_with_swapped_cameras_are_found_in_each_scene(seed):
    random, takes = np.random.default_rng(seed), []
    for top, side, home in ([scene(random) for _ in range(3)] for _ in range(2)):
        takes += [[filmed(random, top), filmed(random, side), filmed(random, home, scene(random))] for _ in range(6)]
    assert not list(find_swaps(list(map(views_of, takes))))
    for take, order in {0: (1, 0, 2), 6: (2, 1, 0), 9: (1, 2, 0)}.items():
        takes[take] = [takes[take][camera] for camera in order]
    assert {swap.take for swap in find_swaps(list(map(views_of, takes)))} == {0, 6, 9}


def test_arms_that_trade_roles_and_ever_new_scenes_are_no_swap():
    random = np.random.default_rng(0)
    left, right, work, rest = (scene(random) for _ in range(4))
    roles = [
        [filmed(random, left, one), filmed(random, right, other)] for one, other in [(work, rest), (rest, work)] * 3
    ]
    anywhere = [[filmed(random, scene(random)), filmed(random, scene(random))] for _ in range(200)]
    assert not list(find_swaps(list(map(views_of, roles + anywhere))))


def grasp(random, start=1.0, end=1.0, held=None):
    """An opening from 0 to 1, which closes on an object of any width."""
    held, (closes, opens) = held or random.uniform(0.05, 0.7), np.sort(random.uniform(1, 3, 2)) * (1, 2.3)
    return np.interp(TIMES, [closes, closes + 0.4, opens + 0.5, opens + 0.9], [start, held, held, end])


def differing(measured, commanded=None, tasks=None):
    random, rows = np.random.default_rng(1), []
    for state, action in zip(measured, commanded or measured, strict=True):
        noisy = state + random.normal(0, 1e-3 * np.ptp(state), len(state))
        parts = ([Part.of(name, ("jaw",), values[:, None], 30)] for name, values in (("s", noisy), ("a", action)))
        rows.append(strokes_of(*parts, [("s", "jaw"), ("a", "jaw")]))
    tasks, is_whole = np.array(tasks or [1] * len(rows)), np.ones(len(rows), bool)
    columns = np.array(rows).transpose(1, 2, 0)
    differences = (found for _, *fields in columns for found in find_differences(Strokes(*fields), tasks, is_whole))
    return sorted({take for difference in differences for take in difference.takes.tolist()})


@pytest.mark.parametrize("rests_at_zero", [False, True])
@pytest.mark.parametrize("change", [lambda x: 1 - x, lambda x: -x, lambda x: 100 * x, lambda x: x / 1000])
def test_a_gripper_with_another_polarity_or_unit_is_found(change, rests_at_zero):
    random = np.random.default_rng(2)
    takes = [abs(rests_at_zero - grasp(random)) for _ in range(8)]
    assert differing(takes) == []
    assert differing([*takes[:3], change(takes[3]), *takes[4:]]) == [3]
    assert differing([*takes[:5], *map(change, takes[5:])]) == [5, 6, 7]


def test_a_command_alone_may_turn_round_or_change_its_zero():
    takes = [grasp(np.random.default_rng(seed), held=1e-9) for seed in range(3)]
    assert differing(takes, [takes[0], 1 - takes[1], takes[2]], tasks=[1, 2, 3]) == [1]
    assert differing(takes, [takes[0], takes[1], 2 * takes[2] - 1]) == [2]


def test_sound_ways_to_use_a_gripper_raise_nothing():
    random = np.random.default_rng(3)
    usual = [grasp(random) for _ in range(6)]
    picks, places = [grasp(random, end=0.3, held=0.3) for _ in range(4)], [grasp(random, 0.3, held=1) for _ in range(4)]
    begins_shut = np.minimum(grasp(random), np.interp(TIMES, [0.3, 0.6], [0, 1]))
    assert differing([*usual, begins_shut, np.ones_like(TIMES), picks[0]]) == []
    assert differing(picks + places, tasks=[1] * 4 + [2] * 4) == differing(picks + places, tasks=[0] * 8) == []
    assert differing([take for pair in zip(picks, places, strict=True) for take in pair]) == []
    assert differing([*(1 - take for take in usual), 0.04 * (1 - grasp(random, held=0.1))]) == []
    assert differing([0.5 + 0.4 * np.sin(TIMES + phase) for phase in random.uniform(0, 7, 30)]) == []


def test_a_run_names_the_takes_and_keeps_them_in(tmp_path):
    profile = rig.profile(cameras=("top", "side"))
    profile["state"] = {"arm": {"topic": "/joint_states", "field": "position"}}
    lab, random = Lab(tmp_path, profile, formats=["rlds"]), np.random.default_rng(4)
    views = [rig.encoded(scene(random).astype(np.uint8)) for _ in range(2)]
    for take in range(3):
        pictures = dict(zip(("/top/image", "/side/image"), views[:: -1 if take == 1 else 1], strict=True))
        recorder, messages = replace(rig.Rig(cameras=("top", "side")), start_ns=rig.MARCH + take * rig.DAY), []
        for sent in recorder.messages():
            changed = {"data": pictures[sent.topic]} if sent.topic in pictures else {}
            if sent.topic == "/joint_states":
                jaw = np.interp(sent.true_s, [0.7, 1.2], [0.08, 0.02]) * (1000 if take == 2 else 1)
                changed = {"name": ["j1", "j2", "finger"], "position": [rig.RAMP * sent.true_s, take, jaw]}
            messages.append(sent._replace(fields=sent.fields | changed))
        rig.write(lab.source / f"{take}.mcap", messages)
    changes = {change.capture: change.reason for change in lab.stages().rig_changes[::-1]}
    assert changes["arm/1.mcap"].startswith("cameras.top shows what cameras.side shows in 2 other takes")
    assert changes["arm/2.mcap"].startswith("finger of state.arm runs from 20 to 80, but from 0.02 to 0.08 in 2")
    assert len(changes) == 2
    assert lab.manifest().height == 3
