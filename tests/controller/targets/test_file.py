from pathlib import Path

import numpy as np
import pytest

from armlet.controller.errors import InputError
from armlet.controller.geometry.workspace import check_targets
from armlet.controller.targets.file import MAX_TARGETS, read_targets

TARGETS = [[0.2, -0.1, 0.15], [0.25, 0.05, 0.1]]
ROWS = "0.2,-0.1,0.15\n0.25,0.05,0.1\n"


@pytest.fixture
def load(desk7):
    def write_and_load(text):
        Path("targets.csv").write_bytes(text.encode())
        rows = read_targets("targets.csv")
        points = np.array([row.point for row in rows.values()])
        check_targets(desk7, points, lambda row: f"line {list(rows)[row]}")
        return points

    return write_and_load


@pytest.mark.parametrize(
    "text",
    [
        ROWS,
        "x,y,z\n" + ROWS.strip(),
        "\ufeffX, Y, Z\r\n" + ROWS.replace("\n", "\r\n"),
        ROWS.replace("\n", "\r"),
        'name,Z,x,Y\ncup,0.15,0.2,-0.1\n"lid, blue",0.1,0.25,0.05\n',
        ",x,y,z\n0,0.2,-0.1,0.15\n1,0.25,0.05,0.1\n",
        "#,x,y,z\n1,0.2,-0.1,0.15\n2,0.25,0.05,0.1\n",
        'name,x,y,z\n"#A",0.2,-0.1,0.15\n# B,0.3,0,0.1\n#note\nC,0.25,0.05,0.1\n',
        "x,y,z,note\n0.2,-0.1,0.15,try 1 2 3 4\n#0.3,0,0.1,\n0.25,0.05,0.1,\n",
        "x|y|z\n0,2|-0,1|0,15\n0,25|0,05|0,1\n",
        "y (mm) x (mm) z (mm)\n-100 200 150\n50 250 100\n",
        "x,y,z\n0.2,-0.1,0.15\ny,x,z\n0.05,0.25,0.1\n",
        "# x y z in metres\n" + ROWS.replace(",", " "),
        "Pick up points\n" + ROWS,
        "2024-01-05\nx,y,z\n" + ROWS,
        "x;y;z\n0,2;-0,1;0,15\n0,25;0,05;0,1\n",
        "0,2;-0,1;0,15\n0,25;0,05;0,1\n",
        "sep=;\n0,2;-0,1;0,15\n;;\n0,25;0,05;0,1\n",
        '"0,2","-0,1","0,15"\n"0,25","0,05","0,1"\n',
        ROWS.replace(",", "\t"),
        "  0.2   -0.1  0.15\n 0.25   0.05   0.1 \n",
        "0,2 -0,1 0,15\n0,25 0,05 0,1\n",
        "# x y z\n2e-1 \N{MINUS SIGN}.1 +.15\n# it's a 5\" cup\n0.25 0.05 0.1\n",
        "# x,y,z\n" + ROWS,
        "name z y x\ncup 0.15 -0.1 0.2\nlid 0.1 0.05 0.25\n",
        "# Order: x y z\n" + ROWS.replace(",", ", "),
        "Targets for run 3\n\n" + ROWS,
        "Targets for run 3,,\n,,\n" + ROWS,
        "Targets in x y z order\nx,y,z\n" + ROWS,
        "Bench, left side\nExported,2024\n\nx,y,z,\n0.2,-0.1,0.15,\n,,,\n0.25,0.05,0.1,\n\n",
        "x,y,z\n0.2,-0.1,0.15\nx,y,z\n0.25,0.05,0.1\n",
        "Target X (m),target_y,posZ\n" + ROWS,
        "x [mm],y_mm,Z in cm\n200,-100,15\n250,50,10\n",
    ],
)
def test_a_list_as_people_save_it_gives_the_same_targets(load, text):
    np.testing.assert_allclose(load(text), TARGETS)


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("", "holds no targets"),
        ("x,y,z\n\n", "holds no targets"),
        ("0.2,O.1,0.15\n" + ROWS, "line 1 .* is not three numbers"),
        ("0.2,0.1\n" + ROWS, "line 1 .* is not three numbers"),
        ("0.2 0.1\n" + ROWS, "line 1 .* is not three numbers"),
        ("0.2,,\n" + ROWS, "line 1 .* is not three numbers"),
        ("0.2m 0.1m 0.1m\n" + ROWS, "line 1 .* is not three numbers"),
        ("# z,y,x\n" + ROWS, "line 1 .* known header"),
        ("0.2,0.1\n", "line 1 .* is not three numbers"),
        ("up,left,forward\n" + ROWS, "line 1 .* known header"),
        ("left forward up\n0.1 0.2 0.1\n", "line 1 .* known header"),
        ("py px pz\n0.1 0.2 0.1\n", "line 1 .* known header"),
        ("py px pz\n" + ROWS, "line 1 .* known header"),
        ("# py px pz\n" + ROWS, "line 1 .* known header"),
        ("# Order: y x z\n" + ROWS, "line 1 .* known header"),
        ("name,x,y,z\n#A,0.2,0.1,0.1\nB,0.2,0.1,0.1\n", "line 2: '#A' .* in quotes"),
        ("name x y z\nB 0.2 0.1 0.1\n#A 0.2 0.1 0.1\n", "line 3: '#A' .* in quotes"),
        ("x,y,z,grip\n0.2,0.1,0.05\n", "line 2: it has 3 values where 4"),
        ("x y z grip\n0.2 0.1 0.05\n", "line 2: it has 3 values where 4"),
        ("name x y z\ncup 0.2 high 0.1\nlid 0.2 0.1 0.1\n", "line 2: y = 'high'"),
        ("name x y z\ncup n/a n/a n/a\nlid 0.2 0.1 0.1\n", "line 2: x = 'n/a'"),
        ("x,y,z\n" + ROWS + "\n0.2,,0.1\n", "line 5: y = ''"),
        (ROWS + "0.2,0.1,high\n", "line 3: z = 'high'"),
        (ROWS + "#REF!,0.1,0.1\n", "line 3: x = '#REF!'"),
        ("x,y,z\n0,2,0,1,0,15\n", "line 2: it has 6 values .* semicolons"),
        ("1,0.2,0.1,0.15\n", "line 1: it has 4 values"),
        ("name,x,y,z\ncup,0.2,0.1,0.1\nAverage,0.2,0.1,0.1\n", "line 3: .* sums up"),
        ("x,y,z,x\n0.2,0.1,0.1,0.3\n", "line 1 .* known header"),
        ("x (in),y (in),z (in)\n8,4,4\n", "Units are m, cm and mm"),
        ('x_mm,y_mm,z_mm\n200,"1,050",100\n', "line 2: y = 1,050 may be thousands"),
        ('x,y,z,note\n0.2,0.1,0.1,"cup\n' + ROWS, "line 2: a quote is not closed"),
        (ROWS + "0.2,nan,0.1\n", "line 3 .* not a finite"),
        (ROWS + "\n0.2,0.1,-0.1\n", "line 4 .* table"),
        ("x,y,z\n200,-100,150\n", "line 2 .* millimetres"),
    ],
)
def test_a_wrong_list_is_refused_with_its_line(load, text, said):
    with pytest.raises(InputError, match=said):
        load(text)


def test_the_longest_list_loads_and_a_longer_one_is_refused(load):
    text = ROWS * (MAX_TARGETS // 2)
    assert load(text).shape == (MAX_TARGETS, 3)
    with pytest.raises(InputError, match="over the limit of 100,000"):
        load(text + ROWS)
