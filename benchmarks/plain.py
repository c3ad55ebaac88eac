"""The checks and `bagmill latency` on a second recorder, whose motions and pictures are plain. Seeded."""

import argparse
from collections import Counter
from dataclasses import replace
from pathlib import Path

import numpy as np

import drawn
from bagmill.quality.latency import pooled_latency
from bagmill.quality.registry import Checks

RECORDINGS = Path(__file__).parents[2] / "shared/recordings"
TAKES, RIGS = 240, 72
KEPT_OUT = Checks().kept_out


def cases(seed):
    """Each one's title, the flag that it should have or None, and its take."""
    random, take, scene = np.random.default_rng([seed, 9]), drawn.take(seed), drawn.SCENES[seed % len(drawn.SCENES)]
    pictures = list(drawn.pictures(take, scene, RECORDINGS))
    film = drawn.filmed(take, pictures)
    yield "sound", None, film
    for fault in (drawn.frozen_camera, drawn.still_camera, drawn.dark_camera, drawn.dropped_frames):
        yield fault.__name__, fault.__name__, fault(film, random)
    for fault in drawn.JOINT_FAULTS:
        yield fault.__name__, fault.__name__, fault(take, random)
    yield "state_jump, of 0.2 rad", "state_jump", drawn.state_jump(take, random, 0.2)
    if seed % 5 == 0 and (frozen := drawn.frozen_camera(film, random)):
        held = [pictures[each] for each in drawn.held_frames(take, frozen.truth)]
        yield "frozen_camera, then H.264", "frozen_camera", drawn.filmed(frozen, held, "h264")
    if scene in drawn.SCENES[:4]:
        late_s = random.choice([-1, 1]) * random.uniform(0.1, 0.2)
        yield "camera_latency", "camera_latency", replace(film, frame_s=film.frame_s + late_s).within_joints()
    if scene in ("arm", "bar", "disc"):
        yield "sound, screened", None, drawn.filmed(take, drawn.screened(pictures, random))
    both = drawn.take(seed, arms=2)
    codec = "h264" if seed % 7 == 0 else None
    one_of_two = list(drawn.pictures(both, drawn.SCENES[seed % 4]))
    yield "sound, two arms", None, drawn.filmed(both, one_of_two, codec)
    depth = drawn.ranged(take, pictures)
    yield "frozen_camera, in depth", "frozen_camera", drawn.frozen_camera(depth, random)
    yield "sound, in depth", None, depth
    yield "sound, in depth", None, drawn.ranged(both, one_of_two)


def judge_checks(first):
    counts = Counter()
    for seed in range(first, first + TAKES):
        for title, flag, take in cases(seed):
            if take and flag:
                counts.update({(title, "of"): 1, (title, "found"): take.shows(flag)})
            elif take:
                flags = {each.flag for each in take.findings()}
                is_out, advice = not flags.isdisjoint(KEPT_OUT), flags - {*KEPT_OUT, "still_camera"}
                counts.update({(title, "of"): 1, (title, "kept out"): is_out, (title, "untrue advice"): bool(advice)})
                if is_out or advice:
                    print(f"false: {title} {seed} {flags}")
    for title in sorted({title for title, _ in counts}):
        print(f"{title:<28}" + ", ".join(f"{what} {n:d}" for (each, what), n in counts.items() if each == title))


def judge_latency(first):
    errors, unrelated = [], []
    for seed in range(first, first + RIGS):
        take, scene = drawn.take(seed, seconds=28), drawn.SCENES[seed % len(drawn.SCENES)]
        late_s = np.random.default_rng([seed, 3]).uniform(-0.2, 0.2)
        found = pooled_latency(drawn.filmed(take, drawn.pictures(take, scene, RECORDINGS, late_s)).episodes(3))
        if scene not in drawn.SCENES[:4]:
            unrelated.append(found is not None)
        elif found:
            errors.append((abs(found.latency_s - late_s), found.uncertainty_s))
    error, stated = 1000 * np.array(errors).T
    print(
        f"Of {RIGS - len(unrelated)} latencies {len(error)} are answered, {(error <= 10).sum()} within 10 ms and "
        f"{(error <= stated).sum()} within their uncertainty; the median error is {np.median(error):.1f} ms and the "
        f"worst {error.max():.1f} ms.\nOf {len(unrelated)} cameras that show no robot, {sum(unrelated)} get one."
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=60000, help="of the first take")
    first = parser.parse_args().seed
    judge_checks(first)
    judge_latency(first)


if __name__ == "__main__":
    main()
