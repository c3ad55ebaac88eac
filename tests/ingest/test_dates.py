"""Only a real date chooses a profile or a calibration."""

import csv
import io
import os
from datetime import UTC, datetime

import h5py
import pytest

import rig
import stored
from bagmill.catalog.query import plain_rows
from bagmill.catalog.spreadsheets import with_marks
from bagmill.errors import LabelError
from bagmill.model.dates import period_of
from bagmill.store.records import Records
from bagmill.store.store import Store
from lab import Lab

ROWS = {"fps": 10, "state": {"arm": {"topic": "/state", "field": "data"}}}
DATED = ["capture_name", "calibration_id", "recorded_at"]
FIFTH, AFTERNOON = datetime(2026, 3, 5, tzinfo=UTC), datetime(2026, 3, 5, 14, 30, tzinfo=UTC)


@pytest.mark.parametrize(
    ("meant", "forms"),
    [
        (FIFTH, ["2026-03-05", "2026/3/5", "2026.03.05", "5.3.2026", "5 March 2026", "Mar 5, 2026", 20260305]),
        (AFTERNOON, ["2026-03-05 14:30", "2026-03-05T15:30:00+01:00", "2026-03-05T14:30:00Z", "05.03.2026 14:30"]),
        (AFTERNOON, ["March 5, 2026 2:30 PM", "2026-03-05 15:30 UTC+1", "Thu Mar  5 14:30:00 UTC 2026"]),
        (AFTERNOON, ["2026-03-05-14-30-00", "2026_03_05-14_30_00", "20260305_143000"]),
        (AFTERNOON, [1772721000, 1772721000.0, 1772721000000, "1772721000000000000"]),
        (datetime(2026, 3, 25, tzinfo=UTC), ["3/25/2026", "25/03/2026"]),
    ],
)
def test_a_date_is_read_as_people_write_it(meant, forms):
    assert [period_of(each).first_ns for each in forms] == [int(meant.timestamp()) * 10**9] * len(forms)


@pytest.mark.parametrize(
    "text", ["03/05/2026", "March 2026", "5 March", "26-03-05", "1970-01-01", 46086, "soon", "2026-03-05 14:30 CST"]
)
def test_a_date_that_could_be_another_is_refused(text):
    with pytest.raises(LabelError, match="Write it as 2026-03-01"):
        period_of(text)


def test_a_date_of_an_unset_clock_is_called_so():
    with pytest.raises(LabelError, match="from 2001 to 2099 is expected"):
        period_of("1970-01-01")


def table(lab, name, first_s=0, seed=0):
    rows = "".join(f"{first_s + n / 10},{each}\n" for n, each in enumerate(stored.numbers(seed, 5)))
    (path := lab.source / name).write_text(f"time,state\n{rows}")
    os.utime(path, (AFTERNOON.timestamp(),) * 2)


def dated(lab):
    return {name: rest for name, *rest in lab.episodes()[DATED].rows()}


def test_a_clock_that_was_never_set_chooses_nothing_and_any_label_dates_it(tmp_path):
    lab = Lab(tmp_path, rig.profile(cameras=()), ["hdf5"])
    for number, name in enumerate(["file", "command", "robot", "own"]):
        metadata = {"Recorded At": "12 March 2026"} if name == "own" else None
        lab.record(f"{name}.mcap", metadata, start_ns=(5 + 10 * number) * rig.SECOND, seconds=1.2, joints_hz=30)
    lab.record("dated.mcap", {"recorded_at": "2026-03-12"}, day=2, seconds=1.2, joints_hz=30)
    lab.robot["calibrations"] = [{"id": "always"}]
    assert lab.stages().ok, "the date cannot matter"
    lab.calibrate("early", 1), lab.calibrate("late", 10)
    report = lab.stages()
    assert sorted(report.failures) == ["arm/command.mcap", "arm/file.mcap", "arm/robot.mcap"]
    assert "the calibration early holds only from 2026-03-01" in report.failures["arm/file.mcap"]
    assert "recorded_at" in report.failures["arm/file.mcap"]

    (lab.source / "file.json").write_text('{"recorded_at": "2026-03-05 14:30"}')
    lab.mill.label("command.mcap", recorded_at="11.3.2026")
    lab.robot["labels"] = {"recorded_at": "2026-02-01"}
    assert lab.stages().ok
    found = dated(lab)
    calibration, recorded_at = found.pop("dated.mcap")
    assert (calibration, recorded_at.day) == ("early", 2), "its log time is the better evidence"
    assert found == {
        "file.mcap": ["early", AFTERNOON],
        "command.mcap": ["late", FIFTH.replace(day=11)],
        "robot.mcap": ["always", FIFTH.replace(month=2, day=1)],
        "own.mcap": ["late", FIFTH.replace(day=12)],
    }
    assert lab.captures().filter(capture_name="file.mcap")["recorded_at"].to_list() == [AFTERNOON]


