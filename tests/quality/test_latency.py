"""The estimator, on arms whose latency is planted."""

import av
import numpy as np
import polars as pl
import pytest

from bagmill.media.thumbnails import thumbnail
from bagmill.quality.latency import Filmed, episode_latency, pooled_latency
from filmed_arms import Rig


def filmed(rig, camera, latency_s, episodes=3):
    return [Filmed(*rig.episode(number, camera, latency_s)) for number in range(episodes)]


@pytest.mark.parametrize(
    ("rig", "camera", "latency_s"),
    [
        (Rig(1, "planar-2", "sines", fps=10, flicker=0.04), "fixed", -0.2),
        (Rig(2, "planar-3", "wander", fps=15, passer_by=True), "wrist", 0.2),
        (Rig(3, "scara", "reaches", fps=10, second_arm=True), "fixed", 0.047),
        (Rig(4, "six", "reaches", fps=30, seconds=6), "wrist", -0.083),
        (Rig(718, "five", "sines", fps=10, seconds=12), "wrist", 0.02),
    ],
)
def test_a_planted_latency_is_found_within_10_ms_and_its_uncertainty(rig, camera, latency_s):
    found = pooled_latency(filmed(rig, camera, latency_s))
    assert abs(found.latency_s - latency_s) <= min(0.01, found.uncertainty_s)


@pytest.mark.parametrize(
    ("rig", "camera"),
    [
        (Rig(5, fps=10, flicker=0.05), "away"),
        (Rig(6, fps=10, passer_by=True), "away"),
        (Rig(7, "gantry", "line", fps=10), "wrist"),
        (Rig(8, "planar-2", "circle", fps=10), "fixed"),
    ],
)
def test_motion_that_cannot_tell_gives_none(rig, camera):
    episodes = filmed(rig, camera, 0.1, episodes=2)
    assert pooled_latency(episodes) is None
    assert episode_latency(*episodes[0]) is None


@pytest.fixture(scope="module")
def one():
    return filmed(Rig(9, "planar-3", fps=15, seconds=14), "fixed", 0.12, episodes=1)[0]


def test_one_episode_tells_whatever_the_units_clock_or_stray_values(one):
    state = np.c_[one.state * [57.3, 1000, 1, 0.01], np.ones(len(one.state)), np.full(len(one.state), np.nan)]
    state[40, 1] = np.inf
    found = episode_latency(one.thumbnails, one.frame_ns + 17 * 10**17, state, one.step_ns + 17 * 10**17)
    assert abs(found.latency_s - 0.12) <= min(0.01, found.uncertainty_s)
    assert episode_latency(*one) == episode_latency(*one)


def test_many_joints_that_the_camera_does_not_see_hide_nothing(one):
    random, times_s = np.random.default_rng(0), one.step_ns[:, None] / 1e9
    unseen = sum(3 * np.sin(times_s * random.uniform(0.5, 4, 20) + random.uniform(0, 7, 20)) for _ in range(3))
    found = episode_latency(*one._replace(state=np.c_[unseen, one.state]))
    assert abs(found.latency_s - 0.12) <= min(0.02, found.uncertainty_s)


def test_a_frame_that_two_steps_share_counts_at_its_own_time(one):
    shown = np.arange(len(one.step_ns)) // 2 * 2
    found = episode_latency(one.thumbnails[shown], one.frame_ns[shown], one.state, one.step_ns)
    assert found.latency_s == pytest.approx(0.12, abs=0.01)


def test_a_picture_that_is_stamped_twice_counts_between_its_stamps(one):
    shown = np.arange(len(one.step_ns)) // 2 * 2
    found = episode_latency(*one._replace(thumbnails=one.thumbnails[shown]))
    assert found.latency_s == pytest.approx(0.12 + 0.5 / 15, abs=0.01)


def test_of_a_long_episode_only_the_liveliest_part_is_read(one):
    before = 50_000
    state = np.vstack([np.tile(one.state[0], (before, 1)), one.state])
    step_ns = np.round(np.arange(-before, len(one.state)) * 1e9 / 15).astype(np.int64)

    class Pictures:
        shape = (len(state), *one.thumbnails.shape[1:])

        def __getitem__(self, steps):
            assert steps.stop - steps.start < 500
            return one.thumbnails[np.maximum(np.arange(steps.start, steps.stop) - before, 0)]

    found = episode_latency(Pictures(), np.r_[step_ns[:before], one.frame_ns], state, step_ns)
    assert found.latency_s == pytest.approx(0.12, abs=0.01)


@pytest.mark.filterwarnings("error")
def test_nothing_to_go_on_gives_none_and_no_warning(one):
    noise = np.random.default_rng(0).normal(size=one.state.shape)
    for broken in (
        one._replace(thumbnails=np.zeros_like(one.thumbnails)),
        one._replace(thumbnails=one.thumbnails[:, :2]),
        one._replace(thumbnails=one.thumbnails[::-1]),
        one._replace(frame_ns=np.zeros_like(one.frame_ns)),
        one._replace(frame_ns=one.frame_ns + 700_000_000),
        one._replace(state=one.state[:, :0]),
        one._replace(state=one.state * 0),
        one._replace(state=one.state * np.nan),
        one._replace(state=noise * 1e300),
        one._replace(state=noise),
        Filmed(*(each[:1] for each in one)),
    ):
        assert episode_latency(*broken) is None
        assert pooled_latency([broken]) is None


def test_episodes_that_disagree_give_no_narrow_answer():
    rig = Rig(10, "planar-2", fps=10)
    found = pooled_latency([Filmed(*rig.episode(n, "fixed", each)) for n, each in enumerate((0, 0.05, 0.1))])
    assert found is None or found.uncertainty_s > 0.025


@pytest.mark.slow
def test_single_episodes_of_a_real_robot_agree_and_follow_a_planted_shift(recordings):
    folder, episodes = recordings / "lerobot-v21-g1", []
    for table in sorted(folder.glob("data/*/*.parquet")):
        state = np.array(pl.read_parquet(table)["observation.state"].to_list())
        with av.open(next(folder.glob(f"videos/*/*/{table.stem}.mp4"))) as video:
            glimpses = np.array([thumbnail(frame) for frame in video.decode(video=0)])
        step_ns = np.arange(len(state)) * 10**9 // 30
        episodes.append(Filmed(glimpses, step_ns, state, step_ns))
    assert len(episodes) == 3
    singles, pooled = [episode_latency(*each) for each in episodes], pooled_latency(episodes)
    assert all(singles)
    found = [each for each in [*singles, pooled, *(pooled_latency([each]) for each in episodes)] if each]
    assert all(abs(a.latency_s - b.latency_s) <= a.uncertainty_s + b.uncertainty_s for a in found for b in found)
    for shift_ms in (-200, 90):
        shifted = pooled_latency([each._replace(frame_ns=each.frame_ns + shift_ms * 10**6) for each in episodes])
        assert shifted.latency_s - pooled.latency_s == pytest.approx(shift_ms / 1000, abs=0.015)
