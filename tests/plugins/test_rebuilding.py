"""A plug-in runs again when it, or what it read, has changed. One that goes wrong fails only its capture."""

import re
import shutil
import sys
import textwrap

import numpy as np
import pytest

import rig
from bagmill.errors import ProjectError, StoreError
from bagmill.watch import find_work
from lab import Lab

HEAD = """
import pathlib, time
import numpy as np
from bagmill import plugins

def note(name):
    with pathlib.Path(__file__).with_name("calls").open("a") as file:
        file.write(name + " ")
"""
TWO_CHECKS = """
@plugins.check("length", version=1, below=50, keeps_out=True)
def length(episode):
    note("length")
    return len(episode)

@plugins.check("has_scene", version=1)
def has_scene(episode):
    note("has_scene")
    return episode.row["scene"] is not None
"""


def write(lab, text):
    (lab.root / "lab.py").write_text(HEAD + textwrap.dedent(text))
    lab.settings["plugins"] = ["lab.py"]


def calls(lab):
    """Run, and return which plug-ins were called."""
    (file := lab.root / "calls").write_text("")
    lab.report = lab.stages()
    return sorted(file.read_text().split())


def two_captures(root, cameras=()):
    lab = Lab(root, rig.profile(cameras), formats=["hdf5"])
    lab.record("long.mcap", seconds=2), lab.record("short.mcap", seconds=1.3)
    return lab


@pytest.fixture
def lab(tmp_path):
    return two_captures(tmp_path)


@pytest.mark.slow
def test_a_check_runs_alone_and_only_when_its_code_or_a_label_that_it_read_changes(tmp_path):
    lab = two_captures(tmp_path, ("top",))
    lab.stages()
    shutil.rmtree(lab.source), lab.source.mkdir()
    (lab.store / "raw").rename(lab.root / "away")  # so that no capture can be opened
    results = {path: path.stat().st_mtime_ns for path in lab.store.glob("derived/[eghmsv]*/*/*/result.json")}
    write(lab, TWO_CHECKS)
    assert re.search(r"to be checked by has_scene\.v1\.\w+, length\.v1\.", lab.mill.status().stale[0].why)
    assert calls(lab) == ["has_scene"] * 2 + ["length"] * 2
    assert {path: path.stat().st_mtime_ns for path in results} == results
    assert lab.manifest()["capture_name"].to_list() == ["long.mcap"]
    assert lab.mill.diff("all/v1", "all/v2").removed[0].why == ["it has the flag length"]
    (lab.root / "away").rename(lab.store / "raw")

    before = lab.inodes()
    assert (calls(lab), lab.inodes()) == ([], before)
    lab.settings["checks"] = {"length": 10}
    assert (calls(lab), len(lab.manifest())) == ([], 2)
    lab.mill.label(["long.mcap"], {"task": "pick"})
    assert calls(lab) == []
    lab.mill.label(["long.mcap"], {"scene": "kitchen", "length": "of the towel"})
    assert calls(lab) == ["has_scene"]
    assert lab.episodes()["has_scene", "label_length"].rows() == [(1, "of the towel"), (0, None)]

    write(lab, TWO_CHECKS.replace("return len(episode)", "return 2 * len(episode)"))
    assert calls(lab) == ["length"] * 2
    assert lab.episodes()["length"].to_list() == (2 * lab.episodes()["steps"]).to_list()
    [change] = lab.mill.diff(*(f"all/{name}" for name in lab.versions()[-2:])).settings
    assert change.startswith('plugins.check.length: "length.v1.')
    lab.mill.gc()
    assert (calls(lab), len(list(lab.store.glob("derived/measurements/*/*")))) == ([], 6)
    del lab.settings["plugins"], lab.settings["checks"]
    assert calls(lab) == []
    assert ("has_scene" in lab.episodes(), lab.episodes()["length"][0]) == (False, "of the towel")


