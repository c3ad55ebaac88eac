"""The layouts and options for each trainer, read with general libraries."""

import html
import io
import json
import re
from fractions import Fraction
from types import SimpleNamespace

import av
import h5py
import numpy as np
import pytest
from markdown_it import MarkdownIt
from PIL import Image
from scipy.spatial.transform import Rotation

import read_back
import rig
from bagmill.commands.lineage import trace_copy
from bagmill.errors import DatasetError, ProjectError
from bagmill.formats.steps import Steps
from bagmill.media.video import open_mp4
from bagmill.model.episode import Episode, EpisodeSchema, Feature
from bagmill.model.poses import POSE_NAMES
from bagmill.project.action_forms import ActionForm
from bagmill.project.datasets import Dataset
from bagmill.publish.actions import formed_part
from bagmill.publish.export_context import WorkerExportContext
from bagmill.run import Options, open_run
from bagmill.validation import parse
from lab import Lab
from trainers import DATASETS, OPENVLA, TASK, assert_openvla_actions, assert_true_pictures, trainers_lab


@pytest.fixture(scope="module")
def lab(tmp_path_factory):
    lab = trainers_lab(tmp_path_factory.mktemp("layouts"))
    report = lab.stages()
    assert report.ok, report.datasets
    lab.truth = [rows for rows, _ in read_back.hdf5(lab.latest() / "hdf5")]
    return lab


def test_robomimic_has_masks_and_next_observations(lab):
    with h5py.File(lab.latest("mimic") / "hdf5/dataset.hdf5") as file:
        masks = {name: each[:].tolist() for name, each in file["mask"].items() if len(each)}
        assert masks == {"train": [b"demo_0", b"demo_2"], "valid": [b"demo_1"], "better": [b"demo_0"]}
        for demo, rows in zip(file["data"].values(), lab.truth, strict=True):
            assert demo.attrs["final_is_repeated"]
            assert np.array_equal(demo["actions"], rows["action"])
            for key, ours in (("state", "state"), ("eef_pose", "observations/eef_pose"), ("top", "images/top")):
                assert np.array_equal(demo[f"obs/{key}"], rows[ours])
                assert np.array_equal(demo[f"next_obs/{key}"], [*rows[ours][1:], rows[ours][-1]])


def test_maniskill_lists_a_success_first_and_links_its_splits(lab):
    folder = lab.latest("skill") / "hdf5"
    for stem, expected in (("trajectory", [1, 0, 2]), ("splits/train", [2, 0]), ("splits/valid", [1])):
        assert [
            each["episode_id"] for each in json.loads((folder / f"{stem}.json").read_text())["episodes"]
        ] == expected
        assert (folder / f"{stem}.h5").samefile(folder / "trajectory.h5")
    with h5py.File(folder / "trajectory.h5") as file:
        assert np.array_equal(file["traj_2/obs/sensor_data/top/rgb"][:-1], lab.truth[2]["images/top"])
        assert np.array_equal(file["traj_2/obs/agent/qpos"][:-1], lab.truth[2]["state"])


@pytest.mark.parametrize(
    ("labels", "known"), [((None, None), []), (("yes", None), ["rewards"]), (("no", "yes"), ["rewards", "success"])]
)
def test_maniskill_holds_the_signals_that_labels_give(tmp_path, labels, known):
    lab = Lab(tmp_path, rig.profile((), fps=10), datasets={"all": {"formats": {"hdf5": {"layout": "maniskill"}}}})
    for number, success in enumerate(labels):
        lab.record(f"{number}.mcap", success and {"success": success}, seconds=1.2)
    assert lab.stages().ok
    with h5py.File(lab.latest() / "hdf5/trajectory.h5") as file:
        for group, success in zip(file.values(), labels, strict=True):
            assert [name for name in ("rewards", "success") if name in group] == known
            for name in known:
                assert group[name][:].tolist() == [0] * (len(group["actions"]) - 1) + [success == "yes"]


