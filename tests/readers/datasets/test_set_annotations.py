"""The annotations that other people's sets hold are kept with the profile that `init` drafts."""

import h5py
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from annotated import STEPS, change_columns, in_hdf5, in_lerobot, message, runs, write_annotated
from stored import drafted, write_aloha

SUBTASKS = runs(("", 1), ("reach", 6), ("lift", 5))


def persistent(second="lift"):
    """The timestamps are float64, as lerobot's annotator leaves them, and 0.7 is more than its float32."""
    return [[message("subtask", "reach", timestamp=0.1), message("subtask", second, timestamp=0.7)]] * STEPS


def annotations(lab, episode=0):
    assert lab.stages().ok
    return in_hdf5(lab.latest() / f"hdf5/episode_{episode}.hdf5")


def test_a_take_over_is_an_annotation_and_not_an_observation(tmp_path):
    taken = runs((0.0, 5), (1.0, 7))
    write_annotated(tmp_path / "arm", {"intervention": [[value] for value in taken]})
    lab = drafted(tmp_path)
    assert "observations" not in lab.profile
    assert annotations(lab) == {"intervention": list(map(bool, taken))}


def test_a_mapping_takes_the_place_of_the_sets_own_only_where_it_finds_its_topic(tmp_path):
    write_annotated(tmp_path / "arm", {"language_persistent": persistent(), "idle": [True] * STEPS, "x": [0] * STEPS})
    lab = drafted(tmp_path)
    lab.profile["annotations"] = {"subtask": {"topic": "/subtask", "default": ""}, "idle": {"topic": "/x"}}
    assert annotations(lab) == {"subtask": SUBTASKS, "idle": [False] * STEPS}


def test_the_older_subtask_index_gives_its_texts(tmp_path):
    write_annotated(tmp_path / "arm", {"subtask_index": runs((-1, 1), (1, 6), (0, 5))})
    table = pa.table({"subtask_index": [0, 1], "__index_level_0__": ["lift", "reach"]})
    pq.write_table(table, tmp_path / "arm/meta/subtasks.parquet")
    lab = drafted(tmp_path)
    assert "observations" not in lab.profile
    assert annotations(lab) == {"subtask": SUBTASKS}


def test_a_task_that_changes_is_each_steps_own_and_one_without_a_text_is_refused(tmp_path):
    write_annotated(tmp_path / "arm", {"task_index": runs((0, 4), (1, 8), (1, STEPS), (2, 6), (7, 6))}, 3)
    lab = drafted(tmp_path)
    lab.stages()
    assert in_hdf5(lab.latest() / "hdf5/episode_0.hdf5") == {"instruction": runs(("task 0", 4), ("task 1", 8))}
    assert lab.manifest()["instruction"].to_list() == ["task 0", "task 1"]
    assert "`task_index` 7" in str(lab.captures().to_dicts())


@pytest.mark.parametrize(
    ("fps", "episodes", "subtasks", "event"),
    [
        (5, {}, SUBTASKS[::2], 2),
        (30, {}, [SUBTASKS[step // 3] for step in range(34)], 9),
        (10, {"by": "idle"}, SUBTASKS, 3),
    ],
)
def test_at_another_rate_texts_hold_and_an_event_stays_one(tmp_path, fps, episodes, subtasks, event):
    events = [[message("interjection", "stop", "user")] if step == 3 else [] for step in range(STEPS)]
    write_annotated(tmp_path / "arm", {"language_persistent": persistent(), "language_events": events})
    lab = drafted(tmp_path)
    lab.profile |= {"fps": fps, "episodes": episodes}
    interjections = ["stop" if step == event else "" for step in range(len(subtasks))]
    assert annotations(lab) == {"subtask": subtasks, "interjection": interjections}


def test_a_set_that_is_annotated_again_in_place_is_read_again(tmp_path):
    write_annotated(tmp_path / "arm", {"language_persistent": persistent()})
    lab = drafted(tmp_path)
    assert annotations(lab)["subtask"] == SUBTASKS
    lab.mill.label(lab.manifest()["episode_id"][0], success=True)
    change_columns(tmp_path / "arm", {"language_persistent": persistent("raise")})
    assert annotations(lab)["subtask"] == [text.replace("lift", "raise") for text in SUBTASKS]
    assert lab.manifest()["success"].to_list() == [True], "it keeps its labels"


def test_rows_about_a_camera_follow_its_new_name_and_a_labs_own_style_stays(tmp_path):
    rows = [message("vqa", "Where?", "user", camera="observation.images.top"), message("gaze", "left")]
    write_annotated(tmp_path / "arm", {"language_events": [rows] + [[]] * (STEPS - 1)}, camera="image")
    lab = drafted(tmp_path, ["lerobot"])
    lab.profile["cameras"] = {"above": lab.profile["cameras"]["top"]}
    assert lab.stages().ok
    expected = [rows[1], rows[0] | {"camera": "observation.images.above"}]
    assert in_lerobot(lab.latest() / "lerobot")["language_events"] == [expected] + [[]] * (STEPS - 1)


def test_an_instruction_that_is_stated_only_where_it_begins_holds_on(tmp_path):
    (tmp_path / "arm").mkdir()
    write_aloha(path := tmp_path / "arm/episode_0.hdf5")
    with h5py.File(path, "a") as file:
        file["language_instruction"] = np.array(["open", "", "", "close", "", ""], h5py.string_dtype())
        file["annotations/reward"] = np.arange(6.0)
    assert annotations(drafted(tmp_path)) == {"instruction": runs(("open", 3), ("close", 3))}
