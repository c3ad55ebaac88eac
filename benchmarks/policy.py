"""Trains one small policy on bagmill's set and on a plain script's, and scores each in the demo's simulator."""

import argparse
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

import policy_rig as rig
from bagmill.adapter import Adapter
from bagmill.demo.containers import write_capture
from bagmill.demo.simulator import Simulator, latest_messages
from bagmill.training import StepDataset
from policy_network import CHUNK, trained
from policy_script import CAMERAS, PlainScript


def convert(folder):
    """Records the demonstrations unless the folder has them, and gives bagmill's set."""
    if not (folder / "bagmill.yaml").exists():
        for capture in rig.captures():
            write_capture(capture, folder / "captures")
        (folder / "bagmill.yaml").write_text(rig.PROJECT)
    subprocess.run([sys.executable, "-m", "bagmill", "run"], cwd=folder, check=True)
    return folder / "store/datasets/pick/latest"


def successes(policy, adapter, seeds):
    """Whether the policy puts the cube into the bowl, for each scene. All scenes run side by side."""
    scenes = running = [Simulator(seed) for seed in seeds]
    while running := [scene for scene in running if not scene.succeeded and scene.time_s < rig.TIME_LIMIT_S - 1e-6]:
        observations = [adapter.observation(messages) for messages in latest_messages(running)]
        for scene, seen, chunk in zip(running, observations, policy.chunks(observations), strict=True):
            for command in adapter.command(chunk, seen):
                scene.send(command)
                scene.wait(1 / rig.FPS)
    return [scene.succeeded for scene in scenes]


def interval(outcomes):
    """The mean of (training seeds, scenes) in percent, and its 95% interval by a bootstrap over both."""
    random, (seeds, scenes) = np.random.default_rng(0), outcomes.shape
    rows, columns = random.integers(seeds, size=(10_000, seeds, 1)), random.integers(scenes, size=(10_000, 1, scenes))
    return 100 * outcomes.mean(), *np.percentile(100 * outcomes[rows, columns].mean(axis=(1, 2)), [2.5, 97.5])


def compare(folder, tuning):
    version = convert(folder)
    steps, adapter = StepDataset(version, action_horizon=CHUNK), Adapter(version)
    items = [steps[row] for row in range(len(steps))]
    ways = {"bagmill": (items, adapter, CAMERAS)}
    if not tuning:
        for title, script in {"by name": PlainScript(True), "by position": PlainScript(False)}.items():
            own = [item for path in sorted(folder.glob("captures/*.mcap")) for item in script.items(path, CHUNK)]
            ways[f"the script, joints {title}"] = own, script, CAMERAS
        ways["bagmill, without pictures"] = items, adapter, []
    scenes, outcomes = rig.TUNING_SCENES if tuning else rig.SCENES, {}
    print(f"\n| training set | steps | successes of {len(scenes)}, by seed | rate | against bagmill, in points |")
    print("|---" * 5 + "|")
    for title, (own, adapter, cameras) in ways.items():
        policies = (trained(own, cameras, seed) for seed in rig.TRAINING_SEEDS)
        outcomes[title] = np.array([successes(policy, adapter, scenes) for policy in policies], float)
        counts = ", ".join(f"{count:.0f}" for count in outcomes[title].sum(axis=1))
        rate = "{:.0f}% ({:.0f} to {:.0f})".format(*interval(outcomes[title]))
        lead = "{:+.0f} ({:+.0f} to {:+.0f})".format(*interval(outcomes[title] - outcomes["bagmill"]))
        print(f"| {title} | {len(own):,} | {counts} | {rate} | {'' if title == 'bagmill' else lead} |", flush=True)
    return outcomes["bagmill"].mean()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--folder", type=Path, help="keeps the recordings, and uses them again")
    parser.add_argument("--tuning", action="store_true", help="only bagmill's set, on the scenes for tuning")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        rate = compare(options.folder or Path(scratch), options.tuning)
    print(f"\nThis took {time.process_time():.0f} s of CPU, apart from converting.")
    return int(rate <= 0.5)


if __name__ == "__main__":
    sys.exit(main())
