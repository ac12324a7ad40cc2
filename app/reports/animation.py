"""A run as an animated GIF, drawn with Pillow alone, so that it needs no display."""

import io
import itertools
import math
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from ...controller.arrays import Floats
from ...controller.description.spec import ArmSpec, Box
from ...controller.errors import InputError, require
from ...controller.files import write_atomically
from ...controller.geometry.kinematics import Chain
from ...controller.tick import Tick
from .arm_drawing import AMBER, GREEN, RED, Colour, parts_of, table_radius

require("PIL", "sim")
from PIL import Image, ImageDraw, ImageFont  # noqa: E402

SIZE = (560, 400)  # [pixels]
ZOOM = 2  # Frames are drawn this much larger, then reduced, for smooth edges.
MARGIN = 16  # [pixels]
FRAME_TIME = 0.05  # [s]
MAX_FRAMES = 400  # A longer run plays faster.
TRAIL_TIME = 2.5  # [s]
AZIMUTH, ELEVATION = math.radians(-48), math.radians(24)
SHADES = 6  # Nested capsules, each lighter than the last, make one look round.
PAPER, TABLE, GRID, SHADOW = (252, 252, 253), (236, 231, 222), (219, 212, 200), (208, 201, 190)
INK = (70, 76, 88)


class Camera:
    """A parallel projection that fits `points` [..., 3] [m] into the frame."""

    def __init__(self, points: Floats) -> None:
        (ca, ce), (sa, se) = np.cos([AZIMUTH, ELEVATION]), np.sin([AZIMUTH, ELEVATION])
        # Columns: right, down and towards the viewer.
        self._axes = np.array([[-sa, ca, 0], [ca * se, sa * se, -ce], [ca * ce, sa * ce, se]]).T
        seen = (points @ self._axes).reshape(-1, 3)[:, :2]
        room = ZOOM * (np.array(SIZE) - 2 * MARGIN)
        self.scale = float((room / np.ptp(seen, axis=0)).min())  # [pixels/m]
        middle = (seen.min(axis=0) + seen.max(axis=0)) / 2
        self._offset = np.append(ZOOM * np.array(SIZE) / 2 - self.scale * middle, 0)

    def __call__(self, points: Floats) -> Floats:
        """Pixel x, pixel y and nearness, shape [..., 3]."""
        return self.scale * points @ self._axes + self._offset


