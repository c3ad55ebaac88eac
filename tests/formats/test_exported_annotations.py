"""Annotations in each format and layout, in a dataset whose episodes have different ones, and in StepDataset."""

import json
import pickle

import numpy as np
import pyarrow.parquet as pq
import pytest

import rig
from annotated import STEPS, in_hdf5, in_lerobot, in_rlds, listed, runs, write_episodes
from bagmill.formats.lerobot import language
from bagmill.model.language import PERSISTENT, STYLES
from bagmill.training import StepDataset, TrainingError
from depth_rig import depth_lab
from lab import FORMATS, Lab
from stored import drafted

FIRST = {
    "subtask": runs(("", 2), ("reach", 3), ("", 2), ("grasp «it»", 5)),
    "intervention": runs((False, 4), (True, 3), (False, 5)),
    "idle": runs((True, 2), (False, 10)),
    "instruction": runs(("task 0", 8), ("wipe", 4)),
    "interjection": runs(("", 5), ("stop", 1), ("", 6)),
    "action_source": runs(("policy", 6), ("person", 6)),
}
SECOND = {"effort": [np.nan, *(2.0**30 + step for step in range(1, STEPS))]}
NONE = {name: [False if name in ("intervention", "idle") else ""] * STEPS for name in FIRST}
EXPECTED = [
    FIRST | {"effort": [None] * STEPS},
    NONE | {"effort": listed(SECOND["effort"]), "instruction": ["task 1"] * STEPS},
]
LAYOUTS = {
    "robomimic": {"hdf5": {"layout": "robomimic"}, "rlds": {"layout": "robomimic"}, "lerobot": {"version": "v2.1"}},
    "maniskill": {"hdf5": {"layout": "maniskill"}, "said": {}},
}
PLUGIN = """
import json
from bagmill import plugins

@plugins.format("said", version=1)
def said(episodes, folder):
    lists = [{name: values.tolist() for name, values in episode.annotations.items()} for episode in episodes]
    (folder / "all.json").write_text(json.dumps(lists).replace("NaN", "null"))
"""


@pytest.fixture(scope="module")
def lab(tmp_path_factory):
    root = tmp_path_factory.mktemp("annotated")
    write_episodes(root / "arm", [FIRST, SECOND])
    lab = drafted(root, FORMATS)
    (root / "plugin.py").write_text(PLUGIN)
    lab.settings["plugins"] = ["plugin.py"]
    lab.settings["datasets"] |= {name: {"formats": formats} for name, formats in LAYOUTS.items()}
    assert lab.stages().ok
    return lab


@pytest.mark.parametrize("episode", [0, 1])
def test_every_hdf5_layout_has_the_annotations_of_all_episodes(lab, episode):
    assert in_hdf5(lab.latest() / f"hdf5/episode_{episode}.hdf5") == EXPECTED[episode]
    assert in_hdf5(lab.latest("robomimic") / "hdf5/dataset.hdf5", f"data/demo_{episode}") == EXPECTED[episode]
    assert in_hdf5(lab.latest("maniskill") / "hdf5/trajectory.h5", f"traj_{episode}") == EXPECTED[episode]


@pytest.mark.parametrize("dataset", ["all", "robomimic"])
def test_rlds_has_them_in_its_steps_and_the_task_as_its_instruction(lab, dataset):
    for episode, expected in enumerate(EXPECTED):
        for name, values in expected.items():
            held = in_rlds(lab.latest(dataset) / "rlds", name.replace("instruction", "language_instruction"), episode)
            held = listed(np.frombuffer(b"".join(held)) if name == "effort" else held)
            assert (held[:STEPS], len(held)) == (values, STEPS + (dataset == "robomimic"))


def test_lerobot_has_plain_columns_language_rows_and_a_task_for_each_step(lab):
    columns, folder = in_lerobot(lab.latest() / "lerobot"), lab.latest() / "lerobot"
    assert columns["intervention"] == FIRST["intervention"] + NONE["intervention"]
    assert columns["annotations.action_source"][:STEPS] == FIRST["action_source"], "lerobot would take it for an action"
    assert not {"subtask", "instruction", "action_source"} & columns.keys()
    assert pq.read_table(folder / "meta/tasks.parquet")["task"].to_pylist() == ["task 0", "wipe", "task 1"]
    assert columns["task_index"] == runs((0, 8), (1, 4), (2, STEPS))
    [episodes] = folder.glob("meta/episodes/*/*")
    assert pq.read_table(episodes)["tasks"].to_pylist() == [["task 0", "wipe"], ["task 1"]]
    for step, subtask in enumerate(FIRST["subtask"] + NONE["subtask"]):
        begun = [row["content"] for row in columns[PERSISTENT][step] if row["timestamp"] <= columns["timestamp"][step]]
        assert (begun or [""])[-1] == subtask
    events = {step: rows for step, rows in enumerate(columns["language_events"]) if rows}
    assert events == {
        5: [{"role": "user", "content": "stop", "style": "interjection", "camera": None, "tool_calls": None}]
    }


def test_lerobot_v21_has_no_language_columns_so_texts_are_plain(lab):
    folder = lab.latest("robomimic") / "lerobot"
    columns = in_lerobot(folder)
    assert (columns["subtask"][:STEPS], PERSISTENT in columns) == (FIRST["subtask"], False)
    assert json.loads((folder / "meta/episodes.jsonl").read_text().split("\n")[0])["tasks"] == ["task 0", "wipe"]