def with_jump(lab, name, first_ns, later_ns):
    rigs = (rig.Rig(start_ns=start_ns, seconds=1.3, joints_hz=30, cameras=()) for start_ns in (first_ns, later_ns))
    rig.write(lab.source / name, [message for each in rigs for message in each.messages()])


def test_a_clock_that_jumps_to_another_calibration_chooses_none_until_the_label_does(tmp_path):
    lab = Lab(tmp_path, rig.profile(cameras=()), ["hdf5"])
    lab.calibrate("early", 1)
    with_jump(lab, "before.mcap", rig.MARCH + rig.DAY, rig.MARCH + 10 * rig.DAY)
    assert lab.stages().ok, "the jump cannot matter"
    lab.calibrate("late", 10)
    with_jump(lab, "forward.mcap", rig.MARCH - 900 * rig.DAY, rig.MARCH + 11 * rig.DAY)
    with_jump(lab, "back.mcap", rig.MARCH + 12 * rig.DAY, rig.MARCH + 2 * rig.DAY)
    report = lab.stages()
    assert (len(report.failures), len(lab.episodes()), lab.versions()) == (3, 0, ["v1"])
    assert "its clock jumps between 2026-03-02 " in report.failures["arm/before.mcap"]
    assert "the calibration late holds only from 2026-03-10" in report.failures["arm/before.mcap"]

    for name, day in ("before", 11), ("forward", 12), ("back", 3):
        lab.mill.label(f"{name}.mcap", recorded_at=f"2026-03-{day:02d}")
    for _ in range(2):
        assert lab.stages().ok
        found = [(name, calibration, at.day) for name, calibration, at in lab.manifest()[DATED].rows()]
        assert (
            found
            == [("before.mcap", "late", 11)] * 2 + [("back.mcap", "early", 3)] * 2 + [("forward.mcap", "late", 12)] * 2
        )
        lab.wipe_disposable()


def test_so_it_is_where_the_stamps_go_on_through_the_jump(tmp_path):
    lab = Lab(tmp_path, rig.profile(cameras=()), ["hdf5"])
    lab.calibrate("early", 1), lab.calibrate("late", 10)
    messages = rig.Rig(start_ns=rig.MARCH + rig.DAY, seconds=3, joints_hz=30, cameras=()).messages()
    set_ns = rig.MARCH + rig.DAY + 3 * rig.SECOND // 2
    late = [each._replace(log_ns=each.log_ns + 10 * rig.DAY * (each.log_ns > set_ns)) for each in messages]
    rig.write(lab.source / "a.mcap", late)
    assert "its clock jumps" in lab.stages().failures["arm/a.mcap"]


