"""The example check, column and picture plug-ins reach the catalog, lineage, every export and the viewer."""

import base64
import io
import json
import re
import shutil
import struct

import av
import dagster as dg
import h5py
import numpy as np
import pytest
from PIL import Image

import footage
import read_back
import rig
import stored
import viewing
from checkout import CHECKOUT
from lab import Lab

FILES = ["too_fast.py", "speed.py", "blank_region.py"]


def with_examples(lab):
    for name in FILES:
        shutil.copy(CHECKOUT / "examples/plugins" / name, lab.root)
    lab.settings["plugins"] = FILES
    lab.profile["observations"] = {"speed": {"plugin": "speed"}}
    lab.profile["cameras"]["top"]["plugin"] = "blank_region"
    return lab


def is_blanked(pictures):
    """Whether the top right quarter is grey, apart from its edges. No test picture is grey there."""
    pictures = np.asarray(pictures, int)
    height, width = pictures.shape[-3:-1]
    region = pictures[..., height // 8 : height * 3 // 8, width * 5 // 8 : width * 7 // 8, :]
    return bool(abs(region - 128).max() < 16)


def decoded(file):
    return np.asarray(Image.open(io.BytesIO(file)).convert("RGB"))


def tiles(file):
    return np.array(np.split(decoded(file), 6, axis=1))


@pytest.fixture(scope="module")
def lab(tmp_path_factory):
    """j2 is sin(2t), so its top speed is 2. In `fast` the robot's clock runs at 0.8, which makes that 2.5."""
    lab = with_examples(Lab(tmp_path_factory.mktemp("examples"), rig.profile(("top", "side"))))
    lab.settings["checks"] = {"too_fast": 2.2}
    lab.settings["datasets"]["lenient"] = {"formats": ["hdf5"], "allow": "too_fast"}
    lab.record("calm.mcap")
    clocks = dict.fromkeys(("robot_clock", "camera_clock", "log_clock"), lambda t: 0.8 * t)
    lab.record("fast.mcap", **clocks)
    lab.output = lab.command("run").stdout
    lab.calm, lab.fast = lab.episodes().sort("capture_name").to_dicts()
    return lab


def true_speeds(lab, row):
    times = viewing.true_times(lab, row["episode_id"])
    positions = np.column_stack(list(rig.joints_at(times).values()))
    return np.vstack([np.zeros(3), np.diff(positions, axis=0) * 30])


def test_the_check_is_a_column_and_a_flag_that_keeps_out_unless_it_is_allowed(lab):
    assert (lab.calm["too_fast"], lab.fast["too_fast"]) == pytest.approx((2, 2.5), abs=0.02)
    assert lab.mill.episodes("too_fast > 2.3")["capture_name"].to_list() == ["fast.mcap"]
    [finding] = (finding for finding in lab.fast["findings"] if finding["flag"] == "too_fast")
    assert re.fullmatch(r"too_fast is 2\.\d+, which is above the threshold of 2\.2\.", finding["detail"])
    assert "too_fast" not in lab.calm["flags"]
    assert finding["detail"] in " ".join(lab.output.split())
    assert lab.manifest()["capture_name"].to_list() == ["calm.mcap"]
    assert "too_fast" in read_back.hdf5(lab.latest("lenient") / "hdf5")[1][1]["flags"]


def test_every_export_has_the_column_the_changed_pictures_and_the_lineage(lab):
    for name, [(steps, facts)] in read_back.every_format(lab.latest()).items():
        assert steps["observations/speed"] == pytest.approx(true_speeds(lab, lab.calm), abs=0.01), name
        assert is_blanked(steps["images/top"]), name
        assert abs(steps["images/top"][:, 56, 20].astype(int) - (220, 20, 20)).max() < 30, name
        assert not is_blanked(steps["images/side"]), name
        assert re.search(r"\+speed\.v1\.\w{8}\+blank_region\.v1\.\w{8}$", facts["converter_version"]), name
        described = json.loads(next((lab.latest() / name).rglob("bagmill.json")).read_text())
        assert described["plugins"] == sorted(lab.calm["plugins"].split(", ")), name


def test_lineage_names_each_plugin_and_the_store_keeps_its_code(lab):
    assert re.fullmatch(r"speed\.v1\.\w+, blank_region\.v1\.\w+, too_fast\.v1\.\w+", lab.calm["plugins"])
    for target in (lab.calm["episode_id"], "all", str(lab.latest() / "rlds")):
        lineage = str(lab.mill.lineage(target)["plugins"])
        assert all(plugin in lineage for plugin in lab.calm["plugins"].split(", ")), target
    kept = {path.read_bytes() for path in (lab.store / "records/files").iterdir()}
    assert kept == {(lab.root / name).read_bytes() for name in FILES}


def test_an_opened_episode_and_dagsters_contact_sheet_have_them(lab):
    episode = lab.mill.episode(lab.calm["episode_id"])
    assert episode.values["observations.speed"] == pytest.approx(true_speeds(lab, lab.calm), abs=0.01)
    assert episode.names["observations.speed"] == ["speed_0", "speed_1", "speed_2"]
    assert is_blanked(episode.frames("top")[:])
    assert is_blanked(decoded(episode.frames("top").jpeg(3)))
    with dg.DagsterInstance.from_config(str(lab.store / "dagster")) as instance:
        [record, _] = instance.fetch_materializations(dg.AssetKey("capture"), limit=9).records
    sheets = re.findall(r"base64,([^)]+)", record.asset_materialization.metadata["contact sheet"].value)
    assert [is_blanked(tiles(base64.b64decode(sheet))) for sheet in sheets] == [True, False]


def test_the_viewer_has_them_and_sees_an_edit(lab):
    def picture():
        content = server.ask(f"/api/{address}/pictures", source="cameras.top", start=5).content
        return decoded(content[4 : 4 + struct.unpack("<I", content[:4])[0]])

    address, file = f"episodes/{lab.calm['episode_id']}", lab.root / "blank_region.py"
    with viewing.serving(lab.root) as server:
        assert "too_fast" in server.json("overview")["kept_out"]
        assert [row["capture_name"] for row in server.json("episodes", flag="too_fast")["rows"]] == ["fast.mcap"]
        assert server.json("episodes", where="too_fast < 2.3")["matches"] == 1
        page = server.json(address)
        assert (list(page["others"]), page["row"]["plugins"]) == (["observations.speed"], lab.calm["plugins"])
        numbers = np.frombuffer(server.ask(f"/api/{address}/numbers", of="observations.speed").content)
        assert np.transpose(numbers.reshape(3, -1)) == pytest.approx(true_speeds(lab, lab.calm), abs=0.01)
        assert is_blanked(picture())
        assert is_blanked(tiles(server.ask(f"/api/{address}/strip").content))
        original = file.read_text()
        try:
            file.write_text(original.replace("0.5, 0.0, 1.0, 0.5", "0, 0, 1, 1"))
            assert abs(picture().astype(int) - 128).max() < 4
            assert server.ask(f"/api/{address}/strip").status == 204
        finally:
            file.write_text(original)


def every_picture(version):
    """By file and array, every colour picture of a version's HDF5 files, RLDS records and videos."""
    pictures = {}
    for path in version.rglob("*"):
        if path.suffix in (".hdf5", ".h5"):
            with h5py.File(path) as file:
                names = []
                file.visit(names.append)
                for name, array in ((name, file[name]) for name in names if isinstance(file[name], h5py.Dataset)):
                    if array.dtype == np.uint8 and array.ndim in (2, 4):
                        pictures[path, name] = array[:] if array.ndim == 4 else [decoded(row) for row in array[:]]
        elif ".tfrecord-" in path.name:
            for record in read_back.records(path):
                for name, values in record.items():
                    if isinstance(values[0], bytes) and values[0][:2] in (b"\xff\xd8", b"\x89P"):
                        pictures[path, name] = [decoded(value) for value in values]
        elif path.suffix == ".mp4":
            with av.open(path) as video:
                pictures[path, ""] = [frame.to_ndarray(format="rgb24") for frame in video.decode(video=0)]
    return pictures


def jpeg_bag(root):
    lab = Lab(root)
    lab.record("a.mcap", seconds=1.2)
    return lab


def video_bag(root):
    lab = Lab(root)
    footage.record(lab.source / "a.mcap", footage.video(footage.packets("h264"), "h264"))
    return lab


def set_with_final_observations(root):
    profile = {
        "fps": 20,
        "state": {"arm": {"topic": "/obs/robot0_joint_pos", "field": "data[0:2]"}},
        "action": {"arm": {"topic": "/actions", "field": "data[0:2]"}},
        "cameras": {"top": {"topic": "/obs/agentview_image"}},
    }
    lab = Lab(root, profile, settle_s=0)
    stored.add_robomimic(lab.source / "lift.hdf5", [24])
    return lab


@pytest.mark.parametrize(
    "make",
    [jpeg_bag, *(pytest.param(make, marks=pytest.mark.slow) for make in (video_bag, set_with_final_observations))],
)
def test_no_recorded_pixel_gets_past_a_plugin_that_is_added_after_a_run(tmp_path, make):
    lab = make(tmp_path)
    lab.settings["datasets"] = {
        "jpeg": {"formats": {"hdf5": {"images": "jpeg"}, "rlds": {}, "lerobot": {"pack": True}}},
        "robomimic": {"formats": {"hdf5": {"layout": "robomimic"}, "rlds": {"layout": "robomimic"}}},
        "maniskill": {"formats": {"hdf5": {"layout": "maniskill"}, "lerobot": {"version": "v2.1"}}},
        "small": {
            "formats": ["hdf5", "rlds", "lerobot"],
            "size": [48, 32] if make is not set_with_final_observations else [32, 24],
        },
    }
    assert lab.stages().ok
    before = {name: every_picture(lab.latest(name)) for name in lab.settings["datasets"]}
    with_examples(lab)
    lab.settings["checks"] = {"too_fast": 1000}
    [episode_id] = lab.episodes()["episode_id"]
    assert is_blanked(lab.mill.episode(episode_id).frames("top")[:])
    assert lab.mill.episode(episode_id).strip() is None
    assert lab.stages().ok
    for name, recorded in before.items():
        changed = every_picture(lab.latest(name))
        assert len(changed) == len(recorded) >= len(lab.settings["datasets"][name]["formats"])
        assert not any(map(is_blanked, recorded.values()))
        assert [place for place, pictures in changed.items() if not is_blanked(pictures)] == []
        lab.settings["datasets"][name]["keep"] = 1
    lab.mill.gc()
    assert all(is_blanked(tiles(strip.read_bytes())) for strip in lab.store.rglob("*.jpg"))
    in_store = every_picture(lab.store / "derived") | every_picture(lab.store / "datasets")
    assert [place for place, pictures in in_store.items() if not is_blanked(pictures)] == []


@pytest.mark.slow
def test_dask_workers_run_them_without_the_files(tmp_path):
    from dask_cluster import DaskCluster, published

    labs = [with_examples(Lab(tmp_path / name, checks={"too_fast": 3})) for name in ("local", "dask")]
    with DaskCluster(tmp_path / "cluster") as cluster:
        cluster.add_workers(1)
        labs[1].settings["workers"] = {"dask": cluster.address}
        for lab in labs:
            lab.record("a.mcap")
            project = lab.mill.settings()
            for name in FILES:
                (lab.root / name).unlink()
            assert lab.run_stages(type("Loaded", (), {"settings": lambda project=project: project})).ok
    assert published(labs[1]) == published(labs[0])
    assert is_blanked(read_back.hdf5(labs[1].latest() / "hdf5")[0][0]["images/top"])
    assert labs[1].episodes()["too_fast"][0] == pytest.approx(2, abs=0.02)
