"""`diff` gives each episode once, with the reason that held when the version was published."""

import json

import pytest

import rig
from bagmill.store.files import read_sealed, sealed
from lab import Lab


@pytest.fixture
def lab(tmp_path):
    lab = Lab(tmp_path, rig.profile(cameras=()), ["hdf5"])
    lab.dataset["where"] = "success"
    for name in "abc":
        lab.record(f"{name}.mcap", {"success": "true", "task": "pick"})
    lab.stages()
    return lab


def reasons(lab, old, new):
    difference = lab.mill.diff(f"all/v{old}", f"all/v{new}")
    changes = [(kind, change) for kind in ("added", "removed", "changed") for change in getattr(difference, kind)]
    assert len({change.episode_id for _, change in changes}) == len(changes)
    return {change.capture[4]: f"{kind}: {'; '.join(change.why)}" for kind, change in changes}


def as_release_one_wrote(version):
    settings = read_sealed(path := version / "settings.json")
    path.unlink()
    path.write_bytes(sealed({name: settings[name] for name in settings if name not in ("departures", "recipes")}))


@pytest.mark.parametrize("is_recorded", [True, False])
def test_each_reason_is_the_one_that_held_then_whatever_came_after(lab, is_recorded):
    lab.record("d.mcap", {"success": "true", "task": "pick"})
    lab.record("e.mcap", {"success": "true", "task": "push"})
    lab.stages()
    lab.mill.label("a.mcap", exclude=True)
    (lab.source / "b.json").write_text('{"success": false, "operator": "op-1"}')
    lab.dataset["where"] = "success AND task = 'pick'"
    lab.stages()
    lab.mill.label("a.mcap", exclude=None)
    lab.mill.label("b.mcap", success=True)
    lab.mill.label("e.mcap", exclude=True)
    lab.stages()
    for version in () if is_recorded else lab.store.glob("datasets/all/v*"):
        as_release_one_wrote(version)
    lab.wipe_disposable()
    assert reasons(lab, 1, 2) == dict.fromkeys("de", "added: its capture is new")
    assert reasons(lab, 2, 1) == dict.fromkeys("de", "removed: its capture came after all/v1")
    assert reasons(lab, 2, 3) == {
        "a": "removed: it has the label `exclude`",
        "b": "removed: it no longer matches `where`, after success: true → false",
        "e": "removed: it no longer matches: `where` changed",
    }
    assert reasons(lab, 3, 4) == {
        "a": "added: its label `exclude` was taken back",
        "b": "added: it now matches `where`, after success: false → true",
    }


def test_a_version_records_why_episodes_left_but_nothing_that_tells_which(lab):
    ids = lab.manifest().select("episode_id", "capture_id").row(0)
    lab.robot["exclude"] = ["a.mcap"]
    lab.stages()
    lab.mill.label("b.mcap", exclude=True)
    lab.stages()
    assert reasons(lab, 1, 3) == {
        "a": "removed: in v2, its robot's `include` or `exclude` leaves its capture out",
        "b": "removed: it has the label `exclude`",
    }
    lab.mill.forget("a.mcap", lambda _: True)
    assert lab.versions() == ["v2", "v3"]
    for path in (path for path in lab.store.glob("datasets/all/v*/**/*") if path.is_file()):
        assert not [word for word in (*ids, "a.mcap") if word.encode() in path.read_bytes()], path
    assert reasons(lab, 2, 3) == {"b": "removed: it has the label `exclude`"}
    assert lab.mill.verify().faults == []


def test_a_capture_that_stopped_converting_is_blamed_and_not_where(lab):
    lab.settings["profiles"]["wrong"] = wrong = rig.profile(cameras=())
    wrong["state"]["arm"]["topic"] = "/mistyped"
    lab.robot["profile"] = [{"name": "table"}, {"name": "wrong", "from": "2026-03-01T02:30:00Z"}]
    lab.stages(accept_loss=True)
    lab.robot["profile"] = "table"
    lab.stages()
    assert reasons(lab, 1, 2) == {"c": "removed: its capture failed to convert"}
    assert reasons(lab, 2, 3) == {"c": "added: it is back, after it left v2 because its capture failed to convert"}


def test_a_new_split_is_blamed_only_for_the_episodes_that_it_moved(lab):
    lab.dataset["where"] = None
    lab.record("d.mcap", seconds=4, silent={"/joint_states": (1.8, 2.1)})
    lab.stages()
    first, second = lab.manifest().filter(capture_name="d.mcap")["episode_id"]
    lab.profile["state"]["arm"]["max_gap_s"] = lab.profile["state"]["gripper"]["max_gap_s"] = 1
    lab.mill.label("a.mcap", exclude=True)
    lab.stages()
    difference = lab.mill.diff("all")
    excluded, joined = difference.removed
    assert (excluded.why, joined.episode_id, difference.added) == (["it has the label `exclude`"], second, [])
    assert joined.why[0].startswith("its capture was split anew: converter_version")
    assert first in [change.episode_id for change in difference.changed]


@pytest.mark.slow
def test_the_command_names_an_episode_with_several_changes_once(lab):
    lab.mill.label("a.mcap", task="push", operator="op-1")
    lab.stages()
    printed = lab.command("diff", "all").stdout
    assert printed.count("arm/a.mcap") == 1
    assert '1 episode changed: task: "pick" → "push"; operator: null → "op-1"' in printed
    assert len(json.loads(lab.command("diff", "all", "--json").stdout)["changed"][0]["why"]) == 2