def test_with_valid_an_episode_with_masks_of_its_own_is_on_one_side(tmp_path):
    mimic = {"formats": {"hdf5": {"layout": "robomimic"}}}
    lab = Lab(tmp_path, rig.profile((), fps=10), datasets={"all": mimic, "parted": mimic | {"valid": 1e-9}})
    lab.record("0.mcap", seconds=1.2).with_suffix(".json").write_text('{"masks": ["better"]}')
    outcomes = lab.stages().datasets
    assert (outcomes["all"].held_out, outcomes["parted"].held_out) == (None, 0)
    for name, expected in ("all", ["better"]), ("parted", ["better", "train"]):
        with h5py.File(lab.latest(name) / "hdf5/dataset.hdf5") as file:
            assert [mask for mask, demos in file["mask"].items() if len(demos)] == expected


def test_a_rig_without_commands_gives_openvlas_numbers(tmp_path):
    profile = rig.profile((), fps=10, action={}, observations={"eef_pose": {"topic": "/tool_pose", "field": "pose"}})
    datasets = {
        "all": {"formats": ["rlds"], "actions": OPENVLA},
        "mimic": {"formats": {"hdf5": {"layout": "robomimic"}}},
    }
    lab = Lab(tmp_path, profile, datasets=datasets)
    lab.record("0.mcap", pose=True)
    assert "no action, but the robomimic layout needs one" in lab.stages().datasets["mimic"].reason
    [(rows, _)] = read_back.rlds(lab.latest() / "rlds")
    assert_openvla_actions(rows["action"], rows["step"] == rows["step"][-1])
    assert np.array_equal(rows["action"][:-1, 6], rows["state"][1:, 2] > 0.5)


def test_gr00t_can_slice_every_statistic_by_its_parts(lab):
    modality, statistics = (
        json.loads((lab.latest("skill") / f"lerobot/meta/{name}.json").read_text()) for name in ("modality", "stats")
    )
    assert modality["video"]["top"] == {"original_key": "observation.images.top"}
    for group, key in ("state", "observation.state"), ("action", "action"):
        part, true = modality[group]["gripper"], np.concatenate([rows[group][:, 2] for rows in lab.truth[::2]])
        # As GR00T's loader does it.
        found = {name: np.array(each)[np.arange(part["start"], part["end"])] for name, each in statistics[key].items()}
        for name, expected in ("mean", true.mean()), ("std", true.std()), ("q99", np.quantile(true, 0.99)):
            assert found[name] == pytest.approx([expected], abs=1e-6)


def test_statistics_are_of_the_formed_action(lab):
    found = json.loads((lab.latest("small") / "lerobot/meta/stats.json").read_text())["action"]
    assert np.allclose([found["min"], found["max"]], [[0] * 7, [0.1, 0, 0, 0, 0, 0.2, 1]], atol=1e-4)


@pytest.mark.parametrize("rate", [Fraction(30), Fraction(10), Fraction(2997, 100)])
def test_videos_have_the_time_base_of_those_that_lerobot_writes(tmp_path, rate):
    for file in open_mp4(tmp_path / "ours", rate), av.open(tmp_path / "theirs", "w", "mp4"):
        with file:
            stream = file.add_stream("libx264", rate=rate, width=16, height=16)
            file.mux(stream.encode(av.VideoFrame(16, 16, "yuv420p")) + stream.encode(None))
    with av.open(tmp_path / "ours") as ours, av.open(tmp_path / "theirs") as theirs:
        assert ours.streams.video[0].time_base == theirs.streams.video[0].time_base


def test_alohas_jpegs_hold_red_and_blue_swapped(lab):
    with h5py.File(lab.latest("packed") / "hdf5/episode_0.hdf5") as file:
        assert file.attrs["compress"]
        rows = zip(file["observations/images/wrist"], file["compress_len"][1], strict=True)
        pictures = np.array([Image.open(io.BytesIO(row[: int(length)].tobytes())) for row, length in rows])
    assert_true_pictures(pictures[..., ::-1], lab.truth[0]["state"])


