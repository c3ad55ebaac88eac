"""A format plug-in from outside the package is a format like the others."""

import json
import shutil
import textwrap
import uuid

import dagster as dg
import numpy as np
import pytest

import read_back
import rig
from bagmill.errors import ProjectError
from bagmill.pipelines.definitions import definitions_for
from bagmill.training import StepDataset, TrainingError
from checkout import CHECKOUT
from dask_cluster import DaskCluster, published
from lab import Lab

slow = pytest.mark.slow


def with_example(root, formats=("hdf5", "npz"), **settings):
    lab = Lab(root, formats=formats, plugins=["npz.py"], **settings)
    shutil.copy(CHECKOUT / "examples/plugins/npz.py", root)
    return lab


def with_plugin(root, body, names="abc", **settings):
    """The dataset `all` has the format `mine`, and `other` has none of it. Each call is noted in the file `calls`."""
    lab = Lab(root, rig.profile(cameras=()), ["mine"], plugins=["lab.py"], **settings)
    lab.settings["datasets"]["other"] = {"formats": ["hdf5"]}
    declare(lab, body)
    for name in names:
        lab.record(f"{name}.mcap", seconds=1.5)
    return lab


def declare(lab, body, name="mine"):
    head = f"""\
        import os, time
        from bagmill import plugins

        @plugins.format({name!r}, version=1)
        def write(episodes, folder):
            names = [episode.row["capture_name"] for episode in episodes]
            with open({str(lab.root / "calls")!r}, "a") as calls:
                print(len(names), file=calls)
        """
    (lab.root / "lab.py").write_text(textwrap.dedent(head) + textwrap.indent(textwrap.dedent(body), "    "))


def calls(lab):
    return [int(line) for line in (lab.root / "calls").read_text().split()]


def hold_out(lab, **sides):
    lab.dataset["valid"] = 0.5
    for name, side in sides.items():
        (lab.source / f"{name}.json").write_text(json.dumps({"masks": [side]}))


LISTING = '(folder / "names.txt").write_text(" ".join(names))'


def test_the_example_holds_the_rows_of_hdf5_as_the_dataset_shapes_them(tmp_path):
    lab = with_example(tmp_path, profile=rig.profile(cameras=("top", "wrist")))
    lab.dataset.update(cameras=["top"], size=[48, 48], actions={"arm": {"delta": "arm"}})
    for name in "abc":
        lab.record(f"{name}.mcap", seconds=1.5)
    hold_out(lab, a="train", b="valid", c="train")
    assert lab.stages().ok
    manifest = lab.manifest()
    for side, split in ("", "train"), ("valid/", "valid"):
        folder, rows = lab.latest() / f"{side}npz", read_back.hdf5(lab.latest() / f"{side}hdf5")
        listing = json.loads((folder / "episodes.json").read_text())
        ids = manifest.filter(split=split)["episode_id"].to_list()
        assert [entry["episode_id"] for entry in listing["episodes"]] == ids
        assert [entry["episode_id"] for entry in json.loads((folder / "bagmill.json").read_text())["episodes"]] == ids
        assert all(name.startswith("delta_") for name in listing["names"]["action.arm"])
        for entry, (expected, _) in zip(listing["episodes"], rows, strict=True):
            arrays = np.load(folder / entry["file"])
            assert sorted(arrays) == ["action", "cameras.top", "state", "time_ns"]
            assert arrays["cameras.top"].shape[1:] == (48, 48, 3)
            for name in arrays:
                np.testing.assert_array_equal(arrays[name], expected[name.replace("cameras.", "images/")], strict=True)
    with pytest.raises(TrainingError, match="holds the files of the format plug-in npz"):
        StepDataset(lab.latest() / "npz")
    assert len(StepDataset(lab.latest()).episodes) == 3


def test_an_episode_has_the_row_and_the_values_of_mill_episode(tmp_path):
    lab = with_plugin(
        tmp_path,
        """
        import pickle
        last = episodes[1:][-1]
        (folder / "in" / "depth").mkdir(parents=True)
        (folder / "in/depth/last").write_bytes(pickle.dumps((last.row, last.split, last.names, last.values, len(last))))
        """,
        "ab",
    )
    lab.robot["labels"] = {"table": 3}
    assert lab.stages().ok
    row, split, names, values, steps = np.load(lab.latest() / "mine/in/depth/last", allow_pickle=True)
    opened = lab.mill.episode(row["episode_id"])
    assert row.pop("recorded_at")[:19] == opened.row["recorded_at"][:19]
    apart = ("recorded_at", "duplicate_share")  # as in the manifest, what depends on other episodes is null
    expected = {name: value for name, value in opened.row.items() if name not in apart}
    assert {name: row[name] for name in expected} == expected
    assert (row["capture_name"], row["table"], split, names, steps) == ("b.mcap", 3, "train", opened.names, len(opened))
    assert values.keys() == opened.values.keys()
    assert all(np.array_equal(values[name], opened.values[name].astype("f4")) for name in values)


