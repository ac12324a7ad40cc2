import contextlib
import os
import re
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from msgspec.json import schema
from places import DATA, ROOT

from armlet.controller.description.arm_file import MAX_BYTES, edit_arm, load_arm, parse_arm
from armlet.controller.description.spec import ArmSpec
from armlet.controller.errors import InputError
from armlet.controller.geometry.kinematics import Chain

FORMAT_1 = DATA / "format_1.toml"
TEXT = FORMAT_1.read_text()


@pytest.fixture
def arm_path():
    Path("arm.toml").write_text(TEXT)
    return Path("arm.toml")


def test_format_1_still_opens_and_means_the_same():
    spec = load_arm(FORMAT_1)
    assert (spec.names, spec.ids) == (("turn", "shoulder", "elbow"), (11, 12, 13))
    assert spec.calibrated
    assert (spec.joints[1].calibration.zero, spec.joints[1].calibration.sign) == (1010.5, -1)
    assert spec.rest.tolist() == [0.0, 2.2, -1.4]
    assert (spec.period, spec.table.height, spec.keep_out[0].name) == (0.04, -0.01, "lamp")
    tip = Chain(spec).tip(np.array([np.pi / 2, np.pi / 2, -np.pi / 2]))
    np.testing.assert_allclose(tip, [0.0, 0.15, 0.25], atol=1e-9)


def test_bom_and_crlf_change_nothing(arm_path):
    arm_path.write_bytes(TEXT.replace("\n", "\r\n").encode("utf-8-sig"))
    assert load_arm(arm_path) == load_arm(FORMAT_1)


@pytest.mark.parametrize(
    ("old", "new", "said"),
    [
        ("lower = -2.5", "lower = -2.5\nuper = 1", "'uper' in joint elbow. Did you mean upper?"),
        ("rate = 25.0", "Rate = 25.0", "'Rate' in control. Did you mean rate?"),
        ("[[keep_out]]", "[[keepout]]", "at the top. Did you mean keep_out?"),
        ("links = 1", "clearance = 0.01", "in tool. It belongs under [control]."),
        ("links = 1", "colour = 1", "The keys there are xyz, links, payload, rpy."),
        ("zero = 3000", "zro = 3000", "in joint elbow, calibration. Did you mean zero?"),
        ("radius = 0.015", "r = 1, radius = 0.015", "in joint elbow, shape 1."),
        ("upper = 0.1\n", "", "the key upper is missing in joint elbow."),
        ("upper = 0.1", 'upper = "0.1"', "joint elbow, upper = '0.1': expected a number."),
        ("upper = 0.1", "upper = nan", "joint elbow, upper = nan: expected a finite number."),
        ("upper = 0.1", "upper = 0,1", "line 98 ('upper = 0,1')"),
        ("upper = 0.1", "upper = 0,1", "Write decimals with a point."),
        ("upper = 0.1", "upper = .1", "Write 0.5, not .5."),
        ("upper = 0.1", "upper = 0.1\nupper = 0.2", "It is given twice."),
        ("upper = 0.1", "upper = 90", "upper = 90 of joint elbow is over a full turn"),
        ("upper = 0.1", "upper = -3", "joint elbow needs lower < upper"),
        ("id = 13", "id = 1.5", "joint elbow, id = 1.5: expected a whole number."),
        ("id = 13", "id = 12", "two joints have the id 12"),
        ("sign = -1", "sign = 0", "joint shoulder, calibration, sign = 0: expected one of -1, 1."),
        ('"dynamixel"', '"Feetech"', "expected one of 'dynamixel', 'feetech', 'pico'."),
        ("compensate = false", 'compensate = "no"', "expected true or false."),
        (
            "max_step = 0.03",
            "max_step = 2",
            "control.max_step = 2: expected a number <= 0.1; angles",
        ),
        ("tolerance = 0.004", "tolerance = 4", "not millimetres"),
        ("lag = 0.07", "lag = 70", "times are in seconds"),
        ("[0.0, 0.0, 0.04]", "[0, 0, 400]", "joint shoulder, xyz, value 3 = 400"),
        ("[0.0, 0.0, 0.04]", "[0, 0, 40]", "joint shoulder, xyz holds 40"),
        ("[0.0, 0.0, 0.04]", "[0, 0]", "of length 3"),
        ("radius = 0.015", "radius = 5", "(5 mm is 0.005)"),
        ("height = -0.01", "height = -10", "table.height = -10"),
        ("height = -0.01", "height = 2", "above the whole arm"),
        (
            "[0.1, 0.2, 0.0]\nupper = [0.2, 0.3, 0.4]",
            "[10, 20, 0]\nupper = [20, 30, 40]",
            "lamp lies",
        ),
        ("upper = [0.2, 0.3, 0.4]", "upper = [0.0, 0.3, 0.4]", "keep_out lamp: a box needs"),
        ("[[keep_out]]", "[keep_out]", "write [[keep_out]]"),
        ("\nformat = 1", "\nformat = 2", "Upgrade armlet."),
        ("\nformat = 1", "", "the key format is missing at the top."),
        ("id = 13", "id = " + "[" * 5000, "nest too deeply"),
    ],
    ids=lambda text: text[:20],
)
def test_a_mistake_is_named_with_its_place(old, new, said):
    assert TEXT.count(old) == 1
    with pytest.raises(InputError) as raised:
        parse_arm(TEXT.replace(old, new), "arm.toml")
    assert said in str(raised.value)
    assert "arm.toml" in str(raised.value)


