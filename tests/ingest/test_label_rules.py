"""Which labels an episode ends up with, however they were spelt and whenever they came."""

import json
import shutil
import unicodedata

import h5py
import pyarrow.parquet as pq
import pytest

import rig
import stored
from bagmill.errors import BagmillError, LabelError, ProjectError
from bagmill.ingest.labels.precedence import settled_labels
from bagmill.model.labels import clean_labels
from bagmill.store.records import LabelEntry, Records, Sidecar, add_labels, now
from bagmill.store.store import Store
from lab import Lab, age
from messages import said


@pytest.fixture
def lab(tmp_path):
    return Lab(tmp_path, rig.profile(cameras=()), formats=["hdf5"])


def record(lab, *names, **metadata):
    for name in names:
        lab.record(name, metadata or None, seconds=1.2, joints_hz=30)


def column(lab, name):
    lab.stages()
    return dict(lab.episodes().select("capture_name", name).rows())


def ids(lab):
    return dict(lab.captures().select("capture_name", "capture_id").rows())


@pytest.mark.parametrize("word", ["Yes", "y", "WAHR", 1, True, "no", "FALSCH", 0.0, "n/a", None])
def test_exclude_takes_the_words_that_success_takes(word):
    assert clean_labels({" EXCLUDE": word}) == {"exclude": clean_labels({"success": word})["success"]}


def test_yes_and_no_are_read_in_the_languages_of_true_and_false():
    words = ["Ja", "oui", "Sí", "sim", "nein", "NON", "não", "nee"]
    assert [clean_labels({"success": word})["success"] for word in words] == [True] * 4 + [False] * 4


@pytest.mark.parametrize(
    ("given", "success", "exclude"),
    [
        ({"excluded": True}, None, True),
        ({"Exlude": "yes", "sucess": "no"}, False, True),
        ({"is_excluded": 1, "successful": False}, False, True),
        ({"labels": {"Exclude": "blurry", "success": False}}, False, True),
        ({"metadata": {"excluded": True}}, None, True),
        ({"excluded": True, "exclude": False}, None, False),
        ({"include": True, "excludes": "/rosout", "unsuccessful": True, "access": True, "successes": 1}, None, None),
        ({"depth": {"exclude": True}, "calibration": {"success": True}, "successor": 1}, None, None),
    ],
)
def test_a_verdict_counts_under_a_misspelt_name_or_among_nested_labels(given, success, exclude):
    labels, _ = settled_labels(given)
    assert (labels.get("success"), labels.get("exclude"), given.keys() <= labels.keys()) == (success, exclude, True)


def test_a_retake_takes_no_verdict_from_the_label_file_that_was_left_behind(lab):
    record(lab, "a.mcap"), record(lab, "b.mcap")
    (lab.source / "a.yaml").write_text("{task: pick, exclude: true, success: false}")
    (lab.source / "b.yaml").write_text("{exlude: true, labels: {task: pick, success: false}}")
    for path in lab.source.iterdir():
        age(path)
    report = lab.stages()
    assert (report.datasets["all"].kept_out, report.misspelt) == ({"exclude": 2}, {"exlude": "exclude"})
    record(lab, "a.mcap", "b.mcap")
    assert lab.stages().datasets["all"].kept_out == {"exclude": 2}
    assert lab.manifest().select("task", "success").rows() == [("pick", None)] * 2


def test_exclude_keeps_an_episode_out_from_every_source(lab):
    record(lab, "file.mcap", "sheet.mcap", "command.mcap", "old-command.mcap", "old-file.mcap")
    record(lab, "own.mcap", EXCLUDE="Y"), record(lab, "unclear.mcap", Exclude="bad grasp")
    record(lab, "kept.mcap", Exclude="No")
    (lab.source / "file.yaml").write_text("Exclude: Yes")
    lab.stages()
    (lab.root / "sheet.csv").write_text("capture_name;Exclude\nsheet.mcap;WAHR\n")
    lab.mill.label_from_csv(lab.root / "sheet.csv")
    lab.mill.label("command.mcap", EXCLUDE="y")
    # As release 0.1.0 stored them.
    add_labels(Store(lab.store), [LabelEntry(ids(lab)["old-command.mcap"], {"Exclude": "WAHR"}, at=now())])
    old = Sidecar(ids(lab)["old-file.mcap"], "old-file", {"old-file.yaml": "exclude: x"}, {"exclude": "x"}, None, now())
    Records.read(Store(lab.store)).add_sidecar(old)
    excluded = column(lab, "exclude")
    assert excluded.pop("kept.mcap") is False
    assert list(excluded.values()) == [True] * 7
    assert lab.manifest()["capture_name"].to_list() == ["kept.mcap"]
    assert set(lab.episodes()["exclude_as_recorded"]) == {None, "bad grasp", "x"}


