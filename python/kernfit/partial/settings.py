"""The partially linear model's own parameters, once checked."""

from typing import NamedTuple


class Settings(NamedTuple):
    """How the smoothers and the final step work."""

    degree: int
    ridge: float
    trim: float | None
    leave_one_out: bool
    cov_type: str

    def describe(self, kernel: str) -> str:
        """The smoother in words."""
        words = [f"{kernel} kernel", f"degree {self.degree}"]
        if self.leave_one_out:
            words.append("leave-one-out")
        if self.ridge > 0:
            words.append(f"ridge {self.ridge:g}")
        if self.trim is not None:
            words.append(f"trim {self.trim:g}")
        return ", ".join(words)
