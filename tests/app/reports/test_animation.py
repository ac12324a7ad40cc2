from pathlib import Path

import msgspec
import numpy as np
import pytest
from PIL import Image, ImageSequence

from armlet.app.drive.ports import open_port
from armlet.app.reports import animation
from armlet.app.reports.animation import save_animation
from armlet.app.reports.arm_drawing import AMBER
from armlet.controller.description.arm_file import built_in_arms, load_arm
from armlet.controller.description.spec import KeepOut
from armlet.controller.errors import InputError
from armlet.controller.loop import Loop


def turning(spec, count, target=None):
    """Ticks in which the first joint turns."""
    ticks, action = [], np.where(np.arange(len(spec.joints)) == 0, 2, 1)
    with open_port("batched", spec) as (arm, _), Loop(arm, listeners=[ticks.append]) as loop:
        for _ in range(count):
            loop.tick(lambda _: (action, 0.03), target)
    return ticks


def frames_of(path):
    with Image.open(path) as image:
        return [
            (np.asarray(frame.convert("RGB"), int), frame.info["duration"])
            for frame in ImageSequence.Iterator(image)
        ]


@pytest.mark.parametrize("name", built_in_arms())
def test_every_arm_moves_in_real_time(name):
    spec = load_arm(name)
    save_animation(spec, turning(spec, 10), "arm.gif")
    frames = frames_of("arm.gif")
    assert sum(duration for _, duration in frames) == pytest.approx(10_000 * spec.period, abs=60)
    below_caption = slice(40, None)
    assert (frames[0][0][below_caption] != frames[-1][0][below_caption]).any(axis=2).sum() > 200


def test_target_and_keep_out_are_drawn(desk7):
    boxed = msgspec.structs.replace(desk7, keep_out=(KeepOut((-0.3, 0.1, 0), (-0.2, 0.2, 9)),))
    counts = []
    for spec, target in ((desk7, None), (boxed, np.array([0.25, 0.1, 0.3]))):
        save_animation(spec, turning(spec, 1, target), "arm.gif")
        ((pixels, _),) = frames_of("arm.gif")
        pink = (pixels[..., 0] - pixels[..., 1] > 20) & (abs(pixels[..., 1] - pixels[..., 2]) < 9)
        counts.append(((np.abs(pixels - AMBER).sum(axis=2) < 40).sum(), pink.sum()))
    assert counts[0] == (0, 0)
    assert min(counts[1]) > 50


def test_a_long_run_is_sped_up(desk7, monkeypatch):
    monkeypatch.setattr(animation, "MAX_FRAMES", 5)
    save_animation(desk7, turning(desk7, 20), "arm.gif")
    assert len(frames_of("arm.gif")) == 5


@pytest.mark.parametrize(("count", "path"), [(0, "arm.gif"), (1, "arm.mp4")])
def test_what_cannot_be_drawn_writes_nothing(desk7, count, path):
    with pytest.raises(InputError):
        save_animation(desk7, turning(desk7, count), path)
    assert not Path(path).exists()
