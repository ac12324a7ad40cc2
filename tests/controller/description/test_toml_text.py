import tracemalloc
from pathlib import Path

import pytest

from armlet.app.sweep.file import load_sweep
from armlet.app.train.settings_file import read_table
from armlet.controller.description.arm_file import load_arm
from armlet.controller.description.toml_text import parse_toml
from armlet.controller.errors import InputError

READERS = [load_arm, load_sweep, lambda path: read_table(path, "settings file", 1)]


@pytest.mark.parametrize("read", READERS)
@pytest.mark.parametrize("form", ["{} = 1", "[{}]", "b = {{ {} = 1 }}"])
@pytest.mark.parametrize("part", ["a.", '"a\\"" . ', "'.'\t."])
def test_a_long_dotted_key_is_refused_in_little_memory(read, form, part):
    path = Path("file.toml")
    path.write_text("format = 1\n" + form.format(part * 20_000 + "a"))
    tracemalloc.start()
    try:
        with pytest.raises(InputError, match=r"file\.toml.*line 2 .* dotted parts"):
            read(path)
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert peak < 5_000_000


@pytest.mark.parametrize("read", READERS)
@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("rate = 0,5\n", "line 1 .* Write decimals with a point"),
        ("a = " + "{ b.c.d.e.f.g.h.i = " * 200 + "1" + " }" * 200, "nest too deeply"),
    ],
    ids=["comma", "deep"],
)
def test_every_reader_gives_the_same_advice(read, text, said):
    Path("file.toml").write_text(text)
    with pytest.raises(InputError, match=said):
        read(Path("file.toml"))


def test_dots_in_numbers_and_comments_are_no_keys():
    text = f"# {'.' * 80}\na.b = {[0.5] * 100}\n"
    assert parse_toml(text, "File") == {"a": {"b": [0.5] * 100}}
