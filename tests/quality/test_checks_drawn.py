"""The checks on the second recorder. Most seeds are of takes that a simpler rule gets wrong."""

from dataclasses import replace

import numpy as np
import pytest

import drawn
import rig
from bagmill.quality.latency import pooled_latency
from bagmill.quality.measurements import Summaries
from bagmill.quality.outliers import outlier_scores, traits


def flags(take):
    return {each.flag for each in take.findings()}


def film(seed, scene, arms=1, codec=None):
    take = drawn.take(seed, arms)
    return drawn.filmed(take, drawn.pictures(take, scene), codec)


@pytest.mark.parametrize(("seed", "scene"), [(22, "bar"), (56, "arm"), (151, "disc"), (81, "wrist"), (30032, "arm")])
def test_the_arm_in_view_may_rest_while_another_works(seed, scene):
    assert flags(film(seed, scene, arms=2)) == set()


@pytest.mark.parametrize(("seed", "scene"), [(1158, "bar"), (3002, "bar"), (3077, "wrist"), (3370, "bar")])
def test_a_rest_in_video_is_no_freeze(seed, scene):
    assert "frozen_camera" not in flags(film(seed, scene, arms=2, codec="h264"))


@pytest.mark.parametrize(("seed", "scene"), [(20040, "arm"), (20049, "disc"), (20227, "wrist")])
def test_a_far_leap_shows_a_freeze_although_some_joints_rest(seed, scene):
    assert drawn.frozen_camera(film(seed, scene), np.random.default_rng([seed, 9])).shows("frozen_camera")


@pytest.mark.parametrize("seed", [353, 359, 503])
def test_depth_that_changes_faintly_is_live_until_it_freezes(recordings, seed):
    take = drawn.take(seed)
    depth = drawn.ranged(take, drawn.pictures(take, "footage", recordings))
    assert flags(depth) == set()
    assert drawn.frozen_camera(depth, np.random.default_rng(seed)).shows("frozen_camera")


@pytest.mark.parametrize(("seed", "scene"), [(19, "bar"), (56, "disc"), (120, "arm")])
def test_the_robot_may_go_behind_something(seed, scene):
    take = drawn.take(seed)
    pictures = drawn.screened(drawn.pictures(take, scene), np.random.default_rng(seed))
    assert "frozen_camera" not in flags(drawn.filmed(take, pictures))


def test_a_picture_that_is_never_live_gets_advice_unless_it_is_black_or_the_robot_rests():
    still = drawn.still_camera(film(0, "arm"), None)
    assert flags(still) == {"still_camera"}
    assert flags(replace(still, film=(0 * still.film[0], still.film[1]))) == {"dark_camera"}
    assert flags(replace(drawn.no_motion(still, np.random.default_rng(0)), film=still.film)) == {"no_motion"}


def test_dropped_frames_span_their_whole_dropout(lab):
    lab.dataset["formats"], lab.profile["cameras"]["top"]["max_gap_s"] = ["hdf5"], 1
    lab.record("a.mcap", silent={"/top/image": (1.0, 1.4)})
    lab.stages()
    [row] = lab.episodes().to_dicts()
    [finding] = (finding for finding in row["findings"] if finding["flag"] == "dropped_frames")
    first_s = (row["start_ns"] - rig.MARCH) % (3600 * rig.SECOND) / rig.SECOND
    assert [first_s + finding["start_s"], first_s + finding["end_s"]] == pytest.approx([1.0, 1.4], abs=0.04)


def test_every_second_frame_is_missed_where_the_camera_or_its_other_episodes_show_its_rate():
    take = film(0, "arm")
    numbers = np.arange(len(take.frame_s))
    [finding] = take.with_frames((numbers < 15) | (numbers % 2 == 0)).findings()
    assert (finding.flag, finding.value) == ("dropped_frames", pytest.approx(0.47, abs=0.02))
    slow = take.with_frames(numbers % 2 == 0)
    assert flags(slow) == set()
    whole, halved = (each.measurements() for each in (take, slow))
    layout = take.subject().schema
    scores, which = outlier_scores(Summaries.of([halved, *[whole] * 4]), [take.seconds] * 5, layout)
    assert (scores > 5).tolist() == [True, False, False, False, False]
    assert "frame rate" in traits(layout)[which[0]][1]


@pytest.mark.parametrize(
    ("fault", "seed"),
    [
        *((drawn.stuck_sensor, seed) for seed in (11, 93, 167, 299)),
        *((drawn.state_jump, seed) for seed in (5, 9, 18, 40)),
        *((drawn.tracking_error, seed) for seed in (7, 14)),
    ],
)
def test_a_slight_fault_of_the_joints_is_found(fault, seed):
    take = drawn.take(seed, arms=1 + (seed % 5 == 0))
    assert flags(take) == set()
    assert fault(take, np.random.default_rng([seed, 9])).shows(fault.__name__)


@pytest.mark.parametrize("seed", [197, 323, 459])
def test_a_spike_that_interpolation_flattens_is_found(seed):
    assert drawn.state_jump(drawn.take(seed), np.random.default_rng([seed, 4]), 0.2).shows("state_jump")


def test_a_late_sample_is_no_jump():
    take = drawn.take(18)
    for start_s in np.arange(1, 5, 0.3):
        late_s = take.state_s - (take.state_s < start_s) * 1.2 / take.fps
        assert "state_jump" not in flags(replace(take, state=drawn.sampled(late_s, take.state_s, take.state)))


@pytest.mark.parametrize(("seed", "scene", "late_s"), [(93, "disc", -0.165), (31, "wrist", 0.15), (199, "wrist", 0.15)])
def test_one_episode_shows_a_latency_before_a_blank_wall_or_by_its_flow_alone(seed, scene, late_s):
    take = film(seed, scene)
    assert flags(take) == set()
    assert replace(take, frame_s=take.frame_s + late_s).within_joints().shows("camera_latency")


def test_footage_of_something_else_gives_no_latency(recordings):
    take = drawn.take(23, seconds=28)
    pictures = drawn.pictures(take, "footage", recordings)
    assert pooled_latency(drawn.filmed(take, pictures).episodes(3)) is None
