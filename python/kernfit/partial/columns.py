"""Which columns of X are smoothed and which are linear, at fit and in later tables."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, NamedTuple

from kernfit._columns import Header, LinearTerms, Table, is_lone_value, read_table
from kernfit._types import Floats
from kernfit.grid import Grid

if TYPE_CHECKING:
    from kernfit.partial.formula import ModelFormula


class Roles(NamedTuple):
    """X's columns, split into z and x."""

    header: Header
    smooth: tuple[int, ...]
    """The positions of z, in the order that the user listed them."""
    linear: tuple[int, ...]
    terms: LinearTerms
    formula: ModelFormula | None
    """What makes X's columns from the user's, if the model came from a formula."""

    @classmethod
    def learn(
        cls, table: Table, smooth: Any, declared: Mapping[int, Any], formula: ModelFormula | None
    ) -> Roles:
        """`declared` maps positions in `table` to entries of the `categorical` argument."""
        z = table.header.positions(smooth, "smooth")
        x = tuple(j for j in range(len(table.labels)) if j not in z)
        if not x:
            table.require_finite()  # a fault in the data is the more basic one
            raise ValueError(
                f"X has {len(z)} feature(s) and smooth lists them all, which leaves no linear "
                "regressor; add one, or use KernelRegression"
            )
        if table.n_rows == 0:
            raise ValueError("X has no rows; pass the observations")
        terms = LinearTerms.learn(table.select(x), within(declared, x))
        return cls(table.header, z, x, terms, formula)

    @property
    def labels(self) -> list[str]:
        """How messages call each regressor."""
        labels = self.terms.term_labels
        return [
            f"column {label if name == f'x{label}' else name!r}"
            for label, name in zip(labels, self.terms.names, strict=True)
        ]

    def split(self, X: Any) -> tuple[Floats, Table]:
        """The regressors' matrix and z's columns."""
        if self.formula is not None:
            X = self.formula.columns(read_table(X))
        table = self.header.align(X)
        return self.x(table), table.select(self.smooth)

    def x(self, table: Table) -> Floats:
        """The regressors' matrix, from a table of X's columns in their order at fit."""
        return self.terms.matrix(table.select(self.linear))

    def z(self, Z: Any) -> Any:
        """z's columns, from themselves or from a whole X."""
        if isinstance(Z, Grid) or is_lone_value(Z):
            return Z
        table = read_table(Z, "Z")
        names = [self.header.labels[j] for j in self.smooth]
        if self.formula is not None and table.named and not set(names) <= set(table.labels):
            return read_table(self.formula.z(table), "Z")
        by_name = table.named and self.header.named
        if not by_name and len(table.labels) == len(self.header.labels):
            return self.header.align(table, "Z").select(self.smooth)
        return table

    def to_plain(self) -> dict[str, Any]:
        """Arrays and builtin types only."""
        return self._asdict() | {
            "header": self.header._asdict(),
            "terms": self.terms.to_plain(),
            "formula": self.formula and self.formula.to_plain(),
        }

    @classmethod
    def from_plain(cls, plain: dict[str, Any]) -> Roles:
        """The inverse of `to_plain`."""
        formula = None
        if plain["formula"] is not None:
            from kernfit.partial.formula import ModelFormula

            formula = ModelFormula.from_plain(plain["formula"])
        terms = LinearTerms.from_plain(plain["terms"])
        return cls(Header(**plain["header"]), plain["smooth"], plain["linear"], terms, formula)


def within(declared: Mapping[int, Any], positions: tuple[int, ...]) -> dict[int, Any]:
    """The declarations of some columns, by their place among those."""
    return {new: declared[old] for new, old in enumerate(positions) if old in declared}
