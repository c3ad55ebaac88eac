"""The disk estimates of `init` and `status`, against what a run then writes."""

import shutil

import pytest
import yaml

from bagmill.draft import project_file
from bagmill.publish.forecast import default_sizes
from bagmill.readers.discovery.folders import list_source
from lab import FORMATS, Lab
from rig import Rig
from stored import drafted


def used(folder):
    return sum({(stat := path.stat()).st_ino: stat.st_size for path in folder.rglob("*") if path.is_file()}.values())


def test_each_format_is_foreseen_within_a_quarter(tmp_path):
    lab = Lab(tmp_path)
    for name in ("a.mcap", "b.mcap"):
        lab.record(name, size=(240, 160))
    sizes = default_sizes(list_source(lab.source).captures, lab.profile, {})
    lab.stages()
    assert sizes == pytest.approx({name: used(lab.latest() / name) for name in FORMATS}, rel=0.25)


@pytest.mark.slow
@pytest.mark.parametrize("name", ["lerobot-v20-gr1", "rlds-bridge", "wx200-diag-ros1"])
def test_a_run_on_real_recordings_takes_what_status_said(tmp_path, recordings, name):
    lab = drafted(tmp_path, FORMATS, recordings / name)
    needed = lab.mill.status().bytes_needed
    sizes = default_sizes(list_source(recordings / name).captures, lab.profile, {})
    lab.run()
    assert needed == pytest.approx(used(lab.store), rel=0.25)
    assert sizes == pytest.approx({name: used(lab.latest() / name) for name in FORMATS}, rel=0.25)
    shutil.rmtree(lab.store)


@pytest.mark.parametrize(("large", "times", "kept"), [(1000, 1000, 3), (10**9, 0, 3), (1000, 0, 1)])
def test_init_leaves_out_a_format_only_if_it_passes_both_limits(tmp_path, monkeypatch, large, times, kept):
    monkeypatch.setattr(project_file, "_LARGE_BYTES", large)
    monkeypatch.setattr(project_file, "_LARGE_TIMES", times)
    Rig().write(tmp_path / "arm/a.mcap")
    draft = project_file.write_draft(tmp_path / "arm", tmp_path)
    assert len(yaml.safe_load(draft.path.read_text())["datasets"]["arm"]["formats"]) == kept
    assert sum("is left out: it would take about" in note for note in draft.notes) == 3 - kept
