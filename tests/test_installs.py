"""The package works as users get it, away from the checkout."""

import re
import subprocess
import sys
import zipfile

import pytest

from checkout import CHECKOUT
from lab import FORMATS, Lab

pytestmark = pytest.mark.slow


def run(*words, cwd):
    done = subprocess.run(list(map(str, words)), cwd=cwd, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout[-2000:] + done.stderr[-2000:]
    return done.stdout


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_an_install_runs_the_demo(tmp_path, source):
    package = f"git+{CHECKOUT.as_uri()}"
    if source == "wheel":
        run(sys.executable, "-m", "build", "--installer", "uv", "--outdir", tmp_path, CHECKOUT, cwd=tmp_path)
        [package] = tmp_path.glob("*.whl")
        names = zipfile.ZipFile(package).namelist()
        assert "bagmill/assets/episodes.py" in names
        static = [*(CHECKOUT / "src/bagmill/viewer/static").rglob("*.*"), *(CHECKOUT / "src/bagmill").rglob("*.yaml")]
        assert {each.relative_to(CHECKOUT / "src").as_posix() for each in static} < set(names)
        assert all(name.startswith("bagmill") for name in names)
    uv = [sys.executable, "-m", "uv"]
    run(*uv, "venv", "--python", sys.executable, "venv", cwd=tmp_path)
    run(
        *uv,
        "pip",
        "install",
        "--compile-bytecode",
        "--python",
        "venv/bin/python",
        "-c",
        CHECKOUT / "constraints.txt",
        package,
        cwd=tmp_path,
    )
    shown = run(tmp_path / "venv/bin/bagmill", "demo", "project", cwd=tmp_path)
    assert "Dataset demo: v1 published, 7 episodes" in shown
    assert "Try next" in shown
    assert "v1 unchanged" in run(tmp_path / "venv/bin/bagmill", "demo", "project", cwd=tmp_path)


def test_the_small_install_runs_the_adapter_and_the_loader(tmp_path):
    lab = Lab(tmp_path / "project")
    lab.dataset["actions"] = {"arm": {"delta": "arm"}}
    lab.record("a.mcap"), lab.stages()
    uv = [sys.executable, "-m", "uv"]
    run(*uv, "venv", "--python", sys.executable, tmp_path / "venv", cwd=tmp_path)
    page = (CHECKOUT / "docs/adapter.md").read_text()
    install = *uv, "pip", "install", "--python", tmp_path / "venv", "-c", "constraints.txt"
    for words in re.findall(r"^pip install (.*)$", page, re.MULTILINE):
        run(*install, *words.split(), cwd=CHECKOUT)
    code = f"""
import importlib.util, numpy
from bagmill.adapter import Adapter
adapter = Adapter({str(lab.latest())!r})
joints = dict(name=["j2", "finger", "j1"], position=[0.5, 0.25, 1.0])
seen = adapter.observation({{"/joint_states": joints, "/top/image": numpy.zeros((64, 96, 3), "u1")}})
print(adapter.command([0.5, 0, 1], seen), importlib.util.find_spec("dagster"))
"""
    said = run(tmp_path / "venv/bin/python", "-I", "-c", code, cwd=tmp_path)
    assert said == "{'arm': {'j1': 1.5, 'j2': 0.5}, 'gripper': {'finger': 1.0}} None\n"
    run(*install, *re.search(r"`bagmill.training`, add `(.*)`", page)[1].split(), cwd=CHECKOUT)
    for name in FORMATS:
        item = f"StepDataset({str(lab.latest() / name)!r})[0]"
        code = f"from bagmill.training import StepDataset; print({item}['obs']['top'].shape)"
        assert run(tmp_path / "venv/bin/python", "-I", "-c", code, cwd=tmp_path) == "(64, 96, 3)\n"
