"""lerobot writes a set with every kind of language, and reads the same from what bagmill makes of it."""

import json
import os
import subprocess

import pytest

from annotated import runs, write_episodes
from lab import FORMATS
from official import SCRIPTS, python_of
from stored import drafted

pytestmark = pytest.mark.readers

STEPS = 24
SUBTASKS = [None] + ["reach"] * 7 + ["grasp the «cup»"] * 9 + ["[1] lift"] * 7
GAPS = runs(("", 1), ("reach", 2), ("", 2), ("reach", 2), ("lift", 4), ("", 1))


@pytest.fixture(scope="module")
def sets(tmp_path_factory):
    """What lerobot reads: from its own set, from ours, from ours by way of RLDS, and from ours with gaps."""
    root = tmp_path_factory.mktemp("language")

    def run(script, *folders):
        words = [python_of("lerobot_v3"), "-B", SCRIPTS / script, *folders]
        done = subprocess.run(words, capture_output=True, text=True, env=os.environ | {"HF_HOME": str(root / "hub")})
        assert done.returncode == 0, done.stderr[-3000:]
        return done.stdout

    run("write_lerobot_language.py", root / "arm")
    lab = drafted(root, FORMATS)
    assert lab.stages().ok
    again = drafted(root / "again", ["lerobot"], lab.latest() / "rlds")
    assert again.stages().ok
    write_episodes(
        root / "gaps/arm", [{"subtask": GAPS, "action_source": ["person"] * len(GAPS)}, {"effort": [0.5] * len(GAPS)}]
    )
    gaps = drafted(root / "gaps", ["lerobot"])
    assert gaps.stages().ok
    folders = {
        "gaps": gaps.latest() / "lerobot",
        "theirs": root / "arm",
        "ours": lab.latest() / "lerobot",
        "again": again.latest() / "lerobot",
    }
    return dict(
        zip(folders, json.loads(run("read_lerobot_language.py", *folders.values()).splitlines()[-1]), strict=True)
    )


def ordered(steps):
    return [sorted(rows, key=lambda row: json.dumps(row, sort_keys=True)) for rows in steps]


@pytest.mark.parametrize("name", ["ours", "again"])
def test_language_take_overs_and_tasks_survive_a_round_trip(sets, name):
    theirs, ours = sets["theirs"]["columns"], sets[name]["columns"]
    for key in ("language_persistent", "language_events"):
        assert ordered(ours[key]) == ordered(theirs[key])
    for key in ("intervention", "task", "timestamp"):
        assert ours[key] == theirs[key]
    assert sets[name]["tools"] == sets["theirs"]["tools"]


def test_the_loader_gives_the_subtask_in_force(sets):
    assert sets["ours"]["subtask"] == SUBTASKS * 2 + [None] * STEPS


def test_a_step_without_a_subtask_has_none_in_force_and_trains_on_its_task(sets):
    assert sets["gaps"]["subtask"] == [text or None for text in GAPS] + [None] * len(GAPS)
    for subtask, messages in zip(GAPS, sets["gaps"]["messages"], strict=False):
        assert {message["content"] for message in messages} <= {subtask, "task 0"} - {""}


def test_the_recipe_renders_the_same_messages(sets):
    assert sets["ours"]["messages"] == sets["theirs"]["messages"]
    assert all(text in json.dumps(sets["ours"]["messages"]) for text in ("reach", "Where is the cup?", "clean up"))


def test_no_annotation_is_an_input_of_a_policy(sets):
    assert sets["ours"]["inputs"] == sets["theirs"]["inputs"]
    assert sets["gaps"]["inputs"] == ["action", "observation.state"]
    assert "intervention" not in sets["ours"]["passed_on"]