@pytest.mark.slow
def test_a_checks_column_in_an_exported_sheet_is_no_label(lab):
    write(lab, TWO_CHECKS)
    lab.stages()
    (lab.root / "sheet.csv").write_text(lab.command("episodes", "--csv").stdout)
    lab.command("label", "--csv", "sheet.csv")
    assert not list(lab.store.glob("records/labels/*"))


def test_an_edit_of_one_cameras_plugin_encodes_no_other_camera_and_a_column_none(tmp_path):
    text = """
        @plugins.picture("dim", version=1)
        def dim(rgb):
            return rgb // 2
        @plugins.column("level", version=1)
        def level(episode):
            return episode.frames("top")[:].max(axis=(1, 2, 3))
        """
    lab = Lab(tmp_path, rig.profile(("top", "side")), formats=["lerobot"])
    lab.record("a.mcap", seconds=1.2)
    lab.profile["cameras"]["top"]["plugin"], lab.profile["observations"] = "dim", {"peak": {"plugin": "level"}}
    write(lab, text)
    steps = lab.stages().frames_encoded // 2
    write(lab, text := text.replace("// 2", "// 4"))
    assert lab.mill.status().stale[0].why.startswith("the picture plug-in dim is now dim.v1.")
    assert lab.stages().frames_encoded == steps > 0
    [episode_id] = lab.episodes()["episode_id"]
    assert lab.mill.episode(episode_id).values["observations.peak"].tolist() == [[63]] * steps
    write(lab, text.replace('"level", version=1', '"level", version=2'))
    assert lab.stages().frames_encoded == 0
    assert "+level.v2." in lab.mill.diff("all/v2", "all/v3").changed[0].why[0]
    del lab.profile["cameras"]["top"]["plugin"]
    with pytest.raises(StoreError, match="picture plug-in that its profile lacks"):
        lab.mill.episode(episode_id).frames("top")[0]


def test_dagsters_sensor_sees_an_edit_of_a_file_that_a_plugin_imports(lab):
    write(lab, '@plugins.check("mine", version=1)\ndef mine(episode):\n    from limits import LIMIT\n    return LIMIT')
    (lab.root / "limits.py").write_text("LIMIT = 1")
    lab.stages()
    assert find_work(lab.mill.settings())[0] is None
    (lab.root / "limits.py").write_text("LIMIT = 2")
    assert find_work(lab.mill.settings())[0]
    lab.stages()
    assert lab.episodes()["mine"].to_list() == [2, 2]


def test_a_column_cannot_change_the_recorded_values_and_may_use_an_earlier_one(lab):
    text = """
        @plugins.column("spoil", version=1)
        def spoil(episode):
            episode.values["state.arm"][:] = 0
            return np.arange(len(episode)) % 2 == 0
        @plugins.column("both", version=1)
        def both(episode):
            return np.c_[episode.values["observations.even"], episode.state[:, 1]]
        """
    write(lab, text)
    lab.record("rejected.mcap", seconds=0.6)
    lab.profile["observations"] = {"even": {"plugin": "spoil"}, "pair": {"plugin": "both", "names": ["even", "j2"]}}
    assert lab.stages().rejected == 1
    with lab.hdf5() as file:
        assert file["observations/even"][:4, 0].tolist() == [True, False, True, False]
        assert np.ptp(file["observations/qpos"][:, 1]) > 1
        assert (file["observations/pair"][:, 1] == file["observations/qpos"][:, 1]).all()


def failing(lab, kind, wrong):
    """A plug-in that goes wrong for the short capture, or for a picture plug-in for any picture."""
    sound = {"check": "1", "column": "np.ones(len(given))", "picture": "given"}[kind]
    test = "True" if kind == "picture" else "len(given) < 50"
    write(lab, f'@plugins.{kind}("mine", version=1)\ndef mine(given):\n    return {wrong} if {test} else {sound}')
    lab.profile["observations"] = {"mine": {"plugin": "mine"}} if kind == "column" else {}
    for camera in lab.profile["cameras"].values():
        camera["plugin"] = "mine"
    return sound