def test_the_label_overrules_only_a_clock_that_jumped(tmp_path):
    lab = Lab(tmp_path, ROWS, ["hdf5"], settle_s=0)
    lab.robot["profile"], lab.robot["labels"] = [{"name": "table", "from": "2026-03-05"}], {"recorded_at": "2026-03-11"}
    lab.calibrate("early", 1), lab.calibrate("late", 10)
    lab.profile["fps"], change_s = 1, int(FIFTH.replace(day=10).timestamp())
    times = {"runs_on": range(change_s - 70, change_s + 70), "jumps": [1700000000, *range(change_s, change_s + 5)]}
    for name, seconds in times.items():
        rows = zip(seconds, stored.numbers(0, len(seconds)), strict=True)
        (lab.source / f"{name}.csv").write_text("time,state\n" + "".join(f"{at},{value}\n" for at, value in rows))
    assert lab.stages().ok
    assert {name: found[0] for name, found in dated(lab).items()} == {"runs_on.csv": "early", "jumps.csv": "late"}


def test_a_day_is_not_enough_where_the_profile_changes_within_it(tmp_path):
    with h5py.File(stored.write_aloha(tmp_path / "arm/episode_0.hdf5"), "a") as file:
        file.attrs["recorded_at"] = "2026-03-05"
    lab = stored.drafted(tmp_path)
    lab.settings["profiles"]["rerigged"] = lab.profile
    lab.robot["profile"] = [{"name": "table"}, {"name": "rerigged", "from": "2026-03-05T12:00"}]
    assert "Add the time of day" in lab.stages().failures["arm/episode_0.hdf5"]
    lab.mill.label("episode_0.hdf5", recorded_at="2026-03-05 14:30")
    lab.stages()
    assert lab.episodes().select("profile", "recorded_at").rows() == [("rerigged", AFTERNOON)]
    with lab.hdf5() as file:
        assert datetime.fromisoformat(file.attrs["recorded_at"]) == AFTERNOON


def test_records_of_an_earlier_release_do_not_pass_a_files_time_for_a_date(tmp_path):
    lab = Lab(tmp_path, ROWS, ["hdf5"], settle_s=0)
    table(lab, "undated.csv"), table(lab, "dated.csv", int(FIFTH.timestamp()), seed=1)
    lab.stages()
    records, before = Records.read(Store(lab.store)), sorted(lab.episodes()["episode_id"])
    for capture in list(records.captures.values()):
        records.amend(capture, arrays={name: capture.arrays[name] for name in ("set", "numbers", "cameras")})
    lab.calibrate("early", 1), lab.calibrate("late", 10)
    assert list(lab.mill.status().failed) == list(lab.stages().failures) == ["arm/undated.csv"]
    lab.mill.label("undated.csv", recorded_at="2026-03-11")
    assert lab.stages().ok
    assert dated(lab) == {"dated.csv": ["early", FIFTH], "undated.csv": ["late", FIFTH.replace(day=11)]}
    assert sorted(lab.episodes()["episode_id"]) == before


def test_only_an_edited_date_in_an_export_becomes_a_label(tmp_path):
    def given_back(rows):
        writer = csv.DictWriter(text := io.StringIO(), rows[0])
        writer.writeheader(), writer.writerows(rows)
        (lab.root / "sheet.csv").write_text(text.getvalue())
        done = lab.mill.label_from_csv(lab.root / "sheet.csv")
        assert done.problems == []
        return [each.labels for each in done.entries]

    lab = Lab(tmp_path, ROWS, ["hdf5"], settle_s=0)
    table(lab, "a.csv")
    (lab.source / "notes.txt").touch()
    lab.stages()
    [row] = plain_rows(lab.episodes()["episode_id", "capture_id", "recorded_at"])
    row = with_marks(row, [])
    assert given_back([row]) == given_back([row | {"recorded_at": "3/5/26 14:30"}]) == []
    assert given_back([row | {"exported": "h00000000"}]) == [], "as release 0.1.0 wrote it"
    lab.calibrate("late", 10)
    lab.stages()
    failed, ignored = plain_rows(lab.captures())
    assert given_back([failed, ignored]) == []
    assert given_back([failed | {"recorded_at": "2026-03-11"}, ignored]) == [{"recorded_at": "2026-03-11"}]
    assert lab.stages().ok
    assert given_back([row]) == given_back(plain_rows(lab.captures())) == []
    assert given_back([row | {"recorded_at": "2026-03-12"}]) == [{"recorded_at": "2026-03-12"}]