def test_a_word_under_exclude_that_is_not_understood_lets_nothing_in(lab):
    record(lab, "a.mcap")
    (lab.source / "a.json").write_text('{"exclude": "maybe"}')
    assert "exclude is 'maybe'" in lab.stages().failures["arm/a.mcap"]
    with pytest.raises(LabelError, match="exclude is 'x'"):
        lab.mill.label("a.mcap", Exclude="x")
    lab.mill.label("a.mcap", success=True)
    assert column(lab, "status") == {"a.mcap": "rejected"}
    lab.mill.label("a.mcap", exclude=False)
    assert column(lab, "status") == {"a.mcap": "ok"}


def test_label_files_and_names_find_their_capture_in_another_spelling(lab):
    composed, decomposed = (unicodedata.normalize(form, "Tür") for form in ("NFC", "NFD"))
    files = {"a.mcap": "a.mcap.json", "Pick.mcap": "PICK.JSON", f"{composed}.mcap": f"{decomposed}.yaml"}
    files |= {"twin.mcap": "twin.json", "Twin.mcap": "Twin.mcap.json"}
    for capture, file in files.items():
        record(lab, capture)
        (lab.source / file).write_text(json.dumps({"task": capture}))
    (lab.source / "TWIN.yaml").write_text("task: either")
    assert lab.stages().ignored == {
        "arm/TWIN.yaml": "it could be for Twin.mcap or twin.mcap. Spell its name as one of them"
    }
    assert dict(lab.episodes().select("capture_name", "task").rows()) == {name: name for name in files}

    lab.mill.label(f"ARM/{decomposed.upper()}.mcap", scene="door")
    (lab.root / "sheet.csv").write_text("robot,capture_name,scene\narm,pick,table\n")
    assert lab.mill.label_from_csv(lab.root / "sheet.csv").problems == []
    with pytest.raises(BagmillError, match="could be any of"):
        lab.mill.label("TWIN.mcap", scene="either")
    assert {name: each for name, each in column(lab, "scene").items() if each} == {
        f"{composed}.mcap": "door",
        "Pick.mcap": "table",
    }


def test_a_source_that_is_one_file_finds_its_label_file_too(lab):
    record(lab, "a.mcap")
    (lab.source / "A.mcap.yaml").write_text("task: pick")
    lab.robot["source"] = "arm/a.mcap"
    assert column(lab, "task") == {"a.mcap": "pick"}


def test_an_emptied_label_file_withdraws_nothing(lab):
    lab.robot["labels"] = {"success": True}
    contents = {"a": b"", "b": b" \r\n\t", "c": b"\xef\xbb\xbf", "d": b"\0" * 9, "e": b"# labels\n---\n"}
    for name in contents:
        record(lab, f"{name}.mcap")
        (lab.source / f"{name}.yaml").write_text("success: false")
    lab.stages()
    for name, content in contents.items():
        (lab.source / f"{name}.yaml").write_bytes(content)
    report = lab.stages()
    assert [f"{name}.yaml is empty" in report.failures[f"arm/{name}.mcap"] for name in contents] == [True] * 5
    assert lab.versions() == ["v1"]
    for name in "abcd":
        (lab.source / f"{name}.yaml").unlink()
    (lab.source / "e.yaml").write_text("{}")
    assert list(column(lab, "success").values()) == [False, False, False, False, True]


@pytest.mark.parametrize("content", ["", " \n", "# offsets\n"])
def test_an_emptied_calibration_is_an_error(lab, content):
    lab.calibrate("cal", 1)
    (lab.root / "cal.yaml").write_text(content)
    with pytest.raises(ProjectError, match=r"cal\.yaml is empty"):
        lab.stages()


@pytest.mark.parametrize(
    "content", ["joint_offsets:\n", "tool: [0, 0, 1]\njoint_offsets: # j1", "cameras:\n  top:\n    id:\n", "tool:\n-"]
)
def test_so_is_one_that_ends_after_a_key(lab, content):
    lab.calibrate("cal", 1)
    (lab.root / "cal.yaml").write_text(content)
    with pytest.raises(ProjectError, match=r"cal\.yaml, line \d: the file ends where a value is expected"):
        lab.stages()
    (lab.root / "cal.yaml").write_text("cameras:\njoint_offsets: {}\n")
    assert lab.mill.settings().calibrations


