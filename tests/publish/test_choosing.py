"""`valid` by a group or a condition, and `limit`. Neither changes its mind as the set grows."""

import h5py
import pytest

import rig
from bagmill.formats.masks import draw
from bagmill.store.keys import key_of
from lab import Lab
from mixed import add_take, set_lab

BY_DRAW = sorted((f"room {number}" for number in range(40)), key=lambda scene: draw(key_of([scene])))


def held(lab, column="split"):
    return {name.partition(".")[0]: value for name, value in lab.manifest()["capture_name", column].iter_rows()}


def test_with_few_groups_neither_side_is_empty_and_no_group_ever_moves(tmp_path):
    lab = set_lab(tmp_path)
    lab.dataset["valid"] = {"by": "scene", "share": 0.2}
    expected = {}
    for scenes, sides in (
        ([BY_DRAW[0]], ["train"]),  # its hash would hold it out
        ([BY_DRAW[-1], BY_DRAW[-2]], ["train", "valid"]),  # their hashes would not
        ([BY_DRAW[0], BY_DRAW[1], BY_DRAW[-3], BY_DRAW[-2], None], ["train", "valid", "train", "valid", "train"]),
    ):
        for scene, side in zip(scenes, sides, strict=True):
            add_take(lab, name := f"take{len(expected)}", **{"scene": scene} if scene else {})
            expected[name] = side
        outcome = lab.stages().datasets["all"]
        assert held(lab) == expected
    assert outcome.notes == ("1 of its episodes lack the label scene, so `valid` leaves them in training.",)
    lab.wipe_disposable()
    assert lab.stages().datasets["all"].status == "unchanged"


def test_only_a_group_whose_episodes_stay_fills_an_empty_side(tmp_path):
    lab = set_lab(tmp_path)
    lab.dataset |= {"valid": {"by": "scene", "share": 0.2}, "limit": {"episodes": 2}}
    for name, scene in zip("abc", [BY_DRAW[-1], BY_DRAW[-2], BY_DRAW[0]], strict=True):
        add_take(lab, name, scene=scene)
    lab.stages()
    assert held(lab) == {"a": "train", "b": "valid"}
    assert lab.mill.status().up_to_date


def test_a_condition_outweighs_an_episodes_own_mask_train(tmp_path):
    lab = set_lab(tmp_path, {"hdf5": {"layout": "robomimic"}})
    lab.dataset["valid"] = {"where": "operator = 'op-2'"}
    add_take(lab, "a", operator="op-1", masks=["train", "better"])
    add_take(lab, "b", operator="op-2", masks=["train", "better_train", "better"])
    add_take(lab, "c")
    lab.stages()
    with h5py.File(lab.latest() / "hdf5/dataset.hdf5") as file:
        masks = {name: [int(demo[-1:]) for demo in demos] for name, demos in file["mask"].items()}
    assert (masks["train"], masks["valid"], masks["better"], masks.get("better_train")) == ([0, 2], [1], [0, 1], None)


@pytest.mark.parametrize("valid", [{"where": "scene = 'none'"}, {"by": "scene", "share": 0.01}])
def test_what_a_set_holds_out_is_never_trained_on(tmp_path, valid):
    lab = set_lab(tmp_path)
    lab.dataset["valid"] = valid
    add_take(lab, "a", scene="kitchen", masks=["train"])
    add_take(lab, "b", scene="kitchen", masks=["test"])
    lab.stages()
    assert lab.manifest().sort("capture_name")["split"].to_list() == ["train", "valid"]


def test_the_pieces_and_copies_of_a_demonstration_stay_together(tmp_path):
    lab = Lab(tmp_path, rig.profile(()), ["hdf5"])
    lab.dataset |= {"valid": {"where": "capture_name = 'a.mcap' AND duration_s > 1.5"}, "allow": ["duplicate"]}
    for name, compression in ("a", "zstd"), ("copy", "lz4"):
        recorder = rig.Rig(seconds=4, cameras=(), gripper=((0, 0.1),), silent={"/joint_states": (1.3, 2.2)})
        recorder.write(lab.source / f"{name}.mcap", compression=compression)
    lab.stages()
    assert lab.manifest()["split"].to_list() == ["valid"] * 4


@pytest.mark.parametrize(
    "setting",
    [
        {"valid": {"by": "scnee", "share": 0.2}},
        {"valid": {"where": "scnee = 'a'"}},
        {"limit": {"per": "scnee", "episodes": 1}},
    ],
)
def test_a_mistyped_label_publishes_nothing(tmp_path, setting):
    lab = set_lab(tmp_path)
    lab.dataset |= setting
    add_take(lab, "a", scene="a")
    outcome = lab.stages().datasets["all"]
    assert (outcome.status, "Did you mean 'scene'?" in outcome.reason) == ("failed", True)


@pytest.mark.slow
def test_a_limit_counts_only_what_would_be_in_and_keeps_what_is_published(tmp_path):
    lab = set_lab(tmp_path)
    lab.dataset |= {"limit": {"per": "task", "episodes": 2}, "where": "success"}
    for name in "abcde":
        add_take(lab, name, task="pick", success=name != "a", exclude=name == "b")
    add_take(lab, "f", task="push", success=True)
    outcome = lab.stages().datasets["all"]
    assert (list(held(lab)), outcome.kept_out, outcome.left_out) == ([*"cdf"], {"exclude": 1, "limit": 1}, [])
    [limited] = lab.mill.status().kept_out["all"]
    assert limited["reason"] == "the dataset has reached its `limit` of 2 episodes with the task 'pick'."
    assert "Dataset all: 1 episode past its `limit`" in lab.command("status").stdout

    lab.mill.label("b.hdf5", exclude=False)
    add_take(lab, "0", task="pick", success=True)
    assert lab.stages().datasets["all"].status == "unchanged"
    lab.mill.label("c.hdf5", exclude=True)
    lab.stages()
    assert list(held(lab)) == [*"bdf"]

    lab.dataset["limit"]["episodes"] = 1
    assert lab.stages().datasets["all"].status == "published", "no loss"
    assert lab.mill.diff("all/v2", "all/v3").removed[0].why == ["its group has reached the dataset's `limit`"]
    del lab.dataset["limit"]
    lab.stages()
    added = lab.mill.diff("all/v3", "all/v4").added
    assert (len(added), all("`limit`" in change.why[0] for change in added)) == (3, True)


def test_a_limit_can_count_each_side_apart(tmp_path):
    lab = set_lab(tmp_path)
    lab.dataset |= {"limit": {"per": "split", "episodes": 1}, "valid": {"where": "scene = 'new'"}}
    for name, scene in zip("abcd", ["old", "old", "new", "new"], strict=True):
        add_take(lab, name, scene=scene)
    lab.stages()
    assert held(lab) == {"a": "train", "c": "valid"}
