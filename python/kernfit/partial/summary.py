"""The table of a fitted partially linear model, as text, HTML or a data frame."""

from collections.abc import Iterable, Sequence
from html import escape
from typing import Any

import narwhals.stable.v2 as nw

from kernfit.inference.interval import as_level
from kernfit.partial.estimate import Estimate

TITLE = "Partially linear model"
NOTE = "survives: the share of the regressor's variance left after smoothing on z"


class Summary:
    """A model's facts and coefficients. Print it, show it in a notebook, or call `to_frame`.

    Attributes
    ----------
    facts : dict
        The lines above the table, as text by heading.
    """

    def __init__(
        self,
        estimate: Estimate,
        names: Sequence[str],
        n_trimmed: int,
        facts: dict[str, str],
        level: float = 0.95,
    ) -> None:
        self._estimate, self._names, self._level = estimate, list(names), as_level(level)
        errors = estimate.cov_type
        if estimate.n_clusters is not None:
            errors = f"clustered, {estimate.n_clusters:,} clusters"
        self.facts = facts | {
            "Rows used": f"{estimate.n_used:,}",
            "Rows trimmed": f"{n_trimmed:,}",
        }
        if round(estimate.n_effective) != estimate.n_used:
            self.facts["Effective rows"] = f"{estimate.n_effective:,.1f}"
        self.facts["Standard errors"] = f"{errors}; t with {estimate.dof:,.0f} degrees of freedom"

    def to_dict(self) -> dict[str, Any]:
        """The table by column: name, coef, se, t, pvalue, lower, upper and surviving_share."""
        estimate = self._estimate
        lower, upper = estimate.conf_int(self._level).T.copy()
        return {
            "name": list(self._names),
            "coef": estimate.coef.copy(),
            "se": estimate.se,
            "t": estimate.tvalues,
            "pvalue": estimate.pvalues,
            "lower": lower,
            "upper": upper,
            "surviving_share": estimate.share.copy(),
        }

    def to_frame(self, backend: Any = "pandas") -> Any:
        """`to_dict` as a "pandas" (indexed by name), "polars" or "pyarrow" table."""
        return nw.maybe_set_index(nw.from_dict(self.to_dict(), backend=backend), "name").to_native()

    def __repr__(self) -> str:
        header, *rows = self._cells()
        widths = [max(map(len, column)) for column in zip(header, *rows, strict=True)]

        def line(cells: list[str]) -> str:
            numbers = map(str.rjust, cells[1:], widths[1:], strict=True)
            return "  ".join([cells[0].ljust(widths[0]), *numbers])

        indent, width = max(map(len, self.facts)) + 2, len(line(header))
        facts = [f"{key + ':':{indent}}{_printable(text)}" for key, text in self.facts.items()]
        table = [line(header), "-" * width, *map(line, rows)]
        return "\n".join([TITLE, "=" * width, *facts, "=" * width, *table, "=" * width, NOTE])

    def _repr_html_(self) -> str:
        header, *rows = self._cells()
        facts = "".join(map(_html_row, self.facts.items()))
        return (
            f"<table><caption>{TITLE}</caption>{facts}</table>"
            f"<table><thead>{_html_row(header, 'th')}</thead>"
            f"<tbody>{''.join(map(_html_row, rows))}</tbody></table><p>{escape(NOTE)}</p>"
        )

    def _cells(self) -> list[list[str]]:
        tail = (1 - self._level) / 2
        cells = [["", "coef", "std err", "t", "P>|t|", f"[{tail:g}", f"{1 - tail:g}]", "survives"]]
        for name, coef, se, t, p, lower, upper, share in zip(*self.to_dict().values(), strict=True):
            tests = [f"{t:.2f}" if abs(t) < 1e5 else f"{t:.2e}", f"{p:.3f}"]
            numbers = [*map(_number, (coef, se)), *tests, *map(_number, (lower, upper))]
            cells.append([_printable(name), *numbers, f"{100 * share:.3g}%"])
        return cells


def _number(value: float) -> str:
    return f"{value:.4f}" if 1e-3 <= abs(value) < 1e6 else f"{value:.3e}"


def _printable(text: str) -> str:
    """Line breaks and terminal escapes in a name would break the table."""
    return "".join(c if c.isprintable() else repr(c)[1:-1] for c in text)


def _html_row(cells: Iterable[str], tag: str = "td") -> str:
    # Notebooks typeset what stands between dollar signs, unless an element parts them.
    first, *rest = (escape(cell).replace("$", "<span>$</span>") for cell in cells)
    return f"<tr><th>{first}</th>{''.join(f'<{tag}>{cell}</{tag}>' for cell in rest)}</tr>"
