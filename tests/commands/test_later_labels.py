"""The viewer and `diff` show labels as the catalog has them."""

import polars as pl

import rig
from bagmill.store.store import Store
from bagmill.viewer.live_catalog import LiveCatalog
from lab import Lab


def test_the_viewer_shows_what_a_file_gave_after_the_label_was_cleared(tmp_path):
    lab = Lab(tmp_path, rig.profile(cameras=()), ["hdf5"])
    lab.record("a.mcap")
    lab.stages()
    lab.mill.label("a.mcap", task=None)
    (lab.source / "a.yaml").write_text("task: pick")
    lab.stages()
    lab.mill.label("a.mcap", scene="sink")
    catalog = LiveCatalog(Store(lab.store), lab.mill.settings)
    assert catalog.now().episodes.select("task", "scene").rows() == [("pick", "sink")]
    lab.mill.label("a.mcap", task=None)
    assert catalog.now().episodes.select("task", "scene").rows() == [(None, "sink")]
    assert lab.mill.lineage("ARM/A.mcap")["capture_name"] == "a.mcap"


def test_a_credential_in_an_older_version_is_not_printed(tmp_path):
    lab = Lab(tmp_path, rig.profile(cameras=()), ["hdf5"])
    lab.record("a.mcap")
    lab.stages()
    older, manifest = lab.latest() / "manifest.parquet", lab.manifest()
    older.chmod(0o644)
    manifest.with_columns(labels=pl.lit('{"api_key": "planted-1"}')).write_parquet(older)
    lab.mill.label("a.mcap", task="pick")
    lab.stages()
    [change] = lab.mill.diff("all").changed
    assert 'api_key: "(credential)" → null' in change.why
