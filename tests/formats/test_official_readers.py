"""The libraries that users train with read our sets, from a copy moved away from the store."""

import json

import h5py
import numpy as np
import pytest

import read_back
import rig
from annotated import in_hdf5, listed
from bagmill.formats.lerobot import export as lerobot_export
from depth_rig import depth_lab, true_depth
from lab import Lab, age
from official import lerobot_train, moved, read_with
from stored import drafted

pytestmark = pytest.mark.readers


@pytest.fixture(scope="module")
def demo(published_demo):
    return published_demo


@pytest.fixture(scope="module")
def awkward(tmp_path_factory):
    """Known signals at 29.97 fps, an odd size, integer and boolean observations, several shards and unknown labels."""
    folder = tmp_path_factory.mktemp("awkward")
    observed = {name: {"topic": "/status", "field": name} for name in ("mode", "contact")}
    lab = Lab(folder / "project", rig.profile(("top", "wrist"), fps=29.97, observations=observed))
    lab.profile["annotations"] = {
        "subtask": {"topic": "/status", "field": "mode", "texts": {3: "reach"}},
        "action_mode": {"topic": "/status", "field": "mode"},
        "intervention": {"topic": "/status", "field": "contact"},
    }
    lab.profile["cameras"]["wrist"]["size"] = [99, 66]
    for number, labels in enumerate([None, None, {"task": "push", "success": "true", "objects": "block"}]):
        recorder = rig.Rig(
            start_ns=rig.MARCH + number * rig.DAY, cameras=("top", "wrist"), camera_hz=29.97, seconds=1.5
        )
        recorder.encoding = ["jpeg", "bgr8", "png"][number]
        status = [
            rig.Sent("/status", "vendor/msg/Status", recorder.ns(k / 20), {"mode": k, "contact": k > 9})
            for k in range(31)
        ]
        rig.write(lab.source / f"{number}.mcap", recorder.messages() + status, metadata=labels)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(lerobot_export, "SHARD_EPISODES", 2)
        assert lab.run().ok
    return moved(lab.latest(), lab.root, folder / "copy")


@pytest.mark.parametrize("name", ["lerobot_v3", "rlds"])
@pytest.mark.parametrize(("which", "stride"), [("demo", 5), ("awkward", 1)])
def test_the_official_reader_returns_the_rows_of_the_hdf5(request, name, which, stride):
    version = request.getfixturevalue(which)
    folder = version / "lerobot" if name == "lerobot_v3" else next(version.glob("rlds/*/1.0.0"))
    found, summary = read_with(name, folder, stride)
    episodes = read_back.hdf5(version / "hdf5")
    assert (summary["episodes"], summary["steps"]) == (len(episodes), sum(len(rows["step"]) for rows, _ in episodes))

    def key_of(ours):
        group, _, rest = ours.partition("/")
        if ours in ("state", "action") or group == "images":
            return ours
        if name == "rlds":
            return "extra/" + {
                "observations": f"observation/{rest}",
                "stamps": f"source_ns/{rest.replace('.', '/')}",
            }.get(group, ours)
        keys = {"observations": f"observation.{rest}", "stamps": f"source.{rest}_ns", "reward": "next.reward"}
        return "extra/" + keys.get(group, f"source.{ours}")

    for ours in episodes[0][0]:
        expected = np.concatenate([rows[ours][::stride] for rows, _ in episodes])
        theirs = found[key_of(ours)].reshape(expected.shape)
        if not ours.startswith("images/"):
            assert np.array_equal(theirs, expected), ours
            continue
        assert abs(theirs.astype(int) - expected).mean(axis=(1, 2, 3)).max() < 3, ours
        if which == "awkward":
            assert list(map(rig.time_shown, theirs)) == list(map(rig.time_shown, expected))
            assert np.allclose(theirs[:, -6, 20], (220, 20, 20), atol=6), "red stays red"
    if which == "awkward":
        held = [in_hdf5(version / f"hdf5/episode_{index}.hdf5") for index in range(len(episodes))]
        keys = {"intervention": "intervention", "action_mode": "annotations.action_mode"}
        for ours, key in (keys if name == "lerobot_v3" else {ours: ours for ours in held[0]}).items():
            assert listed(found[f"extra/{key}"]) == [value for episode in held for value in episode[ours]]
    facts = [episodes[index][1] for index in found["episode_index"]]
    assert found["task"].tolist() == [each.get("instruction", each.get("task", "")) for each in facts]
    ids = found["extra/source.episode_id" if name == "lerobot_v3" else "extra/episode/episode_metadata/episode_id"]
    assert ids.tolist() == [each["episode_id"] for each in facts]


