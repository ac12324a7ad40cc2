import math
import os
import threading

import numpy as np
import pytest
from msgspec.structs import replace

from armlet.app.drive.ports import open_port
from armlet.app.drive.running import RunLog, run_stream
from armlet.controller.arm import STAY
from armlet.controller.description.spec import KeepOut
from armlet.controller.errors import InputError
from armlet.controller.loop import Loop
from armlet.controller.motion.following import Follower
from armlet.controller.motion.reacher import Reacher
from armlet.controller.policy import load_policy
from armlet.controller.targets.rows import TargetParser
from armlet.controller.targets.stream import MAX_WARNINGS, TargetStream

HERE, THERE = (0.25, -0.1, 0.2), (0.25, 0.1, 0.2)


@pytest.fixture
def follower(desk7):
    with open_port("batched", desk7) as (arm, _), Loop(arm) as loop:
        yield Follower(Reacher(loop, load_policy("desk7"), tolerance=0.005))


def steps(follower, count):
    return [follower.step() for _ in range(count)]


def still(ticks):
    return all((tick.sent == STAY).all() for tick in ticks)


def circle(time):
    return np.add((0.25, 0, 0.2), 0.05 * np.array([0, math.cos(time), math.sin(time)]))


def chase(follower, ticks, every=1):
    """Errors of the true tip [m] on a circle at 5 cm/s, given on every so many ticks."""
    arm, errors = follower.loop.arm, []
    for count in range(ticks):
        if count % every == 0:
            follower.retarget(circle(arm.clock.now()))
        follower.step()
        errors.append(math.dist(arm.plant.tip, circle(arm.clock.now())))
    return errors


def test_it_holds_until_it_has_a_target(follower):
    assert still(steps(follower, 5))


def test_another_thread_retargets_in_mid_motion(follower):
    follower.retarget(HERE)
    assert not still(steps(follower, 5))
    thread = threading.Thread(target=lambda: (follower.retarget(THERE), follower.finish()))
    thread.start()
    thread.join()
    outcome = follower.run()
    assert (outcome.target, outcome.reached) == (THERE, True)


@pytest.mark.parametrize("every", [1, 4])
def test_it_tracks_a_circle(follower, every):
    assert max(chase(follower, 210, every)[80:]) < 0.015


def test_a_stale_target_is_not_extrapolated(follower):
    chase(follower, 100)
    last = follower.target
    tips = [follower.loop.chain.tip(tick.reading.angles) for tick in steps(follower, 80)]
    assert np.linalg.norm(tips - last, axis=1).max() < 0.02
    assert follower.outcome.reached
    assert still(steps(follower, 5))


def test_a_target_that_runs_into_the_edge_is_not_followed_out(follower, desk7):
    floor, arm, lowest = desk7.workspace.lower[2], follower.loop.arm, 1.0
    for height in [floor + 0.1] * 60 + np.linspace(floor + 0.1, floor, 21).tolist() + [floor] * 30:
        follower.retarget((0.25, 0, height))
        follower.step()
        lowest = min(lowest, arm.plant.tip[2])
    assert lowest == pytest.approx(floor, abs=0.008)


def test_a_jump_is_not_taken_for_speed(follower, monkeypatch):
    chase(follower, 10)
    follower.retarget(HERE)
    aims = []

    def watched(_, seen, *further):
        aims.append(seen[-3:])
        return follower.loop.stay, 0.0

    monkeypatch.setattr(type(follower.reacher.policy), "__call__", watched)
    follower.step()
    assert aims[0].tolist() == list(HERE)


@pytest.mark.parametrize("bad", [(9, 0, 0.2), (math.nan, 0, 0.2), (0.2, 0), "abc", None])
def test_a_bad_target_raises_and_holds(follower, bad):
    follower.retarget(HERE)
    steps(follower, 3)
    with pytest.raises(InputError):
        follower.retarget(bad)
    assert still(steps(follower, 3))


def test_a_hold_during_the_check_wins(follower, monkeypatch):
    monkeypatch.setattr(
        "armlet.controller.motion.reacher.check_targets", lambda *_, **__: follower.hold()
    )
    follower.retarget(HERE)
    assert still(steps(follower, 3))


def test_it_gives_up_and_holds_after_the_timeout(follower):
    follower.timeout = 0.2
    follower.retarget(HERE)
    assert not still(steps(follower, 5))
    assert not follower.outcome.reached
    assert still(steps(follower, 3))


def test_a_blocked_target_that_is_repeated_times_out_once_and_holds(desk7):
    wall = KeepOut((-0.5, 0.06, 0.0), (0.5, 0.08, 0.6), "the wall")
    outcomes = []
    ticks = []
    with open_port("batched", replace(desk7, keep_out=(wall,))) as (arm, _), Loop(arm) as loop:
        follower = Follower(Reacher(loop, load_policy("desk7")), 4.0, outcomes.append)
        for count in range(200):
            follower.retarget((0.2, 0.2, 0.2 + 0.001 * (count % 2)), retry=False)
            ticks.append(follower.step())
        assert [(outcome.reached, outcome.ticks <= 80) for outcome in outcomes] == [(False, True)]
        assert "the wall" in outcomes[0].reason
        assert still(ticks[81:])
        follower.retarget(HERE, retry=False)
        assert not still(steps(follower, 5))


