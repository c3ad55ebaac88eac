"""Rewards, flags and simulator states that a profile maps reach the default layouts."""

import json

import numpy as np
import pyarrow.parquet as pq

import read_back
import rig
from scored import record_scored, scored_lab


def test_mapped_signals_replace_the_derived_ones(tmp_path):
    lab = scored_lab(tmp_path)
    record_scored(lab, 0)
    assert lab.stages().ok
    with lab.hdf5() as file:
        ours = {name: file[name][:] for name in ("reward", "discount", "terminated", "success", "sim_state")}
        tenths = (file["time_ns"][:] - rig.MARCH) // 10**8
        assert "fail" not in file
    assert np.array_equal(ours["reward"], tenths)
    assert np.array_equal(ours["terminated"], tenths >= 10)
    assert np.allclose(ours["sim_state"][:, 1], tenths, atol=0.5)
    table = pq.read_table(lab.latest() / "lerobot/data/chunk-000/file-000.parquet")
    [(_, facts)] = read_back.rlds(lab.latest() / "rlds")
    for name, values in ours.items():
        assert table["source.sim_state" if name == "sim_state" else f"next.{name}"].to_pylist() == values.tolist()
        assert facts["record"][f"steps/{name.replace('terminated', 'is_terminal')}"] == values.ravel().tolist()
    assert table["next.done"].to_pylist() == ours["terminated"].tolist()
    assert json.loads((lab.latest() / "hdf5/bagmill.json").read_text())["signals"] == list(ours)


def test_the_catalog_sums_up_the_signals_of_a_bag(tmp_path):
    lab, metrics = scored_lab(tmp_path), ("return", "success_once", "success_at_end", "fail_once", "fail_at_end")
    record_scored(lab, 0)
    assert lab.stages().ok
    with lab.hdf5() as file:
        assert lab.episodes().select("success", *metrics).row(0) == (
            True,
            file["reward"][:].sum(),
            True,
            True,
            None,
            None,
        )
    lab.profile = lab.settings["profiles"]["table"] = rig.profile((), fps=10, fail=lab.profile["success"])
    assert lab.stages().ok
    assert lab.episodes().select("success", *metrics).row(0) == (None, None, None, None, True, True)
