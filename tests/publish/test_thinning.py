"""A dataset's `fps` keeps every n-th step, and its actions lead from each kept step to the next."""

from fractions import Fraction

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from bagmill.errors import DatasetError
from bagmill.model.episode import Episode, EpisodeSchema, Feature
from bagmill.project.profile import Profile
from bagmill.publish.thinning import Thinning, stride_of
from bagmill.publish.thinning_rules import command_kinds, thinning_rules
from mixed import add_robot, column, set_lab, wandering, write_take

STEPS = 20
JOINTS = wandering(0, STEPS + 1, 2).astype(float)
PLACES, TURNS = wandering(1, STEPS + 1, 3).astype(float), Rotation.from_rotvec(30 * wandering(2, STEPS + 1, 3) - 60)
KEPT = [*range(0, STEPS, 3), STEPS]


def thinned(command, names="ab", others=None, annotations=None, **mapping):
    """Every third step of an episode with this action. `others` has further signals, each with its mapping."""
    values, settings = {"state.arm": JOINTS[:-1], "action.arm": command}, {"fps": 30, "state": {"arm": column("qpos")}}
    settings["action"] = {"arm": mapping if "next_state" in mapping else column("action", **mapping)}
    for signal, (rows, given) in (others or {}).items():
        values[signal], (group, _, name) = np.reshape(rows, (STEPS, 1)), signal.partition(".")
        settings |= {name: given} if group == "signals" else {group: {name: given}}
    features = tuple(
        Feature(signal, rows.dtype.name, tuple(names if signal == "action.arm" else "ab"[: rows.shape[1]]))
        for signal, rows in values.items()
    )
    episode = Episode(np.arange(STEPS), values, dict.fromkeys(values, np.arange(STEPS)), {}, {}, annotations or {})
    schema, profile = EpisodeSchema(Fraction(30), features, ()), Profile(**settings)
    rules = thinning_rules(schema, profile, command_kinds(schema, profile, lambda: [episode]))
    return Thinning(3, features, rules)(episode)


@pytest.mark.parametrize(
    ("command", "mapping", "expected"),
    [
        (JOINTS[1:], {}, JOINTS[1::3]),
        (JOINTS[1:] * 57 + 9, {}, JOINTS[1::3] * 57 + 9),
        (JOINTS[1:], {"next_state": "arm"}, JOINTS[KEPT[1:]]),
        (np.diff(JOINTS, axis=0), {}, np.diff(JOINTS[KEPT], axis=0)),
        (np.diff(JOINTS, axis=0), {"kind": "position"}, np.diff(JOINTS, axis=0)[::3]),
        (np.diff(JOINTS, axis=0) * 7, {"kind": "delta"}, np.diff(JOINTS[KEPT], axis=0) * 7),
        (np.diff(JOINTS, axis=0) * 30, {}, np.diff(JOINTS[KEPT], axis=0) * 30 / np.diff(KEPT)[:, None]),
        (np.diff(JOINTS, axis=0), {"timeout_s": 1}, np.diff(JOINTS[KEPT], axis=0) / np.diff(KEPT)[:, None]),
        (
            np.c_[np.diff(JOINTS[:, 0]), JOINTS[1:, 1]],
            {"kind": ["delta", "position"]},
            np.c_[np.diff(JOINTS[KEPT, 0]), JOINTS[1::3, 1]],
        ),
    ],
)
def test_each_kind_of_command_covers_the_longer_step(command, mapping, expected):
    assert np.allclose(thinned(command, **mapping).values["action.arm"], expected)


def test_scaled_deltas_are_not_taken_for_positions():
    with pytest.raises(DatasetError, match="Give that part a `kind`"):
        thinned(np.diff(JOINTS, axis=0) * 7)