def test_asking_again_after_a_timeout_tries_again(follower):
    follower.timeout = 0.2
    follower.retarget(HERE)
    steps(follower, 6)
    follower.retarget(HERE)
    assert not still(steps(follower, 3))


def test_a_target_that_trembles_under_the_tip_never_times_out(follower):
    follower.timeout = 5.0
    outcomes = []
    follower.tell = outcomes.append
    for offset in np.random.default_rng(0).uniform(-0.001, 0.001, (300, 3)):
        follower.retarget(HERE + offset, retry=False)
        follower.step()
    assert [outcome for outcome in outcomes if not outcome.reached] == []


def parse_line(line):
    return TargetParser(titles=False).parse(line.decode("utf-8-sig", "replace"), 1)


@pytest.mark.parametrize(
    "line",
    [
        b"0,25;-0,1;0,2",
        b"0.25 -0.1 0.2",
        b"0.25,-0.1,0.2\r",
        b"\xef\xbb\xbf0.25; -0.1; 0.2",
        b" 2.5e-1\t-.1\t+0.2 ",
        b"[ 0.25 -0.1   0.2 ]",
        b"(0.25, -0.1, 0.2)",
        b'"0.25","-0.1","0.2",',
    ],
)
def test_lines_as_programs_print_them(line):
    assert parse_line(line).point == HERE


@pytest.mark.parametrize("line", [b"", b" \r", b"# a note", b"X,Y,Z"])
def test_lines_that_say_nothing(line):
    assert parse_line(line) is None


@pytest.mark.parametrize("line", [b"1 2", b"1 2 3 4", b"1,,2,3", b"\xff 1 2", b"A title"])
def test_bad_lines(line):
    with pytest.raises(InputError, match=r"not three numbers|not a number|4 values"):
        parse_line(line)


def stream_of(data, follower, tmp_path):
    """Feed all of `data` before the first tick; returns the stream and its warnings."""
    (path := tmp_path / "lines").write_bytes(data)
    warnings, ended = [], threading.Event()
    follower.finish = ended.set
    with path.open("rb") as file:
        (stream := TargetStream(file.fileno(), follower, warnings.append)).start()
        assert ended.wait(60)
    return stream, warnings


def test_the_newest_of_a_flood_wins(follower, tmp_path):
    stream, _ = stream_of(b"0.25 -0.1 0.2\n" * 200_000 + b"0.25 0.1 0.2", follower, tmp_path)
    assert (tuple(follower.target), stream.lines, stream.refused) == (THERE, 200_001, 0)


@pytest.mark.parametrize("before", [0, 1000])
@pytest.mark.parametrize("after", [1, 1000])
@pytest.mark.parametrize(
    ("header", "row"), [(b"y,x,z\n", b"0.1,0.25,0.2\n"), (b"z_cm y_cm x_cm\n", b"20 10 25\n")]
)
def test_a_header_is_heeded_even_in_a_flood(follower, tmp_path, header, row, before, after):
    data = b"0.25 -0.1 0.2\n" * before + header + row * after
    _, warnings = stream_of(data, follower, tmp_path)
    assert (tuple(follower.target), warnings) == (THERE, [])


@pytest.mark.parametrize("before", [0, 1000])
@pytest.mark.parametrize("header", [b"py px pz\n", b"x (ft),y (ft),z (ft)\n"])
def test_rows_under_an_unknown_header_are_refused(follower, tmp_path, header, before):
    data = b"0.25 -0.1 0.2\n" * before + header + b"0.1 0.25 0.2\n" * 1000
    _, warnings = stream_of(data, follower, tmp_path)
    assert follower.target is None
    assert f"line {before + 1} " in warnings[-1]


@pytest.mark.parametrize("bad", [b"lost the ball\n", b"0.25 -0\n"])
def test_a_good_line_after_a_bad_one_is_followed(follower, tmp_path, bad):
    stream, _ = stream_of(b"5 0.2\n0.25 -0.1 0.2\n" + bad + b"0.25 0.1 0.2\n", follower, tmp_path)
    assert (tuple(follower.target), stream.refused) == (THERE, 2)


@pytest.mark.parametrize(
    "bad",
    [b"lost it\n", b"nan nan nan\n", b"9 9 9\n", b"0.25 0.1 0.2" + b"0" * 2000],
    ids=["words", "nan", "far", "long"],
)
def test_a_bad_line_holds_and_is_named(follower, tmp_path, bad):
    follower.retarget(THERE)
    _, (warning,) = stream_of(b"0.25 -0.1 0.2\n" + bad, follower, tmp_path)
    assert warning.startswith("Line 2: ")
    assert still(steps(follower, 3))


def test_warnings_are_capped(follower, tmp_path):
    stream, warnings = stream_of(b"no\n" * 40, follower, tmp_path)
    assert (stream.refused, len(warnings)) == (40, MAX_WARNINGS)


def test_a_stream_logs_each_place_once_and_ends_on_its_last_target(follower):
    source, sink = os.pipe()

    def go_on(outcome):
        if outcome.target == HERE:
            os.write(sink, b"0.25 -0.1 0.2\n0.25 0.1 0.2\n")
            os.close(sink)

    os.write(sink, b"0.25 -0.1 0.2\n")
    run_stream(follower.reacher, source, 15, log := RunLog(go_on))
    os.close(source)
    assert [(o.target, o.reached) for o in log.outcomes] == [(HERE, True), (THERE, True)]
