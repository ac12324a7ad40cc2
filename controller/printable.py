"""Making text from users' files safe to show on a terminal."""

import re

# Control characters; those that break or reorder a line; the undecodable bytes of a file's name.
UNPRINTABLE = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")


def printable(line: str) -> str:
    """`line` with each character that a terminal might obey written out, as Python would."""
    return UNPRINTABLE.sub(lambda match: ascii(match[0])[1:-1], line)


def printable_lines(text: str) -> str:
    """`printable`, for text whose line breaks are meant."""
    return "\n".join(map(printable, text.split("\n")))
