"""How many planted faults each check finds, and how often a check fires on what is sound. Seeded."""

import argparse
import json
import tempfile
from collections import Counter
from itertools import count
from pathlib import Path

import numpy as np
import yaml

import bagmill
import planted
import rig
from bagmill.demo.project import make_project
from bagmill.draft.project_file import write_draft
from bagmill.errors import BagmillError
from bagmill.quality.registry import Checks
from bagmill.readers.discovery.folders import list_source
from lab import Lab

RECORDINGS = Path(__file__).parents[2] / "shared/recordings"
FAULTS_EACH, ODDITIES_EACH = {"simulated": 24, "real": 12}, {"simulated": 8, "real": 3}
KEPT_OUT = Checks().kept_out
ADVICE = [flag for flag in Checks().by_flag if flag not in KEPT_OUT]


def plant(root, seed):
    """Writes the captures, and returns what each holds: its robot, its kind, and where the fault is."""
    takes = {
        "simulated": [planted.simulated(8 * seed + number) for number in range(8)],
        "real": [planted.real(RECORDINGS, number) for number in range(3)],
    }
    minutes, truths = count(), {}

    def record(robot, kind, take, start_ns=None, **options):
        name = f"{kind}-{len(truths)}.mcap"
        start_ns = start_ns or rig.MARCH + next(minutes) * 60 * rig.SECOND
        labels = {"task": take.task} if kind in ("clean", "outlier") else {}
        take.write(root / robot / name, start_ns, labels, **options)
        truths[name] = robot, kind, take.truth
        return start_ns

    for robot, own in takes.items():
        for index, change in enumerate((*planted.FAULTS, *planted.ODDITIES, planted.frozen_video)):
            random = np.random.default_rng([seed, index])
            number = (ODDITIES_EACH if change in planted.ODDITIES else FAULTS_EACH)[robot]
            for each in range(3 * FAULTS_EACH[robot] // 2 if change is planted.clean else number):
                take = own[each % len(own)]
                start_ns = record(robot, change.__name__, change(take, random))
                if change is planted.clean and each < FAULTS_EACH[robot]:
                    # A second recorder, which starts or stops at another time and gets everything a little later.
                    part = planted.part_of(take, random.uniform(0.25, 1.5), take.seconds - random.uniform(0.25, 1))
                    record(robot, "duplicate", part, start_ns, delay_ns=int(random.integers(10**7)))
    settings = {
        "robots": {robot: {"source": robot, "profile": robot} for robot in takes},
        "profiles": {robot: own[0].profile() for robot, own in takes.items()},
    }
    (root / "bagmill.yaml").write_text(json.dumps(settings))
    (root / "truths.json").write_text(json.dumps(truths))


def catalog(root):
    settings = yaml.safe_load((root / "bagmill.yaml").read_text()) | {"datasets": {}, "workers": 0, "settle_s": 0}
    (root / "bagmill.yaml").write_text(yaml.safe_dump(settings, sort_keys=False))
    mill = bagmill.open(root)
    assert Lab.run_stages(mill).ok
    return mill.episodes().filter(status="ok").to_dicts()


def judge_planted(root):
    truths, counts = json.loads((root / "truths.json").read_text()), Counter()
    true_advice = {change.__name__: flags for change, flags in planted.ODDITIES.items()}
    for row in catalog(root):
        robot, kind, truth = truths[row["capture_name"]]
        counts[kind, robot, "all"] += 1
        if kind in true_advice:
            wrong = [each for each in row["findings"] if each["flag"] in KEPT_OUT]
            untrue = [each for each in row["findings"] if each["flag"] in set(ADVICE) - set(true_advice[kind])]
            counts.update({"sound": 1, "kept out": bool(wrong), "untrue": bool(untrue)})
            for each in wrong + untrue:
                print(f"false: {robot} {row['capture_name']} {each}")
        elif planted.is_found(row, "frozen_camera" if kind == "frozen_video" else kind, truth):
            counts[kind, robot, "found"] += 1
        else:
            print(f"missed: {robot} {row['capture_name']} {truth}")
    print(f"\n{'found':<22}{'simulated':>12}{'real':>12}")
    for flag in (each for each in ("frozen_video", *KEPT_OUT, *ADVICE) if counts[each, "real", "all"]):
        shares = (f"{counts[flag, robot, 'found']}/{counts[flag, robot, 'all']}" for robot in FAULTS_EACH)
        print(f"{flag:<22}" + "".join(f"{each:>12}" for each in shares))
    sound, out, untrue = (counts[each] for each in ("sound", "kept out", "untrue"))
    print(f"Of {sound} sound episodes, {out} are kept out and {untrue} get untrue advice.\n")


def list_unchanged(root):
    """Nothing is planted in these, so each flag is listed to be looked at."""
    (root / "demo").mkdir()
    make_project(root / "demo")
    for source in sorted(each for each in RECORDINGS.iterdir() if each.is_dir() and list_source(each).captures):
        try:
            write_draft(source, root / source.name)
        except BagmillError:
            continue  # it records no robot's state
    for project in sorted(root.glob("*/bagmill.yaml")):
        rows = catalog(project.parent)
        flags = Counter(flag for row in rows for flag in row["flags"] if flag in (*KEPT_OUT, *ADVICE))
        print(f"{project.parent.name:<26}{len(rows):>4} episodes  {dict(flags) or ''}")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=13)
    parser.add_argument("--keep", type=Path, help="make the planted project in this folder, or use the one there")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as one, tempfile.TemporaryDirectory() as other:
        root = arguments.keep or Path(one)
        if not (root / "truths.json").exists():
            plant(root, arguments.seed)
        judge_planted(root)
        if not arguments.keep:
            list_unchanged(Path(other))


if __name__ == "__main__":
    main()