def test_its_version_is_lineage_and_remakes_only_its_own_files(tmp_path):
    lab = with_example(tmp_path)
    lab.record("a.mcap", seconds=1.5)
    lab.stages()
    first = lab.latest()
    version = json.loads((first / "npz/bagmill.json").read_text())["format_version"]
    assert version.startswith("npz.v1.")
    assert lab.mill.lineage("all")["plugins"] == [version]
    assert lab.mill.lineage(shutil.copytree(first / "npz", tmp_path / "copy"))["format_version"] == version
    assert lab.stages().datasets["all"].status == "unchanged"

    plugin = lab.root / "npz.py"
    plugin.write_text(plugin.read_text().replace("version=1", "version=2"))
    report = lab.stages()
    assert (report.converted, report.datasets["all"].status) == (0, "published")
    [change] = lab.mill.diff("all/v1", "all/v2").settings
    assert version in change
    assert "npz.v2." in change

    def is_shared(path, older=first):
        return (older / path).samefile(lab.latest() / path)

    assert is_shared("hdf5/episode_0.hdf5")
    assert not is_shared("npz/episode_000000.npz")
    second, lab.dataset["formats"] = lab.latest(), ["npz", "rlds"]
    lab.stages()
    assert is_shared("npz/episode_000000.npz", second)


@slow
def test_status_verify_gc_and_forget_know_its_files(tmp_path):
    lab = with_plugin(tmp_path, LISTING, "ab")
    lab.stages()
    lab.record("c.mcap", seconds=1.5)
    lab.dataset["keep"] = 1
    assert not lab.mill.status().up_to_date
    lab.stages()
    assert lab.mill.status().up_to_date
    lab.mill.gc()
    assert (lab.versions(), len(list(lab.store.glob("derived/plugin-files/*/*")))) == (["v2"], 1)

    file = lab.latest() / "mine/names.txt"
    file.chmod(0o644)
    file.write_text("c.mcap b.mcap a.mcap")
    assert lab.mill.verify().faults
    lab.stages()
    assert not lab.mill.verify().faults
    assert (lab.versions(), file.read_text()) == (["v2"], "a.mcap b.mcap c.mcap")

    lab.mill.forget("b.mcap", lambda _: True)
    assert not [path for path in lab.store.rglob("*") if path.is_file() and b"b.mcap c" in path.read_bytes()]
    lab.stages()
    assert (lab.latest() / "mine/names.txt").read_text() == "a.mcap c.mcap"


@pytest.mark.parametrize("side", ["train", pytest.param("valid", marks=slow)])
def test_an_episode_that_it_fails_on_holds_back_only_itself(tmp_path, side):
    lab = with_plugin(tmp_path, f'assert "b.mcap" not in names, "too bumpy"\n{LISTING}', "abcd")
    hold_out(lab, a="train", b=side, c="train", d="train")
    report = lab.stages()
    assert (lab.latest() / "mine/names.txt").read_text() == "a.mcap c.mcap d.mcap"
    assert list(report.failures) == ["arm/b.mcap"]
    assert "the format plug-in mine" in report.failures["arm/b.mcap"]
    assert "lab.py, line 9) raised AssertionError: too bumpy" in report.failures["arm/b.mcap"]
    assert report.datasets["other"].episodes == 4
    before = calls(lab)
    assert lab.stages().datasets["all"].status == "unchanged"
    assert calls(lab) == before


@slow
def test_one_that_cannot_work_fails_by_name_and_stops_no_other_dataset(tmp_path):
    lab = with_plugin(tmp_path, "pass", "abcd")
    (outside := tmp_path / "outside").write_text("the user's")
    for body, problem in {
        "import absent_library": "raised ModuleNotFoundError",
        "pass": "wrote no file",
        '(folder / "bagmill.json").touch()': "wrote bagmill.json, which bagmill adds",
        f'(folder / "link").symlink_to({str(outside)!r})': "made link, which is a link",
    }.items():
        declare(lab, body)
        (lab.root / "calls").write_text("")
        outcomes = lab.stages().datasets
        assert (outcomes["all"].status, outcomes["all"].kept_out, outcomes["other"].episodes) == ("failed", {}, 4)
        assert "the format plug-in mine" in outcomes["all"].reason
        assert problem in outcomes["all"].reason
        assert calls(lab) == [4, 1, 1, 1]
    declare(lab, f'os.link({str(outside)!r}, folder / "linked")')
    assert lab.stages().ok
    assert not (lab.latest() / "mine/linked").samefile(outside)


