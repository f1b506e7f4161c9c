"""The partially linear model's own parameters, once checked."""

from typing import Any, NamedTuple

COV_TYPES = ("classical", "HC0", "HC1", "HC3")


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


def as_cov_type(cov_type: Any) -> str:
    """A name from `COV_TYPES`, whatever its letter case."""
    for name in COV_TYPES:
        if isinstance(cov_type, str) and cov_type.lower() == name.lower():
            return name
    raise ValueError(
        f"cov_type is {cov_type!r}; pass one of {', '.join(COV_TYPES)}, "
        "or pass cluster= to fit for clustered errors"
    )
