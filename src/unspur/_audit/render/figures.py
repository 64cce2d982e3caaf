"""Numbers and names, as every form of the report writes them."""

from dataclasses import dataclass

from ..summary import Estimate, WorstCase


def number(value: float) -> str:
    """About three digits, at any scale."""
    size = abs(value)
    if size >= 1e6 or 1e-9 < size < 0.001:
        return f"{value:.1e}"
    decimals = 0 if size >= 100 else 1 if size >= 10 else 3 if 1e-9 < size < 0.1 else 2
    return f"{value:z,.{decimals}f}"


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def shortened(name: str, most: int = 60) -> str:
    """Cut the middle, since names that are alike often differ only at the end."""
    tail = most // 3
    return name if len(name) <= most else f"{name[: most - tail - 1]}…{name[-tail:]}"


@dataclass(frozen=True)
class Figures:
    """Writes the scores of one metric."""

    is_share: bool

    def score(self, value: float) -> str:
        return f"{value:z.0%}" if self.is_share else number(value)

    def finer(self, value: float) -> str:
        """For scores that differ by less than a point."""
        return f"{value:z.1%}" if self.is_share else f"{value:z.3f}" if abs(value) < 10 else number(value)

    def interval(self, estimate: Estimate) -> str:
        low, high = estimate["low"], estimate["high"]
        if low is None:
            return "unbounded" if high is None else f"at most {self.score(high)}"
        if high is None:
            return f"at least {self.score(low)}"
        if self.is_share and low >= 0:
            return f"{100 * low:z.0f}–{self.score(high)}"
        return f"{self.score(low)} to {self.score(high)}"

    def stated(self, estimate: Estimate | WorstCase | None) -> tuple[str, str]:
        """What to show, and its small print. A worst case that is no figure never shows its value."""
        if estimate is None:
            return "", ""
        if not estimate.get("is_figure", True):
            return self.interval(estimate), "range only"
        return self.score(estimate["value"]), self.interval(estimate)

    def gain(self, estimate: Estimate) -> tuple[str, str]:
        """A difference with its sign, and its interval."""
        low, high = estimate["low"], estimate["high"]
        value = self._signed(estimate["value"])
        if self.is_share:
            value += " point" if value[1:] == "1" else " points"
        if low is None:
            return value, "unbounded" if high is None else f"at most {self._signed(high)}"
        if high is None:
            return value, f"at least {self._signed(low)}"
        # Ends that round to the same point would look like a mistake.
        digits = int(self._signed(low) == self._signed(high) and low != high)
        return value, f"{self._signed(low, digits)} to {self._signed(high, digits)}"

    def _signed(self, value: float, digits: int = 0) -> str:
        text = f"{100 * value:z.{digits}f}" if self.is_share else number(value)
        return f"+{text}" if value > 0 and text.strip("0.") else text.replace("-", "−")
