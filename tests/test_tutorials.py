"""The tutorials, followed block by block in the one environment that has both bagmill and lerobot.

Shell blocks are run, a block that begins with a file's name in a comment is saved, a diff is applied to bagmill.yaml,
and each line of a text block must begin a line that the commands before it printed.
"""

import os
import re
import subprocess

import pytest

from checkout import CHECKOUT
from official import SCRIPTS, python_of

pytestmark = pytest.mark.readers


def run(script, folder):
    path = f"{python_of('together').parent}{os.pathsep}{os.environ['PATH']}"
    done = subprocess.run(
        ["bash", "-euo", "pipefail", "-c", script],
        cwd=folder,
        # Beside other tests, torch's threads spend their time waiting for each other.
        env=os.environ | {"PATH": path, "HF_HOME": str(folder / ".hub"), "OMP_NUM_THREADS": "1"},
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
    )
    print(script, done.stdout, sep="\n")
    assert done.returncode == 0
    return done.stdout


def apply(diff, file):
    old, new = ("".join(f"\n{line[1:]}" for line in diff.splitlines() if line[0] != mark) + "\n" for mark in "+-")
    assert file.read_text().count(old) == 1, file.read_text()
    file.write_text(file.read_text().replace(old, new))


@pytest.mark.parametrize("page", ["one-arm", "fleet"])
def test_a_tutorial_does_what_it_says(page, tmp_path):
    text, printed = (CHECKOUT / f"docs/tutorials/{page}.md").read_text(), ""
    blocks = re.findall(r"^```(\w*)\n(.*?)^```", text, re.DOTALL | re.MULTILINE)
    assert blocks[-1][0] == "text"
    for language, block in blocks:
        if "pip install" in block:
            assert block.split()[-1] in (SCRIPTS / "install").read_text()
        elif language == "sh":
            printed = run(block, tmp_path)
        elif language == "diff":
            apply(block, tmp_path / "bagmill.yaml")
        elif language == "text":
            assert [line for line in block.splitlines() if f"\n{line.removesuffix(' …')}" not in f"\n{printed}"] == []
        else:
            (tmp_path / re.match(r"# (\S+)\n", block)[1]).write_text(block)