class Projection:
    """Every tick's geometry, projected at once; `frame` then only paints."""

    def __init__(self, spec: ArmSpec, ticks: Sequence[Tick]) -> None:
        self.spec, self.ticks, chain = spec, ticks, Chain(spec)
        frames = chain.frames(np.array([tick.reading.angles for tick in ticks]))
        self.parts = parts_of(spec)
        links = [part.link for part in self.parts for _ in range(2)]
        points = [end for part in self.parts for end in (part.capsule.start, part.capsule.end)]
        ends = chain.locate(frames, chain.attach(links, points)).mT.reshape(len(ticks), -1, 2, 3)
        self.tips = chain.tip_of(frames)

        turn = np.linspace(0, 2 * np.pi, 120)
        radius = table_radius(spec)
        self.rim = self._on_table(radius * np.stack([np.cos(turn), np.sin(turn), turn], axis=1))
        targets = [tick.target for tick in ticks if tick.target is not None]
        tops = ends + np.array([[[0, 0, part.capsule.radius]] for part in self.parts])
        shown = [self.rim, tops.reshape(-1, 3), self.tips, np.reshape(targets, (-1, 3))]
        self.camera = camera = Camera(np.concatenate(shown))
        self.ends, self.shadows = camera(ends), camera(self._on_table(ends))
        self.trail = camera(self.tips)[:, :2]
        # An evaluation may put the arm back between episodes; no trail joins the two places.
        self.joined = np.linalg.norm(np.diff(self.tips, axis=0), axis=1) < 0.25 * chain.reach
        self.boxes = [_faces(camera, box, radius) for box in spec.keep_out]
        self.font = ImageFont.load_default(15)
        self.background = self._background(radius)

    def _on_table(self, points: Floats) -> Floats:
        return points * [1, 1, 0] + [0, 0, self.spec.table.height]

    def _background(self, radius: float) -> Image.Image:
        image = Image.new("RGB", (ZOOM * SIZE[0], ZOOM * SIZE[1]), PAPER)
        draw, rim = ImageDraw.Draw(image), self.camera(self.rim)[:, :2]
        draw.polygon(_flat(rim + np.array([0, 5 * ZOOM])), SHADOW)
        draw.polygon(_flat(rim), TABLE)
        for offset in np.linspace(-radius, radius, 11)[1:-1]:
            half = math.sqrt(radius**2 - offset**2)
            chord = np.array([[offset, -half, 0], [offset, half, 0]])
            for line in (chord, chord[:, [1, 0, 2]]):
                draw.line(_flat(self.camera(self._on_table(line))[:, :2]), GRID, ZOOM)
        return image

    def frame(self, index: int, pace: float) -> Image.Image:
        image, tick, scale = self.background.copy(), self.ticks[index], self.camera.scale
        draw = ImageDraw.Draw(image, "RGBA")
        for part, ends in zip(self.parts, self.shadows[index].tolist(), strict=True):
            _capsule(draw, ends, part.capsule.radius * scale, SHADOW, squash=math.sin(ELEVATION))
        caption, colour = f"{tick.time - self.ticks[0].time:.1f} s", AMBER
        caption += f" at {pace:.0f}x speed" if pace >= 1.5 else ""
        if tick.target is not None:
            error = math.dist(self.tips[index], tick.target)
            colour = GREEN if error < self.spec.control.tolerance else AMBER
            caption += f"    {error * 1000:.{int(error < 0.01)}f} mm from the target"
            spot, foot = self.camera(np.array([tick.target, self._on_table(tick.target)])).tolist()
            _capsule(draw, [foot, foot], 5 * ZOOM, SHADOW, squash=math.sin(ELEVATION))
            draw.line([*spot[:2], *foot[:2]], (*colour, 130), ZOOM)
        self._draw_plate(draw)
        self._draw_solids(draw, index)
        self._draw_trail(draw, index)
        if tick.target is not None:
            draw.circle(spot[:2], 9 * ZOOM, (*colour, 50), colour, 2 * ZOOM)
            draw.circle(spot[:2], 3 * ZOOM, colour)
        image = image.reduce(ZOOM)
        ImageDraw.Draw(image).text((12, 8), caption, INK, self.font)
        return image

    def _draw_plate(self, draw: ImageDraw.ImageDraw) -> None:
        # The base's round shape sinks into the table; a plate makes it look mounted.
        width = 1.55 * self.parts[0].capsule.radius * self.camera.scale
        x, y, _ = self.camera(self._on_table(np.array(self.parts[0].capsule.start)))
        for drop, colour in ((6 * ZOOM, (52, 59, 72)), (0, (104, 114, 132))):
            _capsule(draw, [[x, y], [x, y + drop]], width, colour, squash=math.sin(ELEVATION))

    def _draw_solids(self, draw: ImageDraw.ImageDraw, index: int) -> None:
        """Links and the faces of keep-out boxes, from the furthest to the nearest."""
        faces = [face for box in self.boxes for face in box]
        nearness = [*self.ends[index, :, :, 2].mean(axis=1), *(face[:, 2].mean() for face in faces)]
        for number in np.argsort(nearness):
            if number >= len(self.parts):
                corners = _flat(faces[number - len(self.parts)][:, :2])
                draw.polygon(corners, (*RED, 28))
                draw.line(corners + corners[:2], (*RED, 110), ZOOM)
                continue
            part, ends = self.parts[number], self.ends[index, number].tolist()
            radius = part.capsule.radius * self.camera.scale
            for shade in range(SHADES):
                depth = (shade / SHADES) ** 1.5
                shift, light = 0.4 * radius * depth, 0.62 + 0.52 * (shade / (SHADES - 1)) ** 0.7
                red, green, blue = (min(round(value * light), 255) for value in part.colour)
                moved = [[x - 0.6 * shift, y - shift] for x, y, _ in ends]
                _capsule(draw, moved, radius * (1 - depth), (red, green, blue))

    def _draw_trail(self, draw: ImageDraw.ImageDraw, index: int) -> None:
        length = round(TRAIL_TIME / self.spec.period)
        for start in range(max(index - length, 0), index):
            if self.joined[start]:
                opacity = round(230 * (1 - (index - start) / length))
                draw.line(_flat(self.trail[start : start + 2]), (*AMBER, opacity), 2 * ZOOM)


