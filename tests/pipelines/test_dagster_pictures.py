import base64
import io
import re
import shutil
from pathlib import Path

import dagster as dg
import numpy as np
import pytest
from PIL import Image

import rig
from bagmill.pipelines.instance import open_instance
from bagmill.store.store import Store
from dagster_ui import colours
from lab import Lab, age
from viewing import ids_of, true_times


def metadata_by_name(lab):
    with open_instance(Store(lab.store)) as instance:
        records = instance.fetch_materializations(dg.AssetKey("capture"), 10, ascending=True).records
    return [(each.partition_key, each.asset_materialization.metadata) for each in records]


def encoded(value):
    return re.search(r"base64,(.*?)\)", value.value)[1]


def pixels(value):
    return np.asarray(Image.open(io.BytesIO(base64.b64decode(encoded(value)))).convert("RGB")).astype(int)


@pytest.mark.slow
def test_each_capture_has_pictures_and_forget_erases_its_history(tmp_path):
    lab = Lab(tmp_path, formats=["hdf5"])
    for name, seconds in (("a", 1.5), ("b", 1.8)):
        lab.record(f"{name}.mcap", seconds=seconds)
    age(Path(shutil.copy(__file__, lab.source / "broken.mcap")))
    lab.run()
    shown = dict(metadata_by_name(lab))
    sheet, plot = shown["arm/a.mcap"]["contact sheet"], shown["arm/a.mcap"]["plot"]
    ends = [rig.time_shown(pixels(sheet)[5:91, at : at + 128].astype(np.uint8)) for at in (0, 640)]
    assert ends == pytest.approx(true_times(lab, ids_of(lab)["a"])[[0, -1]], abs=1e-3)
    # In the second row is j2, whose state is sin(2t): it peaks at 0.785 s of the 1.5.
    rows, columns = np.nonzero(np.diff(pixels(plot)[31:60, 120:, ::2])[..., 0] > 100)
    assert columns[rows == rows.min()].mean() / 644 == pytest.approx(0.785 / 1.5, abs=0.04)

    for name in ("a.mcap", "broken.mcap"):
        lab.mill.forget(name, lambda _: True)
    history = b"".join(each.read_bytes() for each in (lab.store / "dagster").rglob("*") if each.is_file())
    for gone, kept in ((sheet, shown["arm/b.mcap"]["contact sheet"]), (plot, shown["arm/b.mcap"]["plot"])):
        # In pieces, since SQLite spreads a long text over pages.
        pieces = [set(re.findall(".{60}", encoded(each)[1200:])) for each in (gone, kept)]
        assert not any(each.encode() in history for each in pieces[0] - pieces[1] if each not in encoded(kept))
        assert any(each.encode() in history for each in pieces[1])
    for text in ("a.mcap", "broken.mcap", shown["arm/a.mcap"]["capture_id"].value):
        assert text.encode() not in history, text
    assert metadata_by_name(lab) == [("arm/b.mcap", shown["arm/b.mcap"])]
    with open_instance(Store(lab.store)) as instance:
        assert colours(instance) == {"arm/b.mcap": "green"}
        assert instance.get_latest_materialization_event(dg.AssetKey("capture")).dagster_event.partition == "arm/b.mcap"