@pytest.mark.parametrize("name", ["lerobot_v3", "rlds"])
def test_the_official_reader_returns_exact_depth(tmp_path, name):
    lab = depth_lab(tmp_path / "project")
    assert lab.stages().ok
    version = moved(lab.latest(), lab.root, tmp_path / "copy")
    folder = version / "lerobot" if name == "lerobot_v3" else next(version.glob("rlds/*/1.0.0"))
    found, summary = read_with(name, folder)
    stamps = found["extra/source.depth.top_ns" if name == "lerobot_v3" else "extra/source_ns/depth/top"]
    assert (summary["episodes"], summary["cameras"]) == (2, ["top"])
    assert np.array_equal(found["depth/top_depth"], true_depth(stamps))


@pytest.fixture(scope="module")
def imported(tmp_path_factory):
    """A drafted set with a float64 state and action, and observations of booleans, integers and a UTM position."""
    folder, t = tmp_path_factory.mktemp("imported"), np.arange(20)[:, None] / 10
    (folder / "arm").mkdir()
    for number in range(2):
        with h5py.File(path := folder / f"arm/episode_{number}.hdf5", "w") as file:
            joints = np.sin(t + number + np.arange(3))
            file.update({"observations/qpos": joints, "action": joints + 0.01, "observations/north": 5.4e6 + t})
            file.update({"observations/contact": t > 1, "observations/mode": (t > 1).astype(int)})
            file["observations/images/top"] = [rig.picture_at(time) for time in t[:, 0] + number]
            file.attrs["fps"] = 10
        age(path)
    lab = drafted(folder, ["lerobot"])
    assert lab.stages().ok
    features = json.loads((lab.latest() / "lerobot/meta/info.json").read_text())["features"]
    assert [features[f"observation.{key}"]["dtype"] for key in ("contact", "north")] == ["float32", "float64"]
    return lab.latest()


@pytest.mark.parametrize("which", ["demo", "awkward", "imported"])
def test_lerobot_trains_on_it(request, tmp_path, which):
    assert "step:2 " in lerobot_train(request.getfixturevalue(which) / "lerobot", tmp_path)


@pytest.mark.parametrize(("name", "layout"), [("lerobot_v3", "v3.0"), ("lerobot_v21", "v2.1")])
def test_the_official_reader_returns_av1_of_an_odd_size_that_was_joined(tmp_path, monkeypatch, name, layout):
    monkeypatch.setattr("bagmill.convert.encoding.SEGMENT_STEPS", 20)
    lab = Lab(tmp_path / "project")
    options = {"version": layout, "video": {"codec": "av1", "gop": 7}} | ({"pack": True} if layout == "v3.0" else {})
    lab.dataset["formats"] = {"hdf5": {}, "lerobot": options}
    for number in range(2):
        lab.record(f"{number}.mcap", seconds=1.5, size=(97, 65))
    assert lab.stages().ok
    version = moved(lab.latest(), lab.root, tmp_path / "copy")
    assert len(list(version.rglob("*.mp4"))) == (1 if layout == "v3.0" else 2)
    theirs = read_with(name, version / "lerobot")[0]["images/top"]
    expected = np.concatenate([rows["images/top"] for rows, _ in read_back.hdf5(version / "hdf5")])
    assert theirs.shape == expected.shape
    assert list(map(rig.time_shown, theirs)) == list(map(rig.time_shown, expected))
    assert np.allclose(theirs[:, 58, 20], (220, 20, 20), atol=12), "red stays red"