@pytest.mark.parametrize(
    ("dataset", "name"),
    [*((dataset, name) for dataset in ("all", "robomimic") for name in FORMATS), ("maniskill", "hdf5")],
)
def test_an_export_is_read_back_whole_and_no_annotation_is_drafted_as_an_input(lab, tmp_path, dataset, name):
    again = drafted(tmp_path, source=lab.latest(dataset) / name)
    assert "observations" not in again.profile
    assert again.stages().ok
    assert [in_hdf5(again.latest() / f"hdf5/episode_{episode}.hdf5") for episode in (0, 1)] == EXPECTED


@pytest.mark.parametrize("name", FORMATS)
def test_items_have_the_instruction_and_the_annotations_beside_the_observation(lab, name):
    items = list(pickle.loads(pickle.dumps(StepDataset(lab.latest() / name))))
    assert list(items[0]["obs"]) == ["state"]
    for key in EXPECTED[0]:
        assert listed([item[key] for item in items]) == EXPECTED[0][key] + EXPECTED[1][key]


def test_no_item_begins_on_a_skipped_step_but_it_reaches_over_them(lab):
    whole, kept = (StepDataset(lab.latest(), action_horizon=4, skip=skip) for skip in ((), ["idle", "intervention"]))
    steps = [2, 3, *range(7, 2 * STEPS)]
    assert (len(kept), kept.ranges) == (len(steps), [range(7), range(7, 7 + STEPS)])
    assert np.array_equal([item["action"] for item in kept], [whole[step]["action"] for step in steps])
    with pytest.raises(TrainingError, match=r"`skip` names 'idel'.*Did you mean 'idle'"):
        StepDataset(lab.latest(), skip=["idel"])
    with pytest.raises(TrainingError, match="leaves none"):
        StepDataset(lab.latest(), skip=["instruction"])


def test_python_and_a_format_plug_in_see_them(lab):
    episode = lab.mill.episode(lab.manifest()["episode_id"][0])
    assert {name: listed(values) for name, values in episode.annotations.items()} == FIRST
    assert json.loads((lab.latest("maniskill") / "said/all.json").read_text()) == EXPECTED


@pytest.mark.parametrize("name", FORMATS)
def test_a_span_that_is_the_only_task_of_its_episode_comes_back_on_its_own_steps(tmp_path, name):
    lab = Lab(tmp_path / "first", rig.profile(cameras=(), fps=10), [name])
    lab.record("a.mcap", seconds=1.25)
    lab.stages()
    lab.mill.label(lab.manifest()["episode_id"][0], from_s=0.3, to_s=0.6, instruction="fold")
    assert lab.stages().ok
    again = drafted(tmp_path, source=lab.latest() / name)
    assert again.stages().ok
    assert in_hdf5(again.latest() / "hdf5/episode_0.hdf5")["instruction"][:8] == runs(("", 3), ("fold", 3), ("", 2))


def test_a_clash_keeps_out_only_its_episode_and_only_where_it_matters(tmp_path):
    odd = [{"phase": [1.0]}, {"phase": ["a"]}, {"phase": ["b"]}, {"reward": [1.0]}, {"task": ["a"]}, {"a/b": [True]}]
    write_episodes(tmp_path / "arm", [{name: values * STEPS for name, values in own.items()} for own in odd])
    lab = drafted(tmp_path, FORMATS)
    lab.settings["datasets"]["plain"] = {"formats": ["hdf5"]}
    said = str(lab.stages())
    assert lab.manifest()["task"].to_list() == ["task 1", "task 2"]
    assert lab.manifest("plain")["task"].to_list() == ["task 1", "task 2", "task 3", "task 4"]
    assert "'phase' holds numbers, but that of the other episodes holds text" in said
    assert "'reward', but RLDS uses that name" in said
    assert "'task', but LeRobot uses that name" in said


@pytest.mark.slow
def test_a_changed_annotation_decodes_and_encodes_no_picture(tmp_path, monkeypatch):
    lab = depth_lab(tmp_path)
    lab.dataset["formats"] = {"hdf5": {}, "lerobot": {"depth": True}, "rlds": {}}
    lab.settings["datasets"]["other"] = {"formats": LAYOUTS["robomimic"], "size": [32, 32]}
    assert lab.stages().ok
    lab.profile["annotations"] = {"subtask": {"topic": "/subtask", "default": "wait"}}
    monkeypatch.setattr("bagmill.convert.stored_episodes.read_pictures", None)
    assert lab.stages().ok
    assert set(in_hdf5(lab.latest() / "hdf5/episode_0.hdf5")["subtask"]) == {"wait"}
    assert set(in_rlds(lab.latest("other") / "rlds", "subtask")[:-1]) == {b"wait"}
    assert in_lerobot(lab.latest() / "lerobot")[PERSISTENT][0][0]["content"] == "wait"


def test_a_text_that_changes_at_every_step_takes_room_in_proportion(monkeypatch):
    monkeypatch.setattr(language, "_MOST_BYTES", 1 << 20)
    texts, times = np.array([f"seen {step}" for step in range(2000)]), (np.arange(2000) / 29.97).astype(np.float32)
    lists = language.language_columns({STYLES["memory"]: texts}, times, None)[PERSISTENT]
    assert len(lists.flatten()) < 10 * len(texts)
    assert language.language_texts(PERSISTENT, lists, times)["memory"].tolist() == texts.tolist()


@pytest.mark.parametrize("text", ["[", "[]", "[1]", '[{"role": 1}]', '[{"role": "user", "x": 1}]', '["a"]', "[" * 9999])
def test_a_text_that_only_looks_like_rows_stays_a_text(text):
    for style in STYLES.values():
        assert len(style.rows(text)) == 1
        assert style.text(style.rows(text)) == text