@pytest.mark.parametrize(
    ("kind", "wrong", "reason"),
    [
        ("check", "1 / 0", "line 11) raised ZeroDivisionError"),
        pytest.param(
            "check",
            "given.state",
            "returned an array of the shape (39, 3), but one number or None",
            marks=pytest.mark.slow,
        ),
        pytest.param(
            "column",
            "np.ones(3)",
            "returned an array of the shape (3,), but numbers of the shape (39,) or (39, N)",
            marks=pytest.mark.slow,
        ),
        pytest.param("column", "None", "returned None, but numbers", marks=pytest.mark.slow),
        ("column", "np.full(len(given), np.nan)", "returned nan for step 0"),
        ("picture", "given / 2", "returned float64 of the shape (64, 96, 3), but uint8"),
    ],
)
def test_a_plugin_that_goes_wrong_fails_its_capture_by_name_until_it_is_mended(tmp_path, kind, wrong, reason):
    lab = two_captures(tmp_path, ("top",) * (kind == "picture"))
    sound = failing(lab, kind, wrong)
    failures = lab.stages().failures
    assert sorted(failures) == ["arm/long.mcap"] * (kind == "picture") + ["arm/short.mcap"]
    assert failures["arm/short.mcap"].startswith(f"the {kind} plug-in mine (")
    assert reason in failures["arm/short.mcap"]
    assert lab.stages().earlier_failures == failures
    failing(lab, kind, sound)
    assert lab.stages().datasets["all"].episodes == 2


@pytest.mark.slow
def test_a_check_whose_frames_are_away_is_tried_again_but_not_one_that_lacks_a_file_of_its_own(tmp_path):
    lab = two_captures(tmp_path, ("top",))
    lab.stages()
    text = """
        @plugins.check("red", version=1)
        def red(episode):
            return episode.frames("top")[0][56, 20, 0] if len(episode) > 50 else open("no such weights")
        """
    write(lab, text)
    for folder in (lab.store / "raw", lab.source):
        folder.rename(lab.root / f"{folder.name} away")
    lab.source.mkdir()
    assert sorted(lab.stages().failures) == ["arm/long.mcap", "arm/short.mcap"]
    shutil.copytree(lab.root / "raw away", lab.store / "raw", dirs_exist_ok=True)
    assert "raised FileNotFoundError" in lab.stages().earlier_failures["arm/short.mcap"]
    assert lab.episodes()["red"].to_list() == [pytest.approx(220, abs=5)]


def test_a_failed_check_is_forgotten_with_its_plugin_and_no_new_check_retries_a_broken_capture(lab):
    (lab.source / "broken.mcap").write_bytes((lab.source / "long.mcap").read_bytes()[:600])
    lab.settings["settle_s"] = 0
    lab.stages()
    failing(lab, "check", "1 / 0")
    assert list(lab.stages().failures) == ["arm/short.mcap"]
    del lab.settings["plugins"]
    assert lab.stages().episodes == 2
    before = lab.inodes()
    lab.stages()
    assert lab.inodes() == before


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["check", "column", "picture"])
def test_a_plugin_that_hangs_fails_its_capture_by_name(tmp_path, kind):
    lab = two_captures(tmp_path, ("top",) * (kind == "picture"))
    lab.settings.update(workers=1, stall_s=3)
    sound = failing(lab, kind, "time.sleep(99)")
    failures = lab.stages().failures
    assert len(failures) == 1 + (kind == "picture")
    assert f"no progress for 3 s, in the {kind} plug-in mine, in mine (lab.py, line 11)" in failures["arm/short.mcap"]
    failing(lab, kind, sound)
    assert lab.stages().datasets["all"].episodes == 2