def test_names_that_are_taken_are_refused(tmp_path):
    lab = with_plugin(tmp_path, LISTING, "")
    assets = [
        key.path[0] for key in definitions_for(Lab(tmp_path / "plain").root).resolve_asset_graph().get_all_asset_keys()
    ]
    lab.settings["datasets"] = {}
    for name in *assets, "valid", "update", "config", "class":
        declare(lab, LISTING, name)
        with pytest.raises(ProjectError, match=rf"lab.py, line 4: the format plug-in {name} has the name of"):
            lab.mill.settings()
    declare(lab, LISTING, "../up")
    with pytest.raises(ProjectError, match="cannot name a plug-in"):
        lab.mill.settings()
    declare(lab, LISTING)
    lab.settings["datasets"] = {"all": {"formats": ["mien"]}}
    with pytest.raises(ProjectError, match=r"Did you mean 'mine'\? The formats are hdf5, lerobot, rlds, mine"):
        lab.mill.settings()


def test_it_is_an_asset_of_its_own_project(tmp_path):
    lab = with_plugin(tmp_path, LISTING, "")
    lab.save()
    definitions = definitions_for(lab.root)
    graph, mine = definitions.resolve_asset_graph(), dg.AssetKey("mine")
    assert graph.get(mine).parent_keys == {dg.AssetKey("episode_catalog")}
    assert graph.get(mine).child_keys == {dg.AssetKey("datasets"), dg.AssetKey(["datasets", "all"])}
    assert graph.get(mine).code_version.startswith("mine.v1.")
    assert mine in definitions.resolve_job_def("update").asset_layer.executable_asset_keys


@slow
def test_the_example_runs_in_a_worker_from_the_command_line_and_on_dask(tmp_path):
    with DaskCluster(tmp_path / "dask") as cluster:
        cluster.add_workers(1)
        local = with_example(tmp_path / "local", workers=1)
        remote = with_example(tmp_path / "remote", workers={"dask": cluster.address})
        for lab in local, remote:
            lab.record("a.mcap")
            assert "v1/npz" in lab.command("run").stdout
    assert "npz/episode_000000.npz" in published(local)
    assert published(remote) == published(local)
    assert "npz.v1." in local.command("lineage", "all").stdout
    assert "npz.v1." in local.command("lineage", local.latest() / "npz").stdout


@slow
@pytest.mark.parametrize("fault", ["time.sleep(600)", "os.abort()"])
def test_an_episode_that_it_hangs_or_crashes_on_holds_back_only_itself(tmp_path, fault):
    lab = with_plugin(tmp_path, f'if "b.mcap" in names: {fault}\n{LISTING}', workers=1, stall_s=3)
    assert "in the format plug-in mine" in lab.stages().failures["arm/b.mcap"]
    assert (lab.latest() / "mine/names.txt").read_text() == "a.mcap c.mcap"


@slow
def test_one_that_always_hangs_is_not_tried_again_unasked(tmp_path):
    lab = with_plugin(tmp_path, f"if os.path.exists({str(tmp_path / 'hang')!r}): time.sleep(600)\n{LISTING}", "ab")
    lab.settings.update(workers=1, stall_s=3)
    (tmp_path / "hang").touch()
    for _ in range(2):
        outcomes = lab.stages().datasets
        assert "no progress for 3 s, in the format plug-in mine" in outcomes["all"].reason
        assert (calls(lab), outcomes["other"].episodes) == ([2, 1, 1], 2)
    (tmp_path / "hang").unlink()
    assert lab.stages(retry=True).ok


@pytest.mark.servers
def test_its_folders_arrive_in_a_bucket(tmp_path, s3, s3_line):
    lab, prefix = with_plugin(tmp_path, LISTING, "ab"), uuid.uuid4().hex
    lab.dataset["publish"] = f"s3://fleet/{prefix}/"
    hold_out(lab, a="train", b="valid")
    assert lab.stages().ok
    assert [s3.get(f"{prefix}/all/v1/{side}mine/names.txt") for side in ("", "valid/")] == [b"a.mcap", b"b.mcap"]
