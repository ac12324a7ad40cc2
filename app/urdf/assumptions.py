"""What an import had to assume, in sentences for the user."""

MAX_NAMES = 8


class Assumptions:
    def __init__(self) -> None:
        self._sentences: list[str] = []
        self._subjects: dict[str, list[str]] = {}

    def add(self, sentence: str) -> None:
        self._sentences.append(sentence)

    def about(self, name: str, remark: str) -> None:
        """A remark on a link or joint. Those with the same remark share a sentence."""
        self._subjects.setdefault(remark, []).append(name)

    def sentences(self) -> list[str]:
        grouped = (f"{_listed(names)}: {remark}." for remark, names in self._subjects.items())
        return [*self._sentences, *grouped]


def _listed(names: list[str]) -> str:
    more = f" and {len(names) - MAX_NAMES} more" if len(names) > MAX_NAMES else ""
    return ", ".join(names[:MAX_NAMES]) + more
