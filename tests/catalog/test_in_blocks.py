"""What a run does a block at a time, to keep its memory low, gives the same as doing it at once."""

import numpy as np
import polars as pl

from bagmill.catalog.row_views import RowViews
from bagmill.formats.lerobot.statistics import QUANTILES, FeatureStatistics
from bagmill.store.files import sealed, write_sealed


def test_quantiles_of_many_steps_are_those_of_each_column():
    values = np.random.default_rng(0).normal(np.arange(5), size=(20_000, 5)).astype(np.float32).astype(float)
    values[::7, 2] = np.nan
    found = FeatureStatistics(len(values)).add(values[:123]).add(values[123:]).statistics()
    for name, share in QUANTILES.items():
        assert found[name] == np.nanquantile(values, share, axis=0).tolist()


def test_a_long_sealed_file_has_the_bytes_of_a_short_one(tmp_path):
    value = {"files": {f"é/{number}.mp4": (number, "ab") for number in range(700)}, "results": []}
    write_sealed(tmp_path / "long.json", value)
    assert (tmp_path / "long.json").read_bytes() == sealed(value)


def test_rows_can_be_read_in_any_order():
    rows = RowViews(pl.DataFrame({"number": range(1001)}))
    order = [0, 249, 250, 1000, 249, 999, 500, 0]
    assert [rows[each]["number"] for each in order] == order