def test_packing_joins_the_very_same_frames(lab):
    def frames(name):
        for path in sorted(lab.latest(name).glob("lerobot/videos/*.top/*/*.mp4")):
            with av.open(path) as video:
                yield [each.to_ndarray() for each in video.decode(video=0)]

    [packed] = frames("packed")
    assert np.array_equal(packed, np.concatenate(list(frames("all"))))


def test_users_text_stays_text_in_the_card(lab):
    card = (lab.latest("skill") / "lerobot/README.md").read_text()
    page = MarkdownIt("commonmark").enable("table").render(card.partition("\n---\n")[2])
    cells = re.findall(r"<td><code>(.*)</code></td>", page)
    assert set(map(html.unescape, cells[:2])) == {"push", " ".join(TASK.split())}
    assert "<b>" not in page


def test_a_dataset_chooses_its_cameras_size_and_actions(lab):
    for name, episodes in read_back.every_format(lab.latest("small")).items():
        rows, facts = episodes[0]
        assert [key for key in rows if "wrist" in key] == [], name
        assert rows["images/top"].shape[1:] == (48, 48, 3)
        assert rows["images/top"][:, :4].max() < 12, "it is padded, not stretched"
        assert np.allclose(rows["images/top"][:, 36, 10], (220, 20, 20), atol=12)
        matrix = json.loads(facts["calibration"])["cameras"]["top"]["intrinsics"]["K"]
        assert matrix == [[40, 0, 23.5], [0, 40, 23.5], [0, 0, 1]]
        assert_openvla_actions(rows["action"], rows["step"] == rows["step"][-1])
        assert json.loads(facts["action_convention"])["arm"]["rotation"] == "rpy"
    for episodes in read_back.every_format(lab.latest("numbers")).values():
        assert [key for key in episodes[0][0] if "top" in key] == []


def test_every_layout_can_be_traced(lab):
    paths = [lab.latest(name) / each for name, dataset in DATASETS.items() for each in dataset["formats"]]
    for path in (*paths, lab.latest("mimic") / "hdf5/dataset.hdf5", lab.latest("skill") / "hdf5/trajectory.h5"):
        held = lab.episodes()["episode_id"].to_list()[:: 2 if path == lab.latest("skill") / "lerobot" else 1]
        assert [each["episode_id"] for each in trace_copy(path)["episodes"]] == held


def test_after_gc_a_new_label_reads_no_picture(lab, monkeypatch):
    lab.mill.gc()
    monkeypatch.setattr("bagmill.convert.stored_episodes.StoredPiece.frames", None)
    (lab.source / "2.json").write_text(json.dumps({"task": TASK, "success": True, "masks": ["train"], "scene": "new"}))
    report = lab.stages()
    assert {each.status for each in report.datasets.values()} == {"published"}, report.datasets


def test_the_disk_estimate_covers_each_layout(lab):
    unmade = {name: dataset | {"size": [960, 640], "cameras": ["top"]} for name, dataset in DATASETS.items()}
    settings, lab.settings = lab.settings, lab.settings | {"datasets": unmade}
    with open_run(lab.mill.settings, Options()) as run:
        for plan in (export.plan for export in run.exports):
            context = WorkerExportContext(run.store, run.workers, run.progress, plan.name)
            for name in plan.settings.formats:
                assert run.project.formats[name].writer().estimate_bytes(plan.selection, context) > 300_000, (
                    plan.name,
                    name,
                )
    lab.settings = settings


