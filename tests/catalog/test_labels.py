import csv
import io
import json

import pytest

import rig
from bagmill.catalog.spreadsheets import read_sheet
from bagmill.errors import BagmillError, LabelError
from bagmill.model.labels import clean_labels
from lab import Lab


@pytest.fixture
def lab(tmp_path):
    return Lab(tmp_path, rig.profile(cameras=()), formats=["hdf5"])


def labels(lab, *names):
    lab.stages()
    return lab.episodes().select(names).rows() if len(names) > 1 else lab.episodes()[names[0]].to_list()


def test_each_source_of_labels_overrides_the_weaker_ones(lab):
    lab.robot["labels"] = dict.fromkeys(["task", "scene", "operator", "instruction"], "robot")
    lab.record("a.mcap", dict.fromkeys(["Task", "scene", "operator"], "capture"))
    (lab.source / "a.yaml").write_text("task: file\nscene: file")
    lab.stages()
    lab.mill.label("a.mcap", task="command")
    assert labels(lab, "task", "scene", "operator", "instruction", "success") == [
        ("command", "file", "capture", "robot", None)
    ]


def test_a_label_file_may_come_late_and_outlives_the_robots_disk(lab):
    path = lab.record("a.bag")
    assert labels(lab, "task") == [None]
    path.unlink()
    (lab.source / "a.json").write_bytes('{"task": "süß", "success": 1, "objects": ["cup"]}'.encode("utf-16"))
    assert labels(lab, "task", "success", "objects") == [("süß", True, ["cup"])]
    (lab.source / "a.json").unlink()
    assert labels(lab, "task") == ["süß"]


def test_a_broken_label_file_never_lets_a_default_success_through(lab):
    lab.robot["labels"] = {"success": True}
    lab.record("a.mcap"), lab.record("b.mcap")
    (lab.source / "a.json").write_text('{"success": false,}')
    report = lab.stages()
    assert "a.json, line 1: it is not JSON" in report.failures["arm/a.mcap"]
    assert lab.manifest()["capture_name"].to_list() == ["b.mcap"]
    assert lab.stages().ok, "it fails once"
    (lab.source / "a.json").write_text('{"success": false}')
    assert labels(lab, "status", "success") == [("ok", False), ("ok", True)]
    (lab.source / "b.yaml").write_text("- not\n- labels")
    assert "would lose arm/b.mcap" in lab.stages().datasets["all"].reason
    (lab.source / "b.yaml").unlink()
    assert lab.stages().datasets["all"].status == "unchanged"


def test_a_recorded_success_that_makes_no_sense_is_unknown(lab):
    lab.robot["labels"] = {"success": True}
    lab.record("a.mcap", {"success": "partly"})
    assert labels(lab, "success", "flags", "success_as_recorded") == [(None, ["unclear_success"], "partly")]


def test_other_labels_get_typed_columns_that_never_hide_the_catalogs(lab):
    lab.record("a.mcap", {"difficulty": "3", "serial": "007", "robot": "theirs", "lit": "True", "mixed": "1"})
    lab.record("b.mcap", {"difficulty": "1.5", "mixed": "one"})
    names = ("difficulty", "serial", "robot", "label_robot", "lit", "mixed")
    assert labels(lab, *names) == [(3.0, "007", "arm", "theirs", True, "1"), (1.5, None, "arm", None, None, "one")]
    assert lab.mill.episodes("difficulty > 2")["capture_name"].to_list() == ["a.mcap"]
    with lab.hdf5() as file:
        assert (file.attrs["robot"], file.attrs["difficulty"]) == ("arm", 3)


def test_success_belongs_only_to_the_piece_that_holds_the_end(lab):
    lab.record("a.mcap", {"success": "true", "task": "pick"}, seconds=4, silent={"/joint_states": (1.5, 2)})
    lab.record("b.mcap", {"success": "true", "task": "pick"}, seconds=4, silent={"/joint_states": (2, 9)})
    assert labels(lab, "task", "success", "partial") == [
        ("pick", None, True),
        ("pick", True, True),
        ("pick", None, True),
    ]


