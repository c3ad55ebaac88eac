"""The checks on a plainly drawn two-link arm with no noise, whose pictures give the least to go by."""

import io
from functools import cache

import av
import numpy as np
import pytest
from PIL import Image, ImageDraw

from bagmill.media.thumbnails import noise_samples, thumbnail
from bagmill.quality.frozen import frozen_pictures
from bagmill.quality.joints import Part
from bagmill.quality.jumps import state_jumps
from bagmill.quality.tracking_fit import tracking_fits

FPS = 30
STEPS = np.arange(150)
TEXTURE = Image.fromarray(np.random.default_rng(0).integers(60, 200, (40, 40, 3), np.uint8)).resize((480, 480))


def swing(times):
    return 0.7 * np.sin(np.outer(times, [1.9, 3.0]) + np.array([0.4, 2.0]))


def part(joints, source="state.arm"):
    return Part.of(source, tuple("abcd"[: joints.shape[1]]), joints, FPS)


def drawn(joints, is_wrist):
    angles = np.cumsum(joints) + 1.2
    points = np.cumsum([(80, 102), *(np.c_[np.cos(angles), -np.sin(angles)] * [[42], [32]])], axis=0)
    if is_wrist:
        (x, y), cos, sin = points[-1] + 100, np.cos(angles[-1]), np.sin(angles[-1])
        return TEXTURE.transform((160, 120), Image.AFFINE, (cos, -sin, x + 60, sin, cos, y + 40), Image.BILINEAR)
    image = TEXTURE.crop((0, 0, 160, 120))
    ImageDraw.Draw(image).line(points.ravel().tolist(), (220, 40, 40), 6)
    return image


def film(joints, is_wrist):
    frames = []
    for each in joints:
        drawn(each, is_wrist).save(file := io.BytesIO(), "JPEG", quality=85)
        frames.append(av.VideoFrame.from_image(Image.open(file)))
    return np.array([thumbnail(each) for each in frames]), np.array([noise_samples(each) for each in frames])


@cache
def swinging(is_wrist):
    return film(swing(STEPS / FPS), is_wrist)


def freezes(glimpses, grains, joints):
    return [(each.start, each.end) for each in frozen_pictures("top", glimpses, grains, STEPS, [part(joints)])]


@pytest.mark.parametrize("is_wrist", [False, True])
def test_a_repeated_picture_is_found_at_the_start_in_the_middle_and_to_the_end(is_wrist):
    glimpses, grains = swinging(is_wrist)
    for step in range(30, 111, 8):
        for start, end in ((0, step), (step, step + 30), (step, len(STEPS))):
            shown = np.where((start <= STEPS) & (end > STEPS), start, STEPS)
            assert freezes(glimpses[shown], grains[shown], swing(STEPS / FPS)) == [(start, end)]


@pytest.mark.parametrize("is_wrist", [False, True])
@pytest.mark.parametrize("reach", [0.3, 0.6, 1.0])
def test_an_arm_may_ease_to_a_rest_while_an_unseen_one_works(is_wrist, reach):
    out, back = (np.clip((STEPS - first) / 45, 0, 1) for first in (0, 100))
    eased = sum(sign * (10 * s**3 - 15 * s**4 + 6 * s**5) for sign, s in ((1, out), (-1, back)))
    seen = np.outer(eased, [reach, -0.4 * reach])
    assert freezes(*film(seen, is_wrist), np.c_[seen, swing(STEPS / FPS)]) == []


def test_a_brisk_command_excuses_no_jump():
    action = [part(swing(STEPS / FPS), "action.arm")]
    for step in range(25, 130, 5):
        joints = swing(STEPS / FPS - 0.08)
        joints[step:, 1] += 0.25
        state = [part(joints)]
        [span] = state_jumps(state[0], state, action, tracking_fits(state, action)[0], np.zeros(len(STEPS), bool))
        assert span.value > 5
        assert span.start <= step < span.end
