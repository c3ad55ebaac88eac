"""Runs a random rig through the whole pipeline, and judges every published step against the truth."""

from typing import NamedTuple

import numpy as np

import random_recordings
import read_back
import rig
from lab import Lab
from random_rigs import LEAD_S, TURN_RATE, UNITS, RandomRig

SLACK_S = 0.004  # arrival jitter, and pictures that show whole milliseconds
FASTEST = 2.3  # radians a second, of any joint


class Verdict(NamedTuple):
    drawn: RandomRig
    steps: int  # that were published
    wrong: dict  # the number of steps, by what is wrong with them
    is_whole: bool  # one episode, with nearly all of the recording
    reasons: list  # why anything is missing


def judge(seed, folder):
    drawn = RandomRig(seed)
    lab = Lab(folder, random_recordings.write(drawn, folder / "arm"), ["hdf5"], settle_s=0)
    report = lab.stages()
    episodes = read_back.hdf5(lab.latest() / "hdf5") if lab.versions() else []
    wrong = {}
    for rows, _ in episodes:
        for name, is_wrong in _errors(drawn, rows).items():
            if is_wrong.any():
                wrong[name] = wrong.get(name, 0) + int(is_wrong.sum())
    steps = sum(len(rows["state"]) for rows, _ in episodes)
    reasons = [*report.failures.values(), *lab.episodes()["reason"].drop_nulls()]
    reasons += [each["detail"] for findings in lab.episodes()["findings"] for each in findings]
    return Verdict(drawn, steps, wrong, len(episodes) == 1 and steps > (drawn.seconds - 0.4) * drawn.fps, reasons)


def _timing_slack(drawn):
    """What is allowed beyond the rates, where the file itself holds no more."""
    faults = drawn.faults
    # A burst's last sample, and a tick's first, may be up to a period old. A tick leaves a frame 25 ms of doubt.
    slack = SLACK_S + 1.2 / drawn.state_hz * ("bursts" in faults or "coarse clock" in faults)
    return slack + 0.025 * ("coarse clock" in faults)


def _errors(drawn, rows):
    """By what can be wrong, whether it is at each step. Each test is written so that a NaN fails it."""
    (scale, offset), faults, slack = UNITS[drawn.unit], drawn.faults, _timing_slack(drawn)
    state, action = rows["state"].astype(float), rows["action"].astype(float)
    t, sent, step = state[:, -1], action[:, -1], 1 / drawn.fps
    # A straight line between two samples cuts a curve's corner, and more so where up to three are missing.
    period = 1 / drawn.state_hz
    bridged = 4 * max(period, step) if {"bad state", "lost joints", "second state"} & set(faults) else period
    bend = 6 * bridged**2 / 8 + 0.003
    shown = np.array([rig.time_shown(each) for each in rows["images/top"]])
    # A neighbour stands in for up to two lost frames or steps. A camera on its own clock keeps its transport delay.
    reach = (2.5 * max(1 / drawn.camera_hz, step) if "lost frames" in faults else 0.5 / drawn.camera_hz) + slack
    reach += drawn.camera_delay * ("camera ahead" in faults or ("clock jump" in faults and drawn.clock != "recorder"))
    # A command is held for its period, or for up to four periods or steps where some are missing.
    is_patchy = {"bad command", "lost commands"} & set(faults)
    oldest = (4 * max(1 / drawn.command_hz, step) if is_patchy else 1 / drawn.command_hz) + slack
    told = abs((action[:, :-1] - offset) / scale - drawn.radians(sent + LEAD_S)).max(axis=1)
    errors = {
        "pace": ~(abs(t - t[0] - np.arange(len(t)) * step) < 2 * slack),
        "state": ~(abs((state[:, :-1] - offset) / scale - drawn.radians(t)).max(axis=1) < bend),
        "command's time": ~((sent < t + slack) & (t - sent < oldest)),
        "command": ~(told < (FASTEST * oldest if is_patchy else 0.001)),
        "picture": ~(abs(shown - t) < reach),
    }
    if drawn.has_depth:
        errors["depth"] = ~(abs(rows["depth/top"].reshape(len(t), -1)[:, 0] / 1000 - 1 - shown) < 0.0015)
    if drawn.rotation != "none":
        values = rows["observations/turn"].astype(float)
        apart = (drawn.read_rotation(values) * drawn.turn(t).inv()).magnitude()
        errors["rotation"] = ~(apart < TURN_RATE * (0.55 * period + slack))
        if "quaternion" in drawn.rotation:
            errors["rotation"] |= ~(abs(np.linalg.norm(values, axis=1) - 1) < 0.01)
    return errors
