"""Aligns a rig whose clocks are wrong, and compares the result with the true times."""

from aligned import Aligned
from rig import Rig

HALF_FRAME = 0.5 / 30 + 0.001  # pictures show whole milliseconds


def offset(seconds):
    return lambda t: t + seconds


def aligned(tmp_path, profile=None, suffix="mcap", **settings):
    return Aligned(Rig(**settings).write(tmp_path / f"run.{suffix}"), profile)


def assert_exact(found, slack=0.0):
    assert abs(found.camera_errors()).max() <= HALF_FRAME + slack
    assert found.command_ages().min() >= -1e-6 - slack
    assert found.command_ages().max() <= 0.0201 + slack