@pytest.mark.parametrize(
    "value", ["true", '"x"', "[]", "{}", "-1", "1e300", "9" * 400, "2020-01-01", "[[1]]", "[{}]"]
)
def test_no_value_of_any_key_gives_a_traceback(value):
    lines, refused = TEXT.splitlines(), 0
    for index, line in enumerate(lines):
        if " = " in line:
            changed = [*lines[:index], f"{line.split(' = ')[0]} = {value}", *lines[index + 1 :]]
            try:
                parse_arm("\n".join(changed), "arm.toml")
            except InputError:
                refused += 1
    assert refused > 40


@given(st.integers(0, len(TEXT) - 1), st.text(max_size=2))
def test_no_typing_slip_gives_a_traceback(place, typed):
    with contextlib.suppress(InputError):
        assert parse_arm(TEXT[:place] + typed + TEXT[place + 1 :], "arm.toml").format == 1


@pytest.mark.parametrize(
    ("name", "content", "said"),
    [
        ("arm.toml", b"#" * (MAX_BYTES + 1), "over the limit of 1 MB"),
        ("arm.toml", TEXT.encode("utf-16"), "not UTF-8"),
        ("arm.urdf", b"<robot/>", "armlet new"),
    ],
    ids=["large", "utf-16", "urdf"],
)
def test_other_files_are_refused_by_cause(name, content, said):
    Path(name).write_bytes(content)
    with pytest.raises(InputError, match=said):
        load_arm(name)


def test_an_edit_changes_only_its_value(arm_path):
    with edit_arm(arm_path) as document:
        document["joints"][0]["calibration"]["zero"] = 2000.0
    assert arm_path.read_text() == TEXT.replace("2048.0", "2000.0")


def test_an_invalid_edit_is_not_written(arm_path):
    with pytest.raises(InputError, match="lower < upper"), edit_arm(arm_path) as document:
        document["joints"][0]["upper"] = -3.0
    assert arm_path.read_text() == TEXT


def test_a_full_disk_leaves_the_old_file(arm_path, monkeypatch):
    def full(_):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(InputError, match="No space"), edit_arm(arm_path) as document:
        document["name"] = "other"
    assert arm_path.read_text() == TEXT
    assert list(Path().iterdir()) == [arm_path]


def test_the_manual_lists_every_key():
    manual = (ROOT / "docs" / "arm-file.md").read_text()
    keys = {key for kind in schema(ArmSpec)["$defs"].values() for key in kind["properties"]}
    assert not {key for key in keys if not re.search(rf"[`.\[ ]{key}(`|\]| =)", manual)}
