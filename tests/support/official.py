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


def lerobot_train(root, scratch):
    """Takes two steps with a tiny ACT, and returns what it printed."""
    settings = {
        "dataset": {
            "repo_id": "local/check",
            "root": root,
            "video_backend": "pyav",
        },
        "policy": {"type": "act", "device": "cpu", "push_to_hub": "false", "pretrained_backbone_weights": "null"}
        | {"chunk_size": 4, "n_action_steps": 4, "dim_model": 32, "dim_feedforward": 64, "n_heads": 2},
        "trackio": {"enable": "false"},
    }
    options = [f"--{group}.{name}={value}" for group, values in settings.items() for name, value in values.items()]
    options += ["--steps=2", "--batch_size=2", "--num_workers=0", "--log_freq=1", "--save_checkpoint=false"]
    done = subprocess.run(
        [needed(ENVIRONMENTS / "lerobot_v3/bin/lerobot-train"), *options, f"--output_dir={scratch / 'out'}"],
        env=os.environ | {"HF_HOME": str(scratch / "hub")},
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
    )
    assert done.returncode == 0, done.stdout[-3000:]
    assert "step:2 " in done.stdout
    assert "loss:nan" not in done.stdout
    return done.stdout