def _flat(points: Floats) -> list[float]:
    return points.ravel().tolist()


def _capsule(
    draw: ImageDraw.ImageDraw,
    ends: list[list[float]],
    radius: float,
    colour: Colour,
    squash: float = 1.0,
) -> None:
    """Fill a capsule's outline [pixels]; `squash` flattens it, for a shadow on the table."""
    (x0, y0, *_), (x1, y1, *_) = ends
    heading = math.atan2((y1 - y0) / squash, x1 - x0)
    dx, dy = -radius * math.sin(heading), radius * math.cos(heading) * squash
    draw.polygon([x0 + dx, y0 + dy, x1 + dx, y1 + dy, x1 - dx, y1 - dy, x0 - dx, y0 - dy], colour)
    for x, y in ((x0, y0), (x1, y1)):
        draw.ellipse([x - radius, y - radius * squash, x + radius, y + radius * squash], colour)


def _faces(camera: Camera, box: Box, extent: float) -> list[Floats]:
    """A box's six faces as projected corners (4, 3). A wall is cut to the size of the scene."""
    bounds = np.clip([box.lower, box.upper], -1.3 * extent, 1.3 * extent).T
    corners = camera(np.array(list(itertools.product(*bounds)))).reshape(2, 2, 2, 3)
    sides = (corners.take(side, axis) for axis in range(3) for side in range(2))
    return [side.reshape(4, 3)[[0, 1, 3, 2]] for side in sides]


def check_animation_path(path: str | Path) -> None:
    """Raise InputError now, and not after a long run, if `path` does not name a GIF."""
    if Path(path).suffix.lower() != ".gif":
        raise InputError(f"An animation is a GIF; give {path} the ending .gif.")


def save_animation(spec: ArmSpec, ticks: Sequence[Tick], path: str | Path) -> None:
    """Draw the arm as its encoders saw it, in real time, as a looping GIF. Raises InputError."""
    check_animation_path(path)
    if not (ticks := [tick for tick in ticks if np.isfinite(tick.reading.angles).all()]):
        raise InputError("There is nothing to animate: the run has no ticks.")
    scene = Projection(spec, ticks)
    stride = max(round(FRAME_TIME / spec.period), math.ceil(len(ticks) / MAX_FRAMES))
    # GIF counts in hundredths of a second.
    duration = round(min(stride * spec.period, max(spec.period, FRAME_TIME)), 2)
    indices, pace = range(0, len(ticks), stride), stride * spec.period / duration

    # One palette for all frames keeps the still parts identical, which is what makes a GIF small.
    samples = [np.asarray(scene.frame(index, pace)) for index in indices[:: len(indices) // 3 + 1]]
    swatches = np.repeat(np.array([GREEN, AMBER, RED], np.uint8)[:, None], SIZE[0], axis=1)
    sheet = Image.fromarray(np.concatenate([*samples, swatches]))
    palette = sheet.quantize(96, Image.Quantize.FASTOCTREE)
    frames = (
        scene.frame(index, pace).quantize(palette=palette, dither=Image.Dither.NONE)
        for index in indices
    )
    file = io.BytesIO()
    next(frames).save(
        file, "GIF", save_all=True, append_images=frames, duration=duration * 1000, loop=0
    )
    write_atomically(Path(path), file.getvalue())
