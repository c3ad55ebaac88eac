"""The package works as users get it, away from the checkout."""

import subprocess
import sys
import zipfile

import pytest

from checkout import CHECKOUT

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