@pytest.mark.parametrize("kind", ["delta", "tool_delta"])
@pytest.mark.parametrize(
    ("names", "written"),
    [
        ("droll dpitch dyaw", lambda turns: turns.as_euler("xyz")),
        ("rx ry rz", lambda turns: turns.as_rotvec()),
        ("qw qx qy qz", lambda turns: np.roll(turns.as_quat(canonical=True), 1, axis=1)),
        ("r00 r10 r20 r01 r11 r21", lambda turns: np.hstack([turns.apply([1, 0, 0]), turns.apply([0, 1, 0])])),
    ],
)
def test_deltas_of_a_pose_are_chained(kind, names, written):
    def deltas(steps):
        shifts, before, after = np.diff(PLACES[steps], axis=0), TURNS[steps[:-1]].inv(), TURNS[steps[1:]]
        if kind == "tool_delta":
            return np.hstack([before.apply(shifts), written(before * after)])
        return np.hstack([shifts, written(after * before)])

    episode = thinned(deltas(np.arange(STEPS + 1)), [*"xyz", *names.split()], kind=kind)
    assert np.allclose(episode.values["action.arm"], deltas(KEPT))


def test_what_happens_between_kept_steps_lands_on_the_step_that_covers_it():
    step = np.arange(STEPS)
    others = {
        "signals.discount": (np.full(STEPS, 0.5), column("discount")),
        "signals.terminated": (step == 19, column("done")),
        "signals.success": (np.isin(step, [4, 18]), column("won")),
        "observations.touch": (1.0 * (step == 4), column("touch", resample="max")),
    }
    said = {"subtask": np.where(step >= 4, "lift", ""), "interjection": np.where(step == 4, "stop", "")}
    episode = thinned(JOINTS[1:], others=others, annotations=said)
    steps_of = {name: np.flatnonzero(rows).tolist() for name, rows in (episode.values | episode.annotations).items()}
    assert episode.values["signals.discount"].ravel().tolist() == [0.125] * 6 + [0.25]
    assert (steps_of["signals.terminated"], steps_of["signals.success"]) == ([6], [1])
    assert (steps_of["observations.touch"], steps_of["subtask"][0], steps_of["interjection"]) == ([2], 2, [1])


def test_a_rate_must_be_a_whole_multiple():
    assert [stride_of(Fraction(30), 30), stride_of(Fraction(10), 3.333), stride_of(Fraction(30000, 1001), 9.99)] == [
        1,
        3,
        3,
    ]
    with pytest.raises(DatasetError, match=r"an `fps` of 14\.985 or 9\.99,"):
        stride_of(Fraction(2997, 100), 10)
    with pytest.raises(DatasetError, match="an `fps` of 30,"):
        stride_of(Fraction(30), 60)


def test_formed_actions_spans_and_rewards_follow_and_other_rates_stay_out(tmp_path):
    pose = column("qpos", ["x", "y", "z", "qx", "qy", "qz", "qw"])
    lab = set_lab(tmp_path, state={"tool": pose}, action={}, reward=column("reward"))
    lab.dataset |= {"fps": 10, "actions": {"arm": {"delta": "tool", "frame": "tool", "rotation": "axis_angle"}}}
    arrays = {"qpos": np.hstack([PLACES, TURNS.as_quat()]), "reward": np.full(STEPS + 1, 100, "i1")}
    write_take(lab.source / "take.hdf5", **arrays)
    write_take(
        add_robot(lab, "slow", lab.profile | {"fps": 25}) / "take.hdf5", **arrays | {"qpos": arrays["qpos"][::-1]}
    )
    [left_out] = lab.stages().datasets["all"].left_out
    assert "it has 25 steps a second, which is no whole multiple" in left_out.reason
    lab.mill.label(lab.manifest()["episode_id"][0], from_s=0.2, to_s=0.4, subtask="lift")
    lab.stages()
    with lab.hdf5() as file:
        assert (file.attrs["fps"], file.attrs["steps"], file["reward"][:].tolist()) == (10, 7, [300] * 7)
        assert np.flatnonzero(file["annotations/subtask"][:]).tolist() == [2, 3]
        before, action = TURNS[:18:3], file["action"][:-1]
    assert np.allclose(PLACES[:18:3] + before.apply(action[:, :3]), PLACES[3::3])
    assert (before * Rotation.from_rotvec(action[:, 3:])).approx_equal(TURNS[3::3]).all()
    assert lab.manifest().select("steps", "fps").row(0) == (7, 10)