def test_labels_survive_a_new_split_and_go_to_the_right_moments(lab):
    lab.record("a.mcap", seconds=6, silent={"/joint_states": (2, 2.1)})
    [whole] = labels(lab, "episode_id")
    lab.mill.label(whole, task="pour", success=True)
    lab.profile["state"]["arm"]["max_gap_s"] = 0.05
    first, second = labels(lab, "episode_id")
    assert (first, second) == (whole, f"{whole[:-2]}-2100")
    assert labels(lab, "task", "success") == [("pour", None), ("pour", True)]
    lab.mill.label(first, scene="early")
    lab.profile["fps"] = 10
    lab.calibrate("cal", 1, latency_s={"state.arm": 0.03, "state.gripper": 0.03})
    assert labels(lab, "episode_id", "scene", "success") == [(first, "early", None), (second, None, True)]


@pytest.mark.slow
def test_labels_by_condition_can_be_cleared_and_keep_their_history(lab):
    lab.record("a.mcap", {"task": "pick"}), lab.record("b.mcap", {"task": "push"})
    lab.stages()
    assert "1 episode" in lab.command("label", "--where", "task = 'pick'", "success=yes", "note=a=b").stdout
    assert labels(lab, "success", "note") == [(True, "a=b"), (None, None)]
    lab.command("label", "arm/a.mcap", "success=")
    assert labels(lab, "success") == [None, None]
    history = json.loads(lab.command("label", "--history", "a.mcap", "--json").stdout)
    assert [each["labels"] for each in history] == [{"success": True, "note": "a=b"}, {"success": None}]


def test_labelling_what_does_not_exist_writes_nothing(lab):
    lab.record("one/a.mcap"), lab.record("two/a.mcap")
    lab.stages()
    for ids, message in ((["one/a.mcap", "b.mcap"], "No capture has"), ("a.mcap", "could be any of")):
        with pytest.raises(BagmillError, match=message):
            lab.mill.label(ids, task="x")
    with pytest.raises(LabelError, match="success is 'maybe'"):
        lab.mill.label("one/a.mcap", success="maybe")
    assert not (lab.store / "records/labels").exists()


SHEET = (
    'capture_name,task,success,objects,weight\r\na.mcap,"crème, brûlée",TRUE,"cup, lid",1.5\r\nb.mcap,push,FALSE,,2\r\n'
)
GERMAN = (
    'capture_name;task;success;objects;weight\r\na.mcap;crème, brûlée;WAHR;"cup; lid";1,5\r\nb.mcap;push;FALSCH;;2\r\n'
)


@pytest.mark.parametrize(
    "content",
    [
        SHEET.encode(),
        SHEET.encode("utf-8-sig"),
        SHEET.encode("cp1252"),
        SHEET.replace("\r\n", "\r").encode(),
        GERMAN.encode("cp1252"),
        ("sep=;\r\n" + GERMAN).encode(),
        GERMAN.replace(";", "\t").replace("1,5", "1.5").replace("\t lid", ", lid").encode("utf-16"),
        ("Labels, March,,\r\n,,,\r\n" + SHEET.replace("\r\n", ",,\r\n\r\n") + ",,,,\r\n").encode(),
        SHEET.replace("capture_name,task,success", " Capture Name , Task,SUCCESS").replace(".mcap", "").encode(),
    ],
)
def test_a_sheet_means_the_same_however_it_was_saved(lab, content):
    lab.record("a.mcap"), lab.record("b.mcap")
    lab.stages()
    (lab.root / "sheet.csv").write_bytes(content)
    assert lab.mill.label_from_csv(lab.root / "sheet.csv").problems == []
    expected = [("crème, brûlée", True, ["cup", "lid"], 1.5), ("push", False, None, 2.0)]
    assert labels(lab, "task", "success", "objects", "weight") == expected


@pytest.mark.parametrize(("delimiter", "cell"), [(",", "1.5E-05"), (";", "1,50E-05")])
def test_a_small_number_stays_a_number_as_a_spreadsheet_writes_it(tmp_path, delimiter, cell):
    (tmp_path / "sheet.csv").write_text("capture_id,drift,commit\na,{},12e345".replace(",", delimiter).format(cell))
    [row] = read_sheet(tmp_path / "sheet.csv", ["capture_id"])
    assert clean_labels(row.cells, typed=False) == {"capture_id": "a", "drift": 0.000015, "commit": "12e345"}


def test_bad_rows_are_listed_by_line_and_stop_no_other(lab):
    for name in "abcd":
        lab.record(f"{name}.mcap")
    lab.stages()
    rows = [
        "capture_name,success",
        "a.mcap,yes",
        "x.mcap,yes",
        "b.mcap,perhaps",
        "c.mcap,yes",
        "c.mcap,no",
        "d.mcap,no,extra",
    ]
    (lab.root / "sheet.csv").write_text("\n".join(rows))
    errors = lab.command("label", "--csv", "sheet.csv", code=1).stderr
    for expected in (
        "line 3: No capture",
        "line 4: success is 'perhaps'",
        "line 6: it gives another success than line 5",
        "line 7: it has 3 cells",
    ):
        assert expected in errors
    assert labels(lab, "success") == [True, None, None, None]


