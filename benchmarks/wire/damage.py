"""Chained targets over a damaged wire, and random and mutated frames through both parsers.

python benchmarks/wire/damage.py reach [--driver pico] [--targets 1000] [--share 0.05]
python benchmarks/wire/damage.py fuzz [--frames 1000000]
"""

import random
import struct
from contextlib import suppress

import numpy as np
from cyclopts import App
from msgspec.structs import replace

from armlet.controller.arm import STAY
from armlet.controller.description.arm_file import load_arm
from armlet.controller.description.spec import DriverKind
from armlet.controller.drivers.connect import connect
from armlet.controller.drivers.pico.arm import PicoArm, configuration
from armlet.controller.errors import SafetyStop
from armlet.controller.geometry.kinematics import Chain
from armlet.controller.geometry.workspace import draw_targets
from armlet.controller.loop import Loop
from armlet.controller.motion.reacher import Reacher
from armlet.controller.policy import load_policy
from armlet.controller.servos.feedforward import Feedforward
from armlet.controller.servos.model import Figures
from armlet.firmware import protocol as wire
from armlet.sim.mock.devices import make_device, mock_calibrated
from armlet.sim.mock.link import MockLink
from armlet.sim.plant import Plant

app = App()
KINDS = ("corrupt", "drop", "duplicate", "split", "late")


@app.command
def reach(driver: DriverKind = "pico", targets: int = 1000, share: float = 0.05) -> dict:
    """Damage `share` of the frames each way. A stray tick leaves a goal that nobody asked for."""
    spec = load_arm("desk7")
    spec = mock_calibrated(replace(spec, driver=replace(spec.driver, kind=driver)))
    plant = Plant(spec, "batched")
    each = 1 - (1 - share) ** (1 / len(KINDS))
    link = MockLink(make_device(plant), [f"{kind}:share={each}" for kind in KINDS])
    arm, policy = connect(spec, link), load_policy("desk7")
    counts = {"targets": targets, "reached": 0, "stops": 0, "ticks": 0, "stray_ticks": 0}

    feedforward = Feedforward(Chain(spec), Figures.of(arm.spec).sag)

    def audit(tick):
        # A step may be held back by the lead limit or be on its way, but none may be invented.
        asked = tick.reading.setpoint + (tick.sent - STAY) * tick.sent_size
        if tick.reading.feedforward is not None:
            asked += feedforward.offset(asked)
        misses = np.abs(plant.goal - [tick.reading.goal, asked])
        stray = misses.min(axis=0).max() > 0.001
        counts["ticks"] += 1
        counts["stray_ticks"] += bool(stray) and tick.fault is None

    points = iter(draw_targets(Loop(arm).shapes, targets, np.random.default_rng(0)))
    while True:
        with suppress(SafetyStop), Loop(arm, listeners=[audit]) as loop:
            reacher = Reacher(loop, policy)
            for point in points:
                settled = reacher.reach_checked(point).reached
                near = np.linalg.norm(plant.tip - point) <= spec.control.tolerance
                counts["reached"] += bool(settled and near)
            return counts | {"frames": link.wire.carried, "damaged": link.wire.damaged}
        counts["stops"] += 1


def _damaged(frame: bytes, rng: random.Random) -> bytes:
    """Random bytes, or `frame` with bytes changed, lost or inserted; never holding it whole."""
    while True:
        data = bytearray(rng.randbytes(rng.randrange(1, 60)) if rng.random() < 0.2 else frame)
        for _ in range(rng.randint(1, 3)):
            place = rng.randrange(len(data) + 1)
            filler = rng.choice((b"", wire.SYNC, rng.randbytes(1), rng.randbytes(4)))
            data[place : place + rng.randrange(5)] = filler
        # The sync byte that follows would complete a frame that lacks only that.
        if frame not in data + wire.SYNC:
            return bytes(data)


class _NoisyReplies(MockLink):
    """Puts a damaged copy in front of each of the board's replies."""

    def __init__(self, device, rng):
        super().__init__(device)
        self.writes, exchange = 0, device.exchange

        def noisy(data, now):
            reply = exchange(data, now)
            return reply and _damaged(reply, rng) + reply

        device.exchange = noisy

    def write(self, data):
        self.writes += 1
        super().write(data)


@app.command
def fuzz(frames: int = 1_000_000, seed: int = 0) -> dict:
    """Send each side `frames` damaged frames, and the board as many well-framed random ones."""
    rng, spec = random.Random(seed), mock_calibrated(load_arm("desk7"))
    device = make_device(Plant(spec, "batched"))
    arm = PicoArm(spec, MockLink(device))
    arm.enable()
    core, held, parser = device.core, list(device.core.pulses), wire.Parser()
    counts = dict.fromkeys(("obeyed", "board_out_of_step", "host_retries", "host_misread"), 0)
    for number in range(10, frames + 10):
        sequence = number & wire.SEQUENCE_MASK
        step = wire.encode(wire.STEP, sequence, struct.pack("<I", 1000) + bytes([0, 2] * 3 + [0]))
        counts["obeyed"] += bool(core.poll(_damaged(step, rng), 0)) or core.pulses != held
        replies = parser.feed(core.poll(wire.encode(wire.HOLD, sequence), 0))
        counts["board_out_of_step"] += [reply[2:] for reply in replies] != [(sequence, wire.DONE)]

    link = _NoisyReplies(device, rng)
    arm = PicoArm(spec, link)
    setpoint, link.writes = arm.read().setpoint, 0
    for _ in range(frames):
        counts["host_misread"] += bool((arm.read().setpoint != setpoint).any())
    counts["host_retries"] = link.writes - frames

    counts["wild_pulses"] = _hostile_host(spec, frames, rng)
    return counts


def _hostile_host(spec, frames: int, rng: random.Random) -> int:
    device, limits, wild = make_device(Plant(spec, "batched")), configuration(spec), 0
    for number in range(frames):
        kind = rng.randrange(15)
        payload = rng.choice(
            (
                rng.randbytes(rng.randrange(14)),
                rng.randbytes(4) + bytes(rng.choices(range(3), k=7)),
                struct.pack(wire.CHANNEL_PULSE, rng.randrange(9), rng.randrange(3_000_000)),
                limits,
                limits[: (place := rng.randrange(len(limits)))]
                + rng.randbytes(1)
                + limits[place + 1 :],
            )
        )
        device.exchange(wire.encode(kind, number & wire.SEQUENCE_MASK, payload), number * 0.001)
        pulses = filter(None, device.core.pulses)
        wild += not all(wire.SHORTEST_PULSE <= pulse <= wire.LONGEST_PULSE for pulse in pulses)
    return wild


if __name__ == "__main__":
    print(app(result_action="return_value"))
