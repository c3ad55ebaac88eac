from fractions import Fraction

import pytest

from bagmill.errors import ProjectError
from bagmill.project.load import load_project
from rig import DAY, MARCH

GOOD = """\
robots:
  arm-1:
    source: captures
    profile: table
    labels: {scene: 007, success: yes, shift: 2}
    calibrations:
      - {id: cal-02, from: 2026-03-05 12:00:00+02:00, file: cal.yaml}
      - {id: 1, from: 2026-03-01}
profiles:
  table:
    fps: 30000/1001
    state:
      arm: {topic: /joint_states, field: position, names: [j1, j2]}
    cameras:
      top: {topic: /top, max_gap_s: .inf}
datasets:
  pick:
    formats: [hdf5, lerobot]
"""


def load(tmp_path, text=GOOD, calibration="latency_s: {top: 4e-2}", encoding="utf-8"):
    (tmp_path / "bagmill.yaml").write_bytes(text.encode(encoding))
    (tmp_path / "cal.yaml").write_text(calibration)
    return load_project(tmp_path)


def test_values_mean_what_they_look_like(tmp_path):
    project = load(tmp_path)
    assert project.settings.robots["arm-1"].labels == {"scene": "007", "success": True, "shift": 2}
    assert project.settings.profiles["table"].rate == Fraction(30000, 1001)
    assert project.calibrations["arm-1", "cal-02"].corrections.latency_of("cameras.top") == 0.04
    assert project.store_path == tmp_path / "store"


def test_a_capture_gets_the_latest_calibration_that_starts_before_it(tmp_path):
    project, change = load(tmp_path), MARCH + 4 * DAY + 10 * 3600 * 10**9
    found = [project.calibration("arm-1", time) for time in (MARCH - 1, MARCH, change - 1, change)]
    assert [each and each.id for each in found] == [None, "1", "1", "cal-02"]


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_file_saved_on_windows_is_the_same_file(tmp_path, encoding):
    assert load(tmp_path, GOOD.replace("\n", "\r\n"), encoding=encoding).settings == load(tmp_path).settings


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("field:", "feild:", r"line 13: profiles.table.state.arm.feild: unknown key 'feild'. Did you mean 'field'\?"),
        ("datasets:", "dataset:", r"line 16: .*Did you mean 'datasets'"),
        ("    fps: 30000/1001\n", "", r"line 10: profiles.table: the key 'fps' is missing"),
        ("30000/1001", "fast", r"line 11: profiles.table.fps: found 'fast'"),
        ("30000/1001", "0", r"line 11: .*greater than"),
        ("arm-1:", "Arm 1:", r"line 2: .*lower-case"),
        ("  pick:", "  ../pick:", r"line 17: .*becomes a path"),
        ("profile: table", "profile: tabel", r"line 4: .*no profile is named 'tabel'. Did you mean 'table'"),
        ("lerobot", "LeRobot", r"line 18: .*unknown format 'LeRobot'"),
        ("[hdf5, lerobot]", "{hdf5: {colour: red}}", r"line 18: .*unknown key 'colour'"),
        ("2026-03-01", "01/03/2026", r"line 8: .*not a date"),
        ("id: 1,", "id: 1.10,", r"line 8: .*Put it in quotes"),
        ("file: cal.yaml", "file: gone.yaml", r"line 6: .*gone.yaml.*cannot be read"),
        ("success: yes", "success: maybe", r"line 5: .*success is 'maybe'"),
        ("    source", "\tsource", r"line 3: .*Indent with spaces"),
        ("    profile: table\n", "    profile: table\n    source: other\n", r"line 5: .*duplicate key"),
        ("[j1, j2]", "[j1, j1]", r"line 13: .*listed twice"),
        ("topic: /top, ", "", r"line 15: .*'topic' is missing"),
        ("top: {", "state: {", r"line 15: .*keep 'state' for themselves"),
        ("field: position", "field: 'position[0'", r"line 13: .*not a field path"),
        ("datasets:", "schedule: hourly\ndatasets:", r"line 16: .*not a cron line"),
    ],
)
def test_a_mistake_is_told_with_its_line(tmp_path, old, new, message):
    with pytest.raises(ProjectError, match=f"bagmill.yaml, {message}"):
        load(tmp_path, GOOD.replace(old, new))


@pytest.mark.parametrize(
    ("calibration", "message"),
    [
        ("joint_ofsets: {}", r"line 1: .*Did you mean 'joint_offsets'"),
        ("latency_s:\n  tpo: 0.1", r"line 2: .*has no 'tpo'.*Did you mean 'top'"),
        ("joint_offsets: {j1: '0,5'}", r"line 1: .*found '0,5'"),
        ("joint_offsets: {j1: .nan}", r"line 1: .*finite"),
    ],
)
def test_a_mistake_in_a_calibration_names_that_file(tmp_path, calibration, message):
    with pytest.raises(ProjectError, match=f"cal.yaml, {message}"):
        load(tmp_path, calibration=calibration)


@pytest.mark.slow
def test_a_file_that_expands_without_end_is_refused(tmp_path):
    lines = [f"a{n + 1}: &a{n + 1} [{', '.join([f'*a{n}'] * 9)}]" for n in range(12)]
    with pytest.raises(ProjectError, match="expands past"):
        load(tmp_path, "\n".join(["a0: &a0 x", *lines]))
    with pytest.raises(ProjectError):
        load(tmp_path, "[" * 2000)


def test_a_missing_project_says_how_to_get_one(tmp_path):
    with pytest.raises(ProjectError, match="bagmill init"):
        load_project(tmp_path)