def test_exported_text_stays_text_and_comes_back_as_it_was(lab):
    hostile = {
        "task": '=HYPERLINK("x")',
        "instruction": '-2+3,\n"quoted"',
        "operator": "'@me",
        "objects": "+a, b",
        "n": "-5",
        "fps": "1",
    }
    lab.record("=a.mcap", hostile)
    before = labels(lab, "task", "instruction", "operator", "objects", "labels")
    text = lab.command("episodes", "--csv", encoding="utf-8-sig").stdout
    [row] = csv.DictReader(io.StringIO(text))
    assert [row[name] for name in ("task", "capture_name", "n")] == ['\'=HYPERLINK("x")', "'=a.mcap", "-5"]
    (lab.root / "sheet.csv").write_text(text)
    assert lab.mill.label_from_csv(lab.root / "sheet.csv").entries == [], "nothing was edited"
    (lab.root / "sheet.csv").write_text(text.replace("HYPERLINK", "SUM"))
    [entry] = lab.mill.label_from_csv(lab.root / "sheet.csv").entries
    assert entry.labels == {"task": '=SUM("x")'}
    assert labels(lab, "instruction", "operator", "objects", "labels") == [before[0][1:]]


def test_an_old_export_does_not_undo_a_later_correction(lab):
    lab.record("a.mcap", {"success": "true", "task": "pick", "weight": "2.0"})
    lab.stages()
    text = lab.command("episodes", "--csv", encoding="utf-8-sig").stdout
    lab.mill.label("a.mcap", success=False, weight=3)
    lab.stages()
    (lab.root / "sheet.csv").write_text(text.replace("pick", "push").replace("true", "TRUE").replace(",2.0,h", ",2,h"))
    lab.mill.label_from_csv(lab.root / "sheet.csv")
    assert labels(lab, "task", "success", "weight") == [("push", False, 3)]


def test_a_users_own_sheet_keeps_every_column(lab):
    lab.record("a.mcap", {"quality": "1"})
    lab.stages()
    (lab.root / "sheet.csv").write_bytes("capture_name;Reason;QUALITY;objects\na.mcap;胳核;2,5;1,2\n".encode())
    lab.mill.label_from_csv(lab.root / "sheet.csv")
    assert labels(lab, "label_reason", "quality", "objects") == [("胳核", 2.5, ["1", "2"])]


def test_a_condition_gives_no_success_to_a_piece_that_lost_its_end(lab):
    lab.record("a.mcap", seconds=4, silent={"/joint_states": (2, 9)}), lab.record("b.mcap")
    lab.stages()
    assert lab.mill.label(where="true", success=True, task="pick").without_success == 1
    assert labels(lab, "task", "success") == [("pick", None), ("pick", True)]


def test_a_label_stays_with_its_piece_when_the_recorders_clock_stepped_back(lab):
    lab.record("a.mcap", seconds=6, log_clock=lambda t: t - 3 * (t > 3))
    lab.mill.label(labels(lab, "episode_id")[0], task="junk")
    assert sorted(labels(lab, "task"), key=str) == [None, "junk"]


def test_a_person_can_overrule_a_broken_label_file_that_is_gone(lab):
    lab.record("a.mcap")
    (lab.source / "a.json").write_text('{"succ')
    assert labels(lab, "status") == ["rejected"]
    for path in lab.source.iterdir():
        path.unlink()
    lab.mill.label("a.mcap", success=False)
    assert labels(lab, "status", "success") == [("ok", False)]


def test_any_label_name_is_safe_and_a_condition_may_name_one_that_nothing_has_yet(lab):
    (
        lab.record("a.mcap", {"_row": "3", "^x$": "4", "*": "5", "index": "6", "q": "n/a"}),
        lab.record("b.mcap", {"q": "4"}),
    )
    lab.dataset["where"] = "discard IS NULL AND (q > 3 OR label__row = 3)"
    outcome = lab.stages().datasets["all"]
    assert (outcome.episodes, outcome.unknown_labels) == (2, ("discard",))
    assert lab.mill.lineage("a.mcap")["datasets"][0]["indices"] == [0]
