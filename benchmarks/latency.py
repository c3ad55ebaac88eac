"""How near to planted latencies the estimates come, and whether their uncertainty is honest."""

import time
from collections import defaultdict

import numpy as np

from bagmill.quality.latency import Filmed, episode_latency, pooled_latency
from filmed_arms import BUILDS, MOTIONS, Rig

SEED = 70000
RIGS, MUTE_RIGS, EPISODES = 56, 21, 4


def random_rig(random, number, motion):
    return Rig(
        seed=SEED + number,
        build=list(BUILDS)[number % len(BUILDS)],
        motion=motion,
        fps=int(random.choice([10, 15, 20, 30], p=[0.35, 0.3, 0.15, 0.2])),
        seconds=float(random.choice([5, 8, 12])),
        pace=random.uniform(0.6, 1.4),
        noise=random.uniform(1, 6),
        flicker=random.choice([0, 0.04]),
        passer_by=random.random() < 0.3,
        second_arm=random.random() < 0.2,
    )


def main():
    random, results, quick_s = np.random.default_rng(SEED), defaultdict(list), []

    def measure(rig, camera, *titles):
        planted_s = random.uniform(-0.2, 0.2)
        episodes = [Filmed(*rig.episode(number, camera, planted_s)) for number in range(EPISODES)]
        found = pooled_latency(episodes)
        for title in titles:
            results[title].append((planted_s, found))
        return [(planted_s, episode_latency(*each)) for each in episodes[:2]]

    singles, mute = [], []
    for number in range(RIGS):
        rig = random_rig(random, number, MOTIONS[number % len(MOTIONS)])
        for camera in ("fixed", "wrist"):
            singles += measure(rig, camera, f"{camera} camera" + ", with a passer-by" * rig.passer_by, "together")
    for number in range(MUTE_RIGS):
        motion, camera = [("line", "wrist"), ("circle", "fixed"), (MOTIONS[number % 4], "away")][number % 3]
        mute += measure(random_rig(random, RIGS + number, motion), camera, "unable to tell")
    rows = [*sorted(results.items(), key=lambda each: (each[0][0] in "tu", each[0]))]
    rows += [("single episodes, at ingestion", singles), ("single episodes unable to tell", mute)]

    print(
        "| cases | count | answered | within 10 ms | within the uncertainty "
        "| median error | worst | median uncertainty |"
    )
    print("|---" * 8 + "|")
    for title, cases in rows:
        answers = [(abs(found.latency_s - planted_s), found.uncertainty_s) for planted_s, found in cases if found]
        error, stated = 1000 * np.array(answers).reshape(-1, 2).T
        cells = [len(cases), len(answers), *["-"] * 5]
        if answers:
            sizes = (np.median(error), error.max(), np.median(stated))
            cells[2:] = [(error <= 10).sum(), (error <= stated).sum(), *(f"{each:.1f} ms" for each in sizes)]
        print(f"| {title} | {' | '.join(map(str, cells))} |")

    clip = Rig(SEED, fps=30, seconds=15).episode(0, "fixed", 0.1)
    for _ in range(5):
        start = time.process_time()
        episode_latency(*clip)
        quick_s.append(time.process_time() - start)
    print(f"\nA clip of 450 steps takes {1000 * np.median(quick_s):.0f} ms of CPU at ingestion.")
    print(f"All this took {time.process_time():.0f} s of CPU.")


if __name__ == "__main__":
    main()
