"""Runs the official readers, each in its own environment."""

import json
import os
import shutil
import subprocess
from pathlib import Path

import numpy as np

from checkout import TESTS, needed

SCRIPTS = TESTS / "official_readers"
ENVIRONMENTS = Path(os.environ.get("BAGMILL_READERS", Path.home() / ".cache/bagmill"))


def python_of(name):
    shares_lerobot = name in ("torchrl_lerobot", "robomimic", "maniskill")
    return needed(ENVIRONMENTS / ("lerobot_v3" if shares_lerobot else name) / "bin/python")


def read_with(name, folder, stride=1, *options):
    script, out = SCRIPTS / f"read_{name.removesuffix('_old')}.py", folder.parent / f"{name}.npz"
    words = [python_of(name), "-B", script, folder, out, "--stride", str(stride), *options]
    done = subprocess.run(words, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr[-3000:]
    return dict(np.load(out)), json.loads(done.stdout.splitlines()[-1])


def moved(version, root, to):
    shutil.copytree(version, to)
    shutil.rmtree(root)
    return to