@pytest.mark.parametrize(
    ("name", "change", "message"),
    [
        ("steps", {}, "the check plug-in steps has a name that the catalog keeps"),
        ("frozen_camera", {}, "has the name of a built-in flag"),
        ("mine", {"checks": {"mien": 1}}, "unknown key 'mien'. Did you mean 'mine'"),
        ("mine", {"checks": {"frozen_s": 0}}, "checks.frozen_s: found 0. It should be greater than 0"),
        ("mine", {"datasets": {"all": {"formats": "hdf5", "allow": "mine"}}}, "'mine' keeps no episode out"),
        ("mine", {"observations": {"x": {"plugin": "mine"}}}, "observations.x.plugin: 'mine' is a check plug-in"),
        ("mine", {"observations": {"x": {"plugin": "mine", "scale": 2}}}, "with `plugin` takes no `scale`"),
        ("mine", {"cameras": {"x": {"topic": "/x", "plugin": "mask"}}}, "no picture plug-in is named 'mask'"),
        ("mine", {"depth": {"x": {"topic": "/x", "plugin": "mask"}}}, "only a signal under `cameras` takes `plugin`"),
    ],
)
def test_settings_that_do_not_fit_the_plugins_are_refused(tmp_path, name, change, message):
    lab = Lab(tmp_path)
    write(lab, f'@plugins.check("{name}", version=1, above=1)\ndef f(episode): ...')
    (lab.settings if change.keys() & {"checks", "datasets"} else lab.profile).update(change)
    with pytest.raises(ProjectError, match=message):
        lab.mill.status()


READERS_OF_A_FILE = {
    "at import": "LIMIT = int(HERE.with_name('limit.txt').read_text())\nlimit = lambda: LIMIT",
    "cached": "import functools\nlimit = functools.cache(lambda: int(np.loadtxt(HERE.with_name('limit.txt'))))",
    "module": "import sys\nsys.path.insert(0, str(HERE.parent / 'sub'))\nfrom far_limit import limit",
}


@pytest.mark.slow
@pytest.mark.parametrize("workers", [0, 1])
@pytest.mark.parametrize("way", READERS_OF_A_FILE)
def test_results_are_made_anew_when_a_file_that_the_plugin_read_changes(lab, way, workers, monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))
    text = """
        @plugins.check("mine", version=1)
        def mine(episode):
            note(HERE.with_name("calls").read_text()[:0] + "mine")
            with __import__("tempfile").NamedTemporaryFile(dir=HERE.parent) as file:
                pathlib.Path(file.name).read_bytes()
            return limit()
        """
    write(lab, f"HERE = pathlib.Path(__file__)\n{READERS_OF_A_FILE[way]}\n{textwrap.dedent(text)}")
    lab.settings["workers"] = workers
    (lab.root / "sub").mkdir()
    for limit in (1, 22, 333):
        (lab.root / "limit.txt").write_text(str(limit))
        (lab.root / "sub/far_limit.py").write_text(f"def limit(): return {limit}")
        assert find_work(lab.mill.settings())[0]
        assert len(lab.mill.status().stale) == (limit > 1)
        assert calls(lab) == ["mine"] * 2
        assert lab.episodes()["mine"].to_list() == [limit] * 2
        assert (find_work(lab.mill.settings())[0], calls(lab)) == (None, [])
    assert not lab.mill.verify().faults
    shutil.rmtree(lab.root / "sub")  # or the plug-ins of later tests would count the module as theirs


def test_a_file_that_changes_during_a_run_gives_no_second_result_under_one_lineage(lab):
    write(lab, '@plugins.column("mine", version=1)\ndef mine(_): return pathlib.Path(__file__ + ".txt").read_text()')
    lab.store.joinpath("records").mkdir(parents=True)
    (file := lab.root / "lab.py.txt").write_text("old")
    [before] = lab.mill.settings().plugins
    assert before(None) == "old"
    file.write_text("newer")
    with pytest.raises(OSError, match=r"lab\.py\.txt changed while a plug-in used it"):
        before(None)
    [after] = lab.mill.settings().plugins
    assert (after(None), after.lineage != before.lineage) == ("newer", True)
    file.write_text("old")
    assert [plugin.lineage for plugin in lab.mill.settings().plugins] == [before.lineage]