def test_an_emptied_metadata_file_fails_its_tables_until_it_is_back(tmp_path):
    lab = Lab(tmp_path, {"fps": 10, "state": {"arm": {"topic": "/state", "field": "data"}}}, ["hdf5"], settle_s=0)
    (lab.source / "episode_1.csv").write_text("time,state\n0,1\n0.1,3\n0.2,2\n")
    for content, is_ok in (("success: false", True), ("", False), ("success: false", True)):
        (lab.source / "metadata.yaml").write_text(content)
        report = lab.stages()
        assert (report.ok, report.earlier_failures, report.gone) == (is_ok, {}, {})
        assert lab.episodes()["success"].to_list() == [False]


def test_a_label_file_for_many_episodes_gives_a_verdict_only_to_those_without(tmp_path):
    with h5py.File(stored.add_robomimic(tmp_path / "arm/lift.hdf5", [3, 3, 3], camera=False), "a") as file:
        file["data/demo_0"].attrs["success"], file["data/demo_1"].attrs["success"] = False, "partly"
        file["data/demo_0"].attrs["exclude"] = True
    lab = stored.drafted(tmp_path)
    lab.profile.pop("success", None)
    (lab.source / "lift.json").write_text('{"success": true, "exclude": false, "operator": "ann"}')
    assert list(column(lab, "success").values()) == [False, None, True]
    assert lab.episodes().select("operator", "exclude").rows() == [("ann", True), ("ann", False), ("ann", False)]
    lab.mill.label("lift.hdf5/demo_0", success=True)
    assert column(lab, "success")["lift.hdf5/demo_0"] is True


def test_so_it_is_for_a_bag_of_many_demonstrations_whose_topics_may_also_exclude(lab):
    marks = said("/rec", (0.2, True), (1.6, False), (2.6, True), (4, False))
    marks += said("/success", (1.6, False)) + said("/discard", (0.1, "n"), (3, "Y"))
    messages = rig.Rig(seconds=4.2, joints_hz=30, cameras=()).messages() + marks
    rig.write(lab.source / "a.mcap", sorted(messages, key=lambda each: each.log_ns))
    (lab.source / "a.yaml").write_text("{success: true, exclude: false}")
    lab.profile["episodes"] = {"by": "topic", "topic": "/rec"}
    lab.profile["labels"] = {"success": {"topic": "/success"}, "Exclude": {"topic": "/discard"}}
    lab.stages()
    assert lab.episodes().select("success", "exclude").rows() == [(False, False), (True, True)]


def test_a_cleared_label_gives_way_to_a_later_file_but_not_to_the_one_before(lab):
    record(lab, "a.mcap")
    (lab.source / "a.yaml").write_text("{task: wrong, scene: wrong}")
    lab.stages()
    lab.mill.label("a.mcap", task=None, scene=None, success=None, operator="ann")
    assert column(lab, "task") == {"a.mcap": None}
    (lab.source / "a.yaml").write_text("{task: right, scene: wrong, success: true, operator: bob}")
    lab.stages()
    assert lab.episodes().select("task", "scene", "success", "operator").rows() == [("right", None, True, "ann")]


def test_a_file_that_is_named_for_a_set_is_told_how_to_label_one(tmp_path):
    stored.write_lerobot(tmp_path / "arm/a", [3, 3], camera=None)
    lab = stored.drafted(tmp_path)
    (lab.source / "a.json").write_text('{"operator": "ann"}')
    advice = lab.stages().ignored["arm/a.json"]
    assert advice.endswith("a/episode_000000.json")
    assert len(lab.mill.label(where=advice.split('"')[1], operator="ann").entries) == 2


def test_a_corrected_task_is_the_prompt_unless_there_is_another_instruction(tmp_path):
    def prompts(lab):
        assert lab.stages().ok
        episodes = pq.read_table(next((lab.latest() / "lerobot/meta/episodes").rglob("*.parquet")))
        return [each for [each] in episodes["tasks"].to_pylist()]

    stored.write_lerobot(tmp_path / "first/arm", [3, 3, 3], camera=None)
    first = stored.drafted(tmp_path / "first", ["lerobot"])
    first.stages()
    first.mill.label("episode_000000", task="pour")
    first.mill.label("episode_000001", instruction="lift it gently")
    first.mill.label("episode_000001", task="lift")
    assert prompts(first) == ["pour", "lift it gently", "task 2"]

    shutil.copytree(first.latest() / "lerobot", tmp_path / "arm")
    again = stored.drafted(tmp_path, ["lerobot"])
    again.stages()
    again.mill.label(where="true", task="stir")
    assert prompts(again) == ["stir", "lift it gently", "stir"]
