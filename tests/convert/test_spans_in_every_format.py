"""After any history of span labels and rates, each format holds the steps and annotations that were meant."""

from itertools import pairwise

import h5py
import numpy as np
import pyarrow.parquet as pq
import pytest

import read_back
import rig
from bagmill.errors import LabelError
from lab import Lab

SECONDS, TICKS = 12, 10  # spans begin and end on tenths of a second, which are steps at every rate here


class Truth:
    """The same history, kept as a plain list of what was said about which tenths of true time."""

    def __init__(self):
        self.said = {}

    def painted(self, name, none):
        values = [none] * (SECONDS * TICKS + 1)
        for said, value, start, end in self.said.values():
            if said == name:
                values[start:end] = [none if value is None else value] * (end - start)
        return np.array(values)


def annotations_of(version):
    """By format, each episode's `phase` and `intervention`."""
    files = sorted((version / "hdf5").glob("*.hdf5"), key=lambda path: int(path.stem.rpartition("_")[2]))
    frames = pq.read_table(version / "lerobot/data").to_pydict()
    numbers = np.array(frames["episode_index"])
    return {
        "hdf5": [
            (file["annotations/phase"].asstr()[:], file["annotations/intervention"][:])
            for file in map(h5py.File, files)
        ],
        "lerobot": [
            (np.array(frames["phase"])[numbers == number], np.array(frames["intervention"])[numbers == number])
            for number in range(len(files))
        ],
        "rlds": [
            ([text.decode() for text in facts["record"]["steps/phase"]], facts["record"]["steps/intervention"])
            for _, facts in read_back.rlds(version / "rlds")
        ],
    }


@pytest.mark.parametrize(
    "seed", [pytest.param(0, marks=pytest.mark.slow), *(pytest.param(n, marks=pytest.mark.soak) for n in (1, 2))]
)
def test_spans_fall_on_the_right_steps(tmp_path, seed):
    random, lab, truth = np.random.default_rng(seed), Lab(tmp_path, rig.profile(fps=10)), Truth()
    lab.record("a.mcap", seconds=SECONDS, robot_clock=lambda t: t - 900, camera_clock=lambda t: t - 900)
    lab.stages()
    first = lab.episodes()["episode_id"][0]
    began = lab.mill.episode(first).state[0, 0] / rig.RAMP

    def say(episode, name, value, start, end):
        offset = round((lab.mill.episode(episode).state[0, 0] / rig.RAMP - began) * TICKS)
        times = {"at_s": start / TICKS} if name == "split" else {"from_s": start / TICKS, "to_s": end / TICKS}
        try:
            done = lab.mill.label(episode, {name: value} | times)
        except LabelError:
            return
        truth.said[done.change] = name, value, offset + start, offset + end

    say(first, "phase", "reach", 0, SECONDS * TICKS), say(first, "intervention", True, 0, SECONDS * TICKS)
    for _ in range(3):
        for name in random.permutation(["cut", "split", "phase", "phase", "intervention"]).tolist():
            episode, duration_s = lab.episodes()["episode_id", "duration_s"].row(random.integers(len(lab.episodes())))
            start = int(random.integers(int(duration_s * TICKS) - 2))
            end = min(start + int(random.integers(1, 15)), int(duration_s * TICKS) - 1)
            say(
                episode,
                name,
                random.choice(["grasp", "lift", None]) if name == "phase" else name != "intervention",
                start,
                end,
            )
        if random.random() < 0.5:
            lab.mill.undo_label(change := random.choice(list(truth.said)[2:]))
            del truth.said[change]
        lab.profile["fps"] = int(random.choice([10, 20, 30]))
        assert lab.stages().ok
        formats, annotations, held = read_back.every_format(lab.latest()), annotations_of(lab.latest()), set()
        splits = {start for name, _, start, _ in truth.said.values() if name == "split"}
        for name, episodes in formats.items():
            for (rows, _), (phases, interventions) in zip(episodes, annotations[name], strict=True):
                times = rows["state"][:, 0] / rig.RAMP
                ticks = np.floor((times - began) * TICKS + 0.01).astype(int)
                assert np.diff(times) == pytest.approx(1 / lab.profile["fps"], abs=1e-3)
                assert [rig.time_shown(picture) for picture in rows["images/top"]] == pytest.approx(times, abs=0.018)
                assert not truth.painted("cut", False)[ticks].any()
                assert not [split for split in splits if ticks[0] < split <= ticks[-1]]
                assert list(phases) == truth.painted("phase", "")[ticks].tolist()
                assert list(map(bool, interventions)) == truth.painted("intervention", False)[ticks].tolist()
                held |= set(ticks.tolist())
        # What is neither cut nor published lies in stretches too short for an episode.
        is_lost = [tick not in held and not cut for tick, cut in enumerate(truth.painted("cut", False))]
        edges = sorted({0, len(is_lost), *splits, *(np.flatnonzero(np.diff(is_lost)) + 1).tolist()})
        assert not [start for start, end in pairwise(edges) if is_lost[start] and end - start > TICKS]
