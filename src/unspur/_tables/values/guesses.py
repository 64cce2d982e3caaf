"""The guesses made while reading, one line for each, however many columns it covers."""

from ..._errors import listing

AS_TEXT = "types= (--type COL=text)"
DECIMAL = "decimal= (--decimal)"
DATE_ORDER = "date_order= (--date-order)"


class Guesses:
    def __init__(self) -> None:
        self.columns: dict[tuple[str, str], dict[str, None]] = {}

    def add(self, column: str, guess: str, option: str) -> None:
        self.columns.setdefault((guess, option), {})[column] = None

    def extend(self, other: "Guesses") -> None:
        for key, columns in other.columns.items():
            self.columns.setdefault(key, {}).update(columns)

    def lines(self) -> list[str]:
        return [
            f"{guess} in {listing(map(repr, columns), 4)}; {option} overrules this."
            for (guess, option), columns in self.columns.items()
        ]