RANDOM = np.random.default_rng(0)
POSES = np.c_[RANDOM.normal(size=(5, 3)), Rotation.from_rotvec(RANDOM.normal(size=(5, 3))).as_quat()]
JOINTS = np.array([[3.1, 0], [-3.1, 1], [-3.0, 3], [-3.0, 6]])
LAYOUT = EpisodeSchema(
    Fraction(10),
    (
        Feature("state.arm", "float64", ("a", "b")),
        Feature("action.arm", "float64", ("a", "b")),
        Feature("observations.eef", "float64", POSE_NAMES),
    ),
    (),
    is_stepped=True,
)
EPISODE = Episode(
    np.arange(4),
    {"state.arm": JOINTS, "action.arm": JOINTS + 0.01, "observations.eef": POSES[:4]},
    dict.fromkeys(LAYOUT.signals, np.arange(4)),
    {},
    {"observations.eef": POSES[4]},
)


def formed(**form):
    return formed_part("arm", ActionForm(**form), LAYOUT).values(EPISODE)


def from_columns(numbers):
    first, second = numbers[:, :3], numbers[:, 3:]
    return Rotation.from_matrix(np.stack([first, second, np.cross(first, second)], axis=2))


@pytest.mark.parametrize(
    ("form", "read"),
    [
        ("rpy", lambda numbers: Rotation.from_euler("ZYX", numbers[:, ::-1])),
        ("axis_angle", Rotation.from_rotvec),
        ("quaternion", Rotation.from_quat),
        ("6d", from_columns),
        ("6d_rows", lambda numbers: from_columns(numbers).inv()),
    ],
)
def test_a_pose_action_leads_to_the_next_pose(form, read):
    here, turned = POSES[:4, :3], Rotation.from_quat(POSES[:4, 3:])
    base, tool = (formed(delta="eef", frame=frame, rotation=form) for frame in ("base", "tool"))
    absolute = formed(pose="eef", rotation=form)
    for position, turn in (
        (here + base[:, :3], read(base[:, 3:]) * turned),
        (here + turned.apply(tool[:, :3]), turned * read(tool[:, 3:])),
        (absolute[:, :3], read(absolute[:, 3:])),
    ):
        assert np.allclose(position, POSES[1:, :3])
        assert np.allclose(turn.as_matrix(), Rotation.from_quat(POSES[1:, 3:]).as_matrix())


def test_joint_deltas_go_the_short_way():
    assert np.allclose(formed(delta="arm"), [[2 * np.pi - 6.2, 1], [0.1, 2], [0, 3], [0, 0]])
    assert np.allclose(formed(delta="arm", target="command"), 0.01)


def test_steps_that_came_as_steps_keep_their_dtype_and_final_observation():
    steps = Steps.of(
        SimpleNamespace(content=SimpleNamespace(episode=lambda: EPISODE), row={"success": None}, instruction=""), LAYOUT
    )
    assert np.array_equal(steps.observed["observations.eef"], POSES)
    assert np.array_equal(steps.vectors["action"], JOINTS + 0.01)


@pytest.mark.parametrize(
    ("form", "message"),
    [
        ({"delta": "eff"}, "Did you mean 'eef'"),
        ({"delta": "arm", "rotation": "rpy"}, "needs a pose, but state.arm has the values a, b"),
        ({"delta": "eef", "target": "command"}, "subtracts observations.eef"),
    ],
)
def test_an_action_that_the_episodes_cannot_give_is_explained(form, message):
    with pytest.raises(DatasetError, match=message):
        formed(**form)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("  hdf5:\n    pack: true", "The options of hdf5 are depth, layout, images"),
        ("  rlds:\n    layout: maniskill", "rlds has open_x, robomimic"),
        ("  lerobot:\n    {version: v2.1, pack: true}", "only `version: v3.0` has this"),
        ("  rlds:\n    {layout: robomimic, dtypes: float32}", "only `layout: open_x` has this"),
        ("  hdf5:\n    {layout: robomimic, images: jpeg}", "only `layout: aloha` has this"),
        ("  - hdf5\nactions: {arm: {threshold: 1, frame: tool}}", "`frame` does not go with `threshold`"),
    ],
)
def test_an_option_out_of_place_is_an_error_with_its_line(text, message):
    with pytest.raises(ProjectError, match=rf"file.*3.*{message}"):
        parse(Dataset, f"formats:\n{text}".encode(), "file")
